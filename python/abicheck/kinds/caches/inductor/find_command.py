"""Run by the interpreter under test: prints the command that Inductor builds a source with.

The arguments are the source, then the compilers to try. Inductor is led through a load of that
source with each of its settings, short of compiling, until it arrives at the source's own key.
"""

import sys

if sys.path and not sys.path[0]:
    del sys.path[0]  # a file in the current folder must not stand in for a module

import contextlib
import inspect
import itertools
import os
from typing import Any

from torch._inductor import codecache, config, cpu_vec_isa

_CACHES = ("CppPythonBindingsCodeCache", "CppCodeCache", "CppWrapperCodeCache")


def last_builder(cache: Any, code: str) -> Any:
    """Return what would link the library."""
    given: list[Any] = []
    codecache._worker_compile_cpp = lambda *arguments: given.extend(arguments)
    cache._load_library = lambda *_: "not loaded"
    cache.cache.clear()
    can_say = "needs_vec_isa" in inspect.signature(cache.load_async).parameters
    cache.load(code, **({"needs_vec_isa": True} if can_say else {}))
    items = [item for one in given for item in (one if isinstance(one, tuple) else [one])]
    return [item for item in items if hasattr(item, "get_command_line")][-1]


def main(source: str, *compilers: str) -> None:
    with open(source, encoding="utf-8") as file:
        code = file.read()
    key = os.path.basename(source).partition(".")[0]
    codecache._precompile_header = lambda *_, **__: None  # It would write to the user's own cache.
    known = [*cpu_vec_isa.supported_vec_isa_list, cpu_vec_isa.invalid_vec_isa]
    # Inductor's own choice comes last, because it compiles a test for each instruction set.
    choices = [*(lambda isa=isa: isa for isa in known), codecache.pick_vec_isa]
    for choose, compiler, name in itertools.product(choices, compilers, _CACHES):
        codecache.pick_vec_isa, config.cpp.cxx = choose, (compiler,)
        with contextlib.suppress(Exception):  # Not every compiler works with every setting.
            builder = last_builder(getattr(codecache, name), code)
            if os.path.basename(builder.get_target_file_path()).startswith(key):
                print("abicheck-says", ascii({"command": builder.get_command_line()}), flush=True)
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # tearing torch down takes a third as long as importing it
