"""Really importing installed distributions, each in a child of the interpreter under test.

This runs the packages' own code, so it is only for commands that the user has asked to do that.
"""

import contextlib
import os
import re
import signal
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Literal, NamedTuple

from abicheck.binary.walk import is_binary_name
from abicheck.diagnose.scene import Scene
from abicheck.knowledge.import_errors import MISSING_PART, NATIVE_FAILURE, NO_GPU, OTHER_SYSTEM
from abicheck.packages import cargo
from abicheck.packages.distribution import Distribution
from abicheck.packages.import_names import (
    ImportNames,
    import_names,
    is_private,
    module_of,
    public_submodules,
)
from abicheck.system import child, process
from abicheck.system.files import read_text
from abicheck.system.folders import TEMPORARY_PREFIX
from abicheck.system.progress import Progress
from abicheck.system.resources import compile_jobs
from abicheck.system.text import count

TIME_LIMIT = 300  # seconds for each; with no bytecode, a large package takes over a minute
_MOST_JOBS = 8
_BYTECODE = "PYTHONPYCACHEPREFIX"
_OUTPUT_TAIL = 4000  # bytes
_MOST_BYTES = 64 << 20  # of a child's answer
# Any other signal comes from outside: a scheduler, a user or the OOM killer.
_CRASHES = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP")
# The child has another working folder, in which a relative entry would mean something else.
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")


class ImportOutcome(NamedTuple):
    # "unsettled" is a time-out, a kill from outside, or a failure that may be our own doing.
    result: Literal["works", "fails", "unsettled", "unsafe", "nothing-to-import"]
    module: str = ""  # the one that failed, or else the last one imported
    ending: str = ""  # how it went wrong, or what it would do, to follow "`import x`"
    errors: tuple[str, ...] = ()  # their own words, the last one raised first
    is_native: bool = False  # The failure is a crash, or is about a binary.
    log: str = ""  # the failure as Python would print it
    file: str | None = None  # the binary that could not be loaded, where that is known
    raised_in: str | None = None  # the source of the innermost module that was being imported
    frames: tuple[str, ...] = ()  # every source that the failure passed through
    loaded: frozenset[str] = frozenset()  # as `identity` spells them
    attempted: frozenset[str] = frozenset()  # the same, for those that the loader was asked for
    imported: frozenset[str] = frozenset()  # the top-level modules that came with it
    submodules: int = 0  # how many public submodules imported too


def identity(path: str) -> str:
    """Spell a path as `ImportOutcome.loaded` does."""
    return os.path.normcase(os.path.realpath(path))


def import_each(
    distributions: Sequence[Distribution],
    scene: Scene,
    progress: Progress | None = None,
    *,
    timeout: float = TIME_LIMIT,
    unrecorded: Mapping[Distribution, Sequence[str]] | None = None,
    in_depth: Collection[str] = (),
    mixed: Collection[str] = (),
) -> dict[Distribution, ImportOutcome]:
    """Import each distribution in a fresh process, several at a time.

    `unrecorded` gives the binaries of those that have no list of them, such as editable installs.
    Those named in `in_depth` have their public submodules imported too, as have those whose own
    import shows nothing. The `mixed` ones hold another's files, so may be at odds with themselves.
    """
    python = scene.runtime.python
    recorded = {
        module: path
        for found in reversed(scene.installed.distributions)
        for path in found.binaries
        if (module := module_of(path, python))
    }
    # Importing torch takes about as much memory as compiling against it.
    pool = ThreadPoolExecutor(min(compile_jobs(), _MOST_JOBS))
    with contextlib.ExitStack() as cleanup:
        variables = cleanup.enter_context(_environment(distributions))
        cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
        futures = {}
        for found in distributions:
            binaries = found.binaries or (unrecorded or {}).get(found, ())
            names = import_names(found, _within_reach(binaries, scene), python, scene.files)
            submodules = public_submodules(found, names.top_level, python, scene.files)
            depth = (found.name in in_depth or found.name in mixed, found.name in mixed)
            importer = _Importer(python.executable, variables, binaries, recorded, timeout, *depth)
            futures[found] = pool.submit(importer.outcome, names, submodules)
        while waiting := [found.name for found, future in futures.items() if not future.done()]:
            if progress:
                done, total = len(futures) - len(waiting), count(len(futures), "package")
                progress.update(f"imported {done} of {total}; waiting for {waiting[0]}")
            wait(futures.values(), timeout=0.2)
        return {found: future.result() for found, future in futures.items()}


def _within_reach(binaries: Sequence[str], scene: Scene) -> list[str]:
    """Leave out the modules that a package only carries, which no user of it imports."""
    return [p for p in binaries if not cargo.is_out_of_reach(scene.installed.package_of(p), p)]


class _Importer(NamedTuple):
    """Imports the modules of one distribution."""

    python: str
    variables: Mapping[str, str]
    binaries: Sequence[str]
    recorded: Mapping[str, str]  # Every installed extension module, with its file.
    timeout: float
    in_depth: bool
    is_mixed: bool

    def outcome(self, names: ImportNames, submodules: Sequence[str]) -> ImportOutcome:
        if names.unsafe:
            return ImportOutcome("unsafe", ending=names.unsafe)
        if not names.top_level:
            return ImportOutcome("nothing-to-import")
        outcome, failed = self._in_a_child(names, submodules)
        if outcome.result != "works" and outcome.module in submodules:  # That one ended Python.
            if outcome.result == "fails" and outcome.is_native:
                return outcome
            others = [name for name in submodules if name != outcome.module]
            is_stuck = outcome.result == "unsettled" and not outcome.log
            return outcome if is_stuck else self.outcome(names, others)
        for module, errors in failed:
            # Two submodules may be at odds with each other, so a failure has to repeat alone.
            if _is_a_mismatch(module, errors, self.recorded, self.is_mixed):
                alone, _ = self._in_a_child(ImportNames((module,)), ())
                if alone.result == "fails" and alone.module == module:
                    return alone._replace(loaded=outcome.loaded | alone.loaded)
        if outcome.result == "fails" and outcome.module not in names.top_level:
            # A package may prepare for an extension in ways that a direct import passes over.
            is_sure = outcome.is_native and not is_private(outcome.module)
            return outcome if is_sure else outcome._replace(result="unsettled")
        return outcome

    def _in_a_child(
        self, names: ImportNames, submodules: Sequence[str]
    ) -> tuple[ImportOutcome, list[tuple[str, list[dict[str, Any]]]]]:
        """Return how the import went, and each submodule that failed with its errors."""
        script = read_text(os.path.join(os.path.dirname(__file__), "import_child.py")) or ""
        binaries = [*map(identity, self.binaries)]
        request = (names.top_level, names.extensions, submodules, self.in_depth, binaries)
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True) as at:
            with open(os.path.join(at, "request"), "w", encoding="ascii") as file:
                file.write(ascii(request))
            ended = self._run(script, at)
            answer = child.answer(read_text(os.path.join(at, "answer"), _MOST_BYTES) or "")
            if "errors" not in answer:  # The child did not live to say how it went.
                module = answer.get("module", names.top_level[0])
                outcome = _died(ended, at, module, self.timeout)
                # A crash counts only if the bare statement repeats it, as PyQt5.Qt's does not.
                if outcome.is_native and self._run(f"import {module}", at).ok:
                    is_last = module not in (*names.top_level[:-1], *submodules)
                    outcome = outcome._replace(result="works" if is_last else "unsettled")
                return outcome, []
        return _answered(answer, self.recorded), answer["failed"]

    def _run(self, code: str, folder: str) -> process.Outcome:
        command = [self.python, *([] if _BYTECODE in self.variables else ["-B"]), "-c", code]
        return process.run(command, timeout=self.timeout, env=self.variables, cwd=folder)


@contextlib.contextmanager
def _environment(distributions: Sequence[Distribution]) -> Iterator[dict[str, str]]:
    """Yield the children's variables, under which they write no bytecode into the environment.

    uv compiles none when it installs, and each child would compile torch anew. So there they share
    a temporary folder for it.
    """
    variables = {**child.variables(), "PYTHONDONTWRITEBYTECODE": "1"}
    variables.pop(_BYTECODE, None)
    for name in filter(variables.get, _SEARCH_PATHS):
        entries = variables[name].split(os.pathsep)
        absolute = (entry if entry.startswith("$") else os.path.abspath(entry) for entry in entries)
        variables[name] = os.pathsep.join(absolute)
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True) as folder:
        if sum(found.installer == "uv" for found in distributions) > 1:
            variables |= {_BYTECODE: folder, "PYTHONDONTWRITEBYTECODE": ""}
        yield variables


def _answered(answer: dict[str, Any], recorded: Mapping[str, str]) -> ImportOutcome:
    outcome = ImportOutcome(
        "works",
        answer["module"],
        loaded=frozenset(answer["loaded"]),
        attempted=frozenset(identity(path) for path in answer["attempted"] if "\0" not in path),
        imported=frozenset(answer["imported"]),
        submodules=answer["submodules"],
    )
    errors = answer["errors"]
    if not errors:
        return outcome
    frames = [frame for error in errors for frame in error["frames"]]
    importing = [path for path, _, function in frames if function == "<module>"]
    return outcome._replace(
        result="fails",
        ending="fails",
        errors=tuple(error["text"] for error in errors),
        is_native=any(_is_native(error, recorded) for error in errors),
        log="\n".join(map(_traceback, reversed(errors))),
        file=next(filter(None, (_binary_behind(error, recorded) for error in errors)), None),
        raised_in=importing[-1] if importing else None,
        frames=tuple(dict.fromkeys(path for path, _, _ in frames)),
    )


def _traceback(error: dict[str, Any]) -> str:
    frames = (f'  File "{path}", line {line}, in {name}' for path, line, name in error["frames"])
    return "\n".join(["Traceback (most recent call last):", *frames, error["text"], ""])


def _is_native(error: dict[str, Any], recorded: Mapping[str, str]) -> bool:
    is_about_a_file = _binary_behind(error, recorded) or _lacks_variant(error, recorded)
    return bool(is_about_a_file or NATIVE_FAILURE.search(error["text"]))


def _is_a_mismatch(
    module: str, errors: list[dict[str, Any]], recorded: Mapping[str, str], is_mixed: bool
) -> bool:
    """Return whether a submodule fails because two packages do not fit each other.

    Most large packages have submodules that fail in a healthy environment: they need an optional
    package, library, GPU or another system, refuse on purpose, or have been left to rot.
    """
    first, package = errors[-1], module.partition(".")[0]
    text, wanted = first["text"], first["module"]
    if MISSING_PART.search(text) or NO_GPU.search(text) or OTHER_SYSTEM.search(text):
        return False
    if _is_native(first, recorded) and not text.startswith("AttributeError"):
        return True
    if wanted:  # `import` names the module that it lacks, or that lacks a name.
        is_absent = text.startswith("ModuleNotFoundError") and "." not in wanted
        return not is_absent and (is_mixed or wanted.partition(".")[0] != package)
    path, line, _ = first["frames"][-1] if first["frames"] else ("", 0, "")
    _, is_installed, inside = path.rpartition("-packages" + os.sep)
    if is_installed and package not in inside.replace(".py", "").split(os.sep):
        return not text.startswith(("ImportError", "ModuleNotFoundError", "SystemExit"))
    statement = "".join((read_text(path) or "").splitlines()[line - 1 : line]).lstrip()
    lacking = re.match(r"AttributeError: .*module '(\w+)", text)
    is_no_other_package = lacking and lacking[1] in (package, *sys.stdlib_module_names)
    is_a_misuse = text.startswith(("AttributeError", "TypeError")) and not is_no_other_package
    return bool(is_installed) and is_a_misuse and not statement.startswith("raise ")


def _binary_behind(error: dict[str, Any], recorded: Mapping[str, str]) -> str | None:
    """Return the binary that an exception is about: one that was refused, or not found."""
    if is_binary_name(error["file"]):
        return os.path.normpath(str(error["file"]))
    if error["text"].startswith("ModuleNotFoundError"):
        wanted = error["module"]
    elif name := re.match(r"ImportError: cannot import name '(\w+)'", error["text"]):
        wanted = f"{error['module']}.{name[1]}"
    else:
        return None
    inside = (path for module, path in recorded.items() if f"{module}.".startswith(f"{wanted}."))
    return next(inside, None)


def _lacks_variant(error: dict[str, Any], recorded: Mapping[str, str]) -> bool:
    """Return whether it asked for an extension module that ships only for other versions."""
    if not error["text"].startswith("ModuleNotFoundError") or "." not in error["module"]:
        return False
    any_version = re.sub(r"\d+", r"\\d+", re.escape(error["module"]))
    return any(re.fullmatch(any_version, module) for module in recorded)


def _died(ended: process.Outcome, folder: str, module: str, timeout: float) -> ImportOutcome:
    if ended.status is None:
        return ImportOutcome("unsettled", module, f"did not finish within {timeout:g} s")
    lines = (_tail(os.path.join(folder, "output")) or ended.stderr).strip().splitlines()
    said = "\n".join(lines[-3:])
    crashed = ended.status < -signal.NSIG or ended.ending.endswith(_CRASHES)
    stack = read_text(os.path.join(folder, "crash")) or ""
    frames = re.findall(r'File "([^<].*)", line \d+ in (.*)', stack)
    return ImportOutcome(
        "fails" if crashed or ended.status >= 0 else "unsettled",
        module,
        f"ends Python, which {ended.ending}",
        (said,) if said else (),
        is_native=crashed or bool(NATIVE_FAILURE.search(said)),
        log="\n".join([*lines, stack]),
        raised_in=next((path for path, function in frames if function == "<module>"), None),
        frames=tuple(dict.fromkeys(path for path, _ in frames)),
    )


def _tail(path: str) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - _OUTPUT_TAIL))
            return file.read(_OUTPUT_TAIL).decode("utf-8", "replace")
    except OSError:  # Python did not start
        return ""
