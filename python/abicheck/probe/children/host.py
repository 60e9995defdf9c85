"""The checks that need no GPU. They share one child, since each would import torch."""

from __future__ import annotations

import importlib.util
import os
import re
from typing import Any

from .protocol import Failed, Skipped, check, tell

_OF_THE_CXX_RUNTIME = (
    r"libstdc\+\+|libgcc_s|GLIBCXX_|CXXABI_"
    r"|symbol: (__cxa_|__gxx_|_Z(T[VIS])?N?K?(S[tsaiod]|9__gnu))"
)


def load(path: str) -> Any:
    """Import it as torch imports a JIT extension: after torch, with every symbol bound at once."""
    spec = importlib.util.spec_from_file_location("abicheck_probe", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not an extension module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_torch() -> str:
    import torch

    return f"torch {torch.__version__}"


def main(path: str | None) -> None:
    if not check("torch-import", _import_torch):
        return
    library = _mapped_libstdcxx()
    glibcxx, cxxabi = _newest_versions(library)
    tell(libstdcxx=library, glibcxx=glibcxx, cxxabi=cxxabi)
    versions = ", ".join(filter(None, (glibcxx, cxxabi))) or "versions unknown"
    where = f"{library} ({versions})" if library else "a C++ runtime other than libstdc++.so"
    check("libstdcxx-symbols", lambda: _symbols(path, where))
    if path is not None:
        check("torch-extension", lambda: _boundary(load(path)))


def _mapped_libstdcxx() -> str | None:
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = [line.rstrip("\n").split(None, 5)[-1] for line in maps if "libstdc++" in line]
    except OSError:
        return None
    # A wheel's private copy has a hash in its name, and serves no one else.
    return next((p for p in paths if os.path.basename(p).startswith("libstdc++.so")), None)


def _newest_versions(library: str | None) -> tuple[str | None, str | None]:
    try:
        with open(library or "", "rb") as file:
            data = file.read()
    except OSError:
        return None, None

    def newest(prefix: bytes) -> str | None:
        found = set(re.findall(b"\0" + prefix + rb"(\d+(?:\.\d+)+)(?=\0)", data))
        best = max(found, key=lambda number: [*map(int, number.split(b"."))], default=None)
        return (prefix + best).decode() if best else None

    return newest(b"GLIBCXX_"), newest(b"CXXABI_")


def _symbols(path: str | None, where: str) -> str:
    if path is None:
        raise Skipped(f"no extension was built to try against {where}")
    try:
        extension = load(path)
    except ImportError as error:
        if re.search(_OF_THE_CXX_RUNTIME, str(error)):
            raise Failed(f"{error}; this process has {where}") from error
        raise Skipped(f"the extension does not load, for another reason than {where}") from error
    _expect("streams and exceptions", extension.use_cxx_runtime(), "1.5 7 rethrown")
    return f"what {extension.compiler()} emits resolves and runs with {where}"


def _expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Failed(f"{what} gave {got!r}, not {wanted!r}")


def _boundary(extension: Any) -> str:
    import torch

    _expect("a string through libc10", extension.device_name("cuda:3"), "cuda:3")
    tensor = torch.arange(6, device="cpu").reshape(2, 3).t()
    _expect("doubling a tensor", extension.doubled(tensor).tolist(), [[0, 6], [2, 8], [4, 10]])
    name = "a_name_too_long_for_a_string_to_hold_inline"
    if name not in extension.catch_from_torch(name):
        raise Failed("an exception from torch lost its message on the way to the extension")
    try:
        extension.device_name(name)
    except RuntimeError as error:
        if name in str(error):
            return "a string, a tensor and an exception crossed to torch and back intact"
    raise Failed("an exception from torch did not reach Python intact")
