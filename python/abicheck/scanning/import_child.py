"""Imports one package in the interpreter under test, and writes down what happened.

This file is run with `python -c`, in a temporary folder that holds the request. It answers in
a file there, as system/child.py describes. It needs only Python 3.8 and the standard library, and
loads no native module of its own before the package has had its turn, since that could supply a
library which a user's program would lack.
"""

from __future__ import annotations

import sys

if sys.path[:1] == [""]:
    del sys.path[0]

import ast
import faulthandler
import os

_MOST_CHAINED = 10
_MOST_CHARACTERS = 20_000
# How the loader words a missing library of torch. Windows does not say which one it lacks.
_WITHOUT_TORCH = ("Error: libc10", "Error: libtorch", "Error: DLL load failed")


def loaded_files() -> set[str]:
    """Return the real paths of the files whose code is in this process."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        handles, size = (ctypes.c_void_p * 8192)(), ctypes.c_ulong()
        this_process, name = ctypes.c_void_p(-1), ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(
            this_process, handles, ctypes.sizeof(handles), ctypes.byref(size)
        )
        paths = {
            name.value
            for handle in filter(None, handles)
            if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))
        }
    elif os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
        paths = {os.fsdecode(row[5]) for row in rows if len(row) == 6 and b"x" in row[1]}
    else:
        paths = set()
    return {os.path.normcase(os.path.realpath(path)) for path in paths}


def described(error: BaseException | None) -> list[dict[str, object]]:
    """Describe an exception and those that led to it, the last one raised first."""
    chain: list[dict[str, object]] = []
    while error is not None and len(chain) < _MOST_CHAINED:
        frames, file, step = [], None, error.__traceback__
        while step:
            frame, line, step = step.tb_frame, step.tb_lineno, step.tb_next
            frames.append((frame.f_code.co_filename, line, frame.f_code.co_name))
            if frame.f_globals.get("__name__") == "ctypes" and isinstance(error, OSError):
                file = frame.f_locals.get("name", file)
        name = None
        if isinstance(error, ImportError):
            file, name = error.path, error.name
        chain.append(
            {
                "text": f"{type(error).__name__}: {error}"[:_MOST_CHARACTERS],
                "file": str(file or ""),
                "module": str(name or ""),
                "frames": [frame for frame in frames if os.path.isabs(frame[0])],
            }
        )
        error = error.__cause__ or error.__context__
    return chain


def note_attempts(attempted: set[str]) -> None:
    """From here on, add each file that Python or ctypes asks the loader for."""

    def listen(event: str, arguments: tuple[object, ...]) -> None:
        if event in ("import", "ctypes.dlopen"):
            path = arguments[event == "import"]
            if isinstance(path, str):
                attempted.add(path)

    sys.addaudithook(listen)


def say(folder: str, **facts: object) -> None:
    with open(os.path.join(folder, "answer"), "a", encoding="ascii") as file:
        print("abicheck-says", ascii(facts), file=file)


def attempt(module: str, folder: str) -> list[dict[str, object]]:
    """Import a module and return its errors. Its name is written first, in case of a crash."""
    say(folder, module=module)
    try:
        __import__(module)
    except BaseException as error:  # noqa: BLE001 - some packages call sys.exit
        errors = described(error)
    else:
        return []
    # An extension of torch may count on its user to import torch first, as a scan does.
    wants_torch = any(words in str(each["text"]) for each in errors for words in _WITHOUT_TORCH)
    if wants_torch and module != "torch" and "torch" not in sys.modules:
        return errors if attempt("torch", folder) else attempt(module, folder)
    return errors


def main() -> None:
    folder, pid = os.getcwd(), os.getpid()
    with open("request", encoding="ascii") as request:
        modules, extensions, submodules, in_depth, binaries = ast.literal_eval(request.read())
    # A server that the package starts would hold a pipe open, and keep our parent waiting.
    output = os.open("output", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    faulthandler.enable(os.open("crash", os.O_WRONLY | os.O_CREAT), all_threads=False)
    attempted: set[str] = set()
    note_attempts(attempted)

    module, errors = "", []
    for module in modules:
        errors = attempt(module, folder)
        if errors:
            break
    # An empty `__init__`, or one that loads its package lazily, has shown nothing yet.
    has_shown_nothing = (
        loaded_files().isdisjoint(binaries)
        if binaries
        else sys.modules.keys().isdisjoint(submodules)
    )
    submodules = submodules if not errors and (in_depth or has_shown_nothing) else []
    tried = ((name, attempt(name, folder)) for name in submodules)
    failed_submodules = [pair for pair in tried if pair[1]]
    if not errors and loaded_files().isdisjoint(binaries):
        # These may be variants of each other, so one that loads is enough.
        for extension in extensions:
            failed = attempt(extension, folder)
            if not failed or not errors:
                module, errors = extension, failed
            if not failed:
                break

    if os.getpid() == pid:  # the package may have forked
        say(
            folder,
            module=module,
            errors=errors,
            submodules=len(submodules) - len(failed_submodules),
            failed=failed_submodules,
            loaded=sorted(loaded_files()),
            attempted=sorted(attempted),
            imported=sorted({name.partition(".")[0] for name in list(sys.modules)}),
        )
        if sys.platform != "win32" and os.getpgrp() == pid:
            os.killpg(pid, 9)  # ends this process, and whatever the package has started
    os._exit(0)


if __name__ == "__main__":
    main()
