"""Finding the shell scripts that a command may run, by following the names in it and in them."""

import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from abicheck.system.files import open_regular, read_text
from abicheck.system.paths import names_in

_MOST_SCRIPTS = 200
_SUFFIXES = (".sh", ".bash", ".zsh", ".ksh", ".csh", ".slurm", ".sbatch", "/Makefile")
_SHELL = r"(?:ba|da|a|z|k|t?c)?sh"
_COMMENT = r"(?m)(?:^|[ \t])#.*"
_WORD = r"[^\s;&|()<>=`,]+"
_VARIABLE = r"\$(\w+)|\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$\{[^{}]*\}"
_SOURCED = rf"(?m)(?:^|[;&|({{]|\b(?:then|do|else)\b| -\w*c )\s*(?:source|\.)[ \t]+({_WORD})"
_GIVEN_TO_A_SHELL = rf"(?<![\w.-]){_SHELL}(?: +(?:[-+]\w*o +\w+|[-+]\S+))* +({_WORD})"
_UNKNOWN = "$?"  # This stands for text that only the running shell knows.
_ACTIVATORS = ("activate", "conda.sh", "mamba.sh")  # These leave PYTHONPATH alone.


class Script(NamedTuple):
    name: str
    text: str | None  # It has no comments or quotes, and is None if the script cannot be found.


def scripts_of(command: list[str]) -> Iterator[Script]:
    """Yield the command itself, as a line of a script, and then each script that it leads to."""
    finder = _Finder()
    waiting = [("", _as_a_line(command), True)]
    seen: set[str] = set()
    while waiting and len(seen) < _MOST_SCRIPTS:
        path, text, is_the_users = waiting.pop(0)
        yield Script(path or command[0], text)
        for found in finder.named_in(text, path, [] if path else command):
            if found is None:
                # Tools such as pyenv source much that has nothing to do with a job.
                yield from [Script(path or command[0], None)] if is_the_users else []
            elif (real := os.path.realpath(found)) not in seen:
                seen.add(real)
                waiting.append((found, _shell_text(found), is_the_users and not _is_tool(found)))
    if waiting:
        yield Script(command[0], None)


def settings_of(command: list[str]) -> list[Script]:
    """Return the Python programs and the files of variables that a command names or may read.

    `uv run --env-file`, `pipenv run` and python-dotenv set a variable only if it is unset.
    """
    words = (word.rpartition("=")[2] for word in command)
    named = [word for word in words if word.endswith(".py") or "env" in os.path.basename(word)]
    files = [*_settings_in([*named, *os.environ.get("UV_ENV_FILE", "").split()])]
    texts = [*command, *(file.text or "" for file in files)]
    may_read_one = command[1:2] == ["run"] or any("dotenv" in text for text in texts)
    return [*files, *_settings_in([".env"] if may_read_one else [])]


def _settings_in(paths: list[str]) -> Iterator[Script]:
    for path in paths:
        if os.path.isfile(path) and _is_text(path) and not _is_script(path):
            yield Script(path, _plain(re.sub(_COMMENT, "", read_text(path, 1 << 20) or "")))


def first_line(path: str) -> bytes:
    try:
        with open_regular(path) as file:
            return file.readline(256)
    except (OSError, ValueError):
        return b"\0"


def _plain(text: str) -> str:
    return re.sub(r"""\\\n|\\?["']""", "", text)


def _as_a_line(command: list[str]) -> str:
    """Return the command as shell text. An argument with spaces is that only after a shell."""
    words, is_shell = [], False
    for word in command:
        words.append(_plain(word) if is_shell or " " not in word else _scripts_in_strings(word))
        is_shell |= re.fullmatch(_SHELL, os.path.basename(word)) is not None
    return " ".join(words)


def _scripts_in_strings(python: str) -> str:
    return " ".join(re.findall(r"""["'](?:[^"'\n]* )?([^"'\s]+\.sh)\b""", python))


def _shell_text(path: str) -> str:
    """Return a script's commands, or for a Python program, the scripts that its strings name."""
    text = re.sub(_COMMENT, "", read_text(path, 1 << 20) or "")
    return _scripts_in_strings(text) if path.endswith(".py") else _plain(text)


def _is_script(path: str) -> bool:
    line = first_line(path)
    if line.startswith(b"#!"):
        return re.search(rf"\b{_SHELL}\b".encode(), line) is not None
    is_text = b"\0" not in line and not line.startswith(b"\x7fELF")
    has_no_suffix = "." not in os.path.basename(path)
    return is_text and (path.endswith(_SUFFIXES) or (has_no_suffix and os.access(path, os.X_OK)))


def _is_tool(path: str) -> bool:
    is_on_the_path = os.path.dirname(path) in os.get_exec_path() and not path.endswith(_SUFFIXES)
    return is_on_the_path or path.startswith(("/etc/", "/usr/share/", "/usr/lib/"))


class _Finder:
    """Turns words into files, with the values and the folders that it has met so far."""

    def __init__(self) -> None:
        self._values = {name: [value] for name, value in os.environ.items()}
        self._folders = [os.curdir]
        self._names_in = functools.cache(lambda folder: frozenset(names_in(folder)))

    def named_in(self, text: str, path: str, arguments: list[str]) -> Iterator[str | None]:
        """Yield the scripts that a text or its arguments name, and None for each one not found."""
        text = self._note_values_and_folders(text, path)
        sourced = set(re.findall(_SOURCED, text))
        certain = sourced | set(re.findall(_GIVEN_TO_A_SHELL, text))
        optional = set(re.findall(rf"-[efrsx] +({_WORD})", text))
        for word in dict.fromkeys([*arguments, *re.findall(_WORD, text)]):
            names = self._expand("Makefile" if word == "make" else word)
            files = [file for name in names for file in self._files(name)]
            for file in files:
                is_program = word in arguments and file.endswith(".py")
                if is_program or _is_script(file) or (word in certain and _is_text(file)):
                    yield file
            is_unknown = any("$" in name for name in names)
            is_absent = not is_unknown and (word in optional or all(map(os.path.isabs, names)))
            is_script = word.endswith(".sh") or (word in certain and "/" in word)
            is_needed = word in sourced or (is_unknown and is_script)
            if is_needed and not (files or is_absent or word.endswith(_ACTIVATORS)):
                yield None

    def _note_values_and_folders(self, text: str, path: str) -> str:
        """Remember what the text assigns and where it goes. Return it with `$(…)` set apart."""
        inner: list[str] = []
        while calls := re.findall(r"\$\(([^()]*)\)|`([^`]*)`", text):
            inner += map("".join, calls)
            text = re.sub(r"\$\([^()]*\)|`[^`]*`", _UNKNOWN, text)
        text = "\n".join([text, *inner])
        for name, value in re.findall(rf"\b(\w+)=({_WORD})", text):
            self._values[name] = [*self._expand(value), *self._values.get(name, [])]
        for name, words in re.findall(r"\bfor (\w+) in ([^;\n]+)", text):
            self._values[name] = [value for word in words.split() for value in self._expand(word)]
        folders = [os.path.dirname(path), os.path.dirname(os.path.dirname(path))]
        for word in re.findall(rf"\b(?:cd|pushd) +({_WORD})", text):
            tails = [_known_end(name) for name in self._expand(word)]
            folders += [os.path.join(at, tail) for at in (".", *folders[:1]) for tail in tails]
        self._folders = list(dict.fromkeys([*self._folders, *filter(os.path.isdir, folders)]))
        return text

    def _expand(self, word: str) -> list[str]:
        """Return what a word may stand for."""
        match = re.search(_VARIABLE, word)
        if match is None:
            return [os.path.expanduser(word) if word.startswith("~/") else word]
        values = [*self._values.get(match[1] or match[2] or "", []), *filter(None, [match[3]])]
        (start,) = self._expand(word[: match.start()])
        ends = self._expand(word[match.end() :])
        return [start + value + end for value in values or [_UNKNOWN] for end in ends][:32]

    def _files(self, name: str) -> list[str]:
        name = _known_end(name)
        if "*" in name and (name.endswith(_SUFFIXES) or ".d/" in name):
            import glob

            return [file for at in self._folders for file in glob.glob(os.path.join(at, name))]
        if "/" in name:
            paths = [os.path.join(folder, name) for folder in self._folders]
        else:
            folders = (*self._folders, *os.get_exec_path())
            paths = [os.path.join(at, name) for at in folders if name in self._names_in(at or ".")]
        return list(filter(os.path.isfile, dict.fromkeys(paths)))


def _is_text(path: str) -> bool:
    return b"\0" not in first_line(path)


def _known_end(name: str) -> str:
    """Return "env.sh" for "$(dirname $0)/env.sh", to be tried in each folder that is known."""
    return name.rpartition("$")[2].partition("/")[2] if "$" in name else name
