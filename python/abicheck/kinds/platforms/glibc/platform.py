"""Linux with the GNU C library, as a `Platform`."""

from abicheck.binary.model import Binary
from abicheck.diagnose.platforms import Platform
from abicheck.diagnose.system_libraries import WITH_THE_DRIVER
from abicheck.kinds.platforms.glibc import startup
from abicheck.knowledge.cuda_libraries import DRIVER_SONAME
from abicheck.loader.process import Process
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime

_MODELLED_MACHINES = ("x86_64", "aarch64")


class Glibc(Platform):
    binary_format = "elf"
    torch_kernels = "libtorch_cuda.so"
    driver_advice = WITH_THE_DRIVER

    def why_unsupported(self, runtime: Runtime) -> str | None:
        machine = runtime.platform.machine
        if machine not in _MODELLED_MACHINES:
            return f"there is no model of the loader on {machine}"
        return None

    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        return startup.start(runtime, files)

    def finds_driver(self, runtime: Runtime, files: FileSystem) -> bool:
        search = runtime.search
        folders = [*runtime.folders_in("LD_LIBRARY_PATH"), *search.default_folders]
        paths = [*(f"{f}/{DRIVER_SONAME}" for f in folders), *search.cache.get(DRIVER_SONAME, ())]
        return any(isinstance(files.read(path), Binary) for path in paths)
