"""What the model takes as present without reading it, and what Windows will not run."""

from abicheck.binary.model import Binary
from abicheck.binary.pe_image import file_version
from abicheck.knowledge import windows
from abicheck.machine.runtime import Runtime


def interpreter_dlls(runtime: Runtime) -> tuple[str, ...]:
    """Return the DLLs that are in the process before any extension is imported."""
    is_free_threaded = any("t-win" in suffix for suffix in runtime.python.extension_suffixes)
    own = windows.python_dlls(runtime.python.version, is_free_threaded)
    return (*own, windows.SHIPPED_WITH_PYTHON[0])


def is_always_there(name: str) -> bool:
    """Tell whether Windows supplies this DLL before it searches any folder."""
    return windows.is_api_set(name) or name.lower() in windows.KNOWN_DLLS


def is_on_a_usual_machine(name: str) -> bool:
    """Tell whether System32 usually has this DLL, for a machine known only from wheels' tags."""
    listed = name.lower() in windows.SYSTEM_DLLS or name.lower() in windows.DRIVER_DLLS
    return listed or windows.is_vc_runtime(name)


def needs_new_mutexes(binary: Binary) -> bool:
    if not windows.CONSTEXPR_MUTEX <= (binary.linker or (0, 0)) < (15, 0):
        return False
    imports = binary.symbols.imports()
    names = {name for name, _, dll in imports if (dll or "").lower() == windows.CXX_LIBRARY}
    return windows.LOCKS_A_MUTEX in names and windows.INITIALISES_A_MUTEX not in names


def version_without_new_mutexes(path: str) -> str | None:
    """Return the version of this msvcp140.dll, if it is one of those that are too old."""
    version = file_version(path)
    is_old = version and (14, 0) <= version[:2] < windows.CONSTEXPR_MUTEX
    return ".".join(map(str, version[:2])) if version and is_old else None
