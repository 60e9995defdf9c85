"""Reading the build.ninja that torch, FlashInfer or tvm-ffi writes.

ninja itself would rewrite its logs to answer.
"""

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from abicheck.machine.files import FileSystem
from abicheck.system import shell
from abicheck.system.errors import AbicheckError

FILE_NAME = "build.ninja"
NINJA_DEPS = ".ninja_deps"
_TORCH_MARK = "-DTORCH_EXTENSION_NAME="
_LONGEST_PATH = 4096
_REFERENCE = r"\$(?:([ :$])|\{([\w.-]+)\}|([\w-]+))"
_DEEPEST_REFERENCE = 3
# Variables that name each other can multiply a small file without bound.
_MOST_EXPANDED = 64 << 20
_LEAST_PER_REFERENCE = 200  # so that references to nothing are bounded too
# The last group of each matches only a quote or an escape that is never finished.
_POSIX_PIECE = r"""(?s)([ \t\r\n]+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^ \t\r\n'"\\]+)|(.)"""
_WINDOWS_WORD = r""""[^"]*"|'[^']*'|[^ \t\r\n"'][^ \t\r\n]*|(["'])"""


class Step(NamedTuple):
    output: str
    rule: str
    inputs: tuple[str, ...]


class BuildFile(NamedTuple):
    text: str
    variables: Mapping[str, str]
    steps: tuple[Step, ...]
    rules: Mapping[str, str]  # each one's command

    @property
    def is_torchs(self) -> bool:
        return _TORCH_MARK in self.text

    @property
    def link(self) -> Step | None:
        return next((step for step in self.steps if step.rule == "link"), None)

    @property
    def sources(self) -> list[str]:
        outputs = {step.output for step in self.steps}
        return [name for step in self.steps for name in step.inputs if name not in outputs]

    def expand(self, text: str) -> str:
        """Return shell text with ninja's variables filled in."""
        return _Expansion(self.variables).of(text, {})

    def commands(self) -> tuple[str, ...]:
        """Return the command that ninja runs for each step."""
        expansion = _Expansion(self.variables)
        return tuple(
            expansion.of(
                self.rules.get(step.rule, ""),
                {"in": shell.command(*step.inputs), "out": shell.quote(step.output)},
            ).strip()
            for step in self.steps
        )

    def words(self, *variables: str) -> list[str]:
        text = " ".join(self.variables.get(name, "") for name in variables)
        words = _windows_words(text) if os.name == "nt" else _posix_words(text)
        return text.split() if words is None else words

    @property
    def torch_root(self) -> str | None:
        """The torch whose headers it is compiled with."""
        return self._include(r"(.*[/\\]torch)[/\\]include[/\\]?")

    @property
    def python_version(self) -> str | None:
        return self._include(r".*[/\\]include[/\\]python(3\.\d+)\w?")

    def _include(self, pattern: str) -> str | None:
        # Some torch releases quote a path with spaces in it and some do not.
        flags = re.split(r"(?:^|\s)(?=\"?[-/]I|-\w|/std:)", self.variables.get("cflags", ""))
        paths = (re.sub(r"^\"?(-isystem|[-/]I)\s*", "", flag).strip("'\" ") for flag in flags)
        matches = (re.fullmatch(pattern, path) for path in paths if len(path) <= _LONGEST_PATH)
        return next((match[1] for match in matches if match), None)


class _Expansion:
    """Fills in variables, and gives up once that has taken more than any real file needs."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._left = _MOST_EXPANDED

    def of(self, text: str, files: Mapping[str, str], depth: int = _DEEPEST_REFERENCE) -> str:
        def value(match: re.Match[str]) -> str:
            name = match[2] or match[3]
            if match[1] or name in files:
                return self._counted(match[1] or files[name])
            return self.of(self._variables.get(name, "") if depth else "", {}, depth - 1)

        return re.sub(_REFERENCE, value, self._counted(text))

    def _counted(self, text: str) -> str:
        self._left -= max(len(text), _LEAST_PER_REFERENCE)
        if self._left < 0:
            raise AbicheckError(f"its {FILE_NAME} expands to over {_MOST_EXPANDED >> 20} MiB")
        return text


def _posix_words(text: str) -> list[str] | None:
    """Split as `shlex.split` does, whose time grows with the square of a word's length."""
    words: list[list[str]] = [[]]
    for piece in re.finditer(_POSIX_PIECE, text):
        space, single, double, escaped, plain, unfinished = piece.groups()
        if unfinished:
            return None
        if space:
            words.append([])
        elif double:
            words[-1].append(re.sub(r'\\(["\\])', r"\1", double))
        else:
            words[-1].append(single or escaped or plain or "")
    return ["".join(pieces) for pieces in words if pieces]


def _windows_words(text: str) -> list[str] | None:
    """Split like `shlex.split(text, posix=False)`, which keeps quotes and backslashes."""
    words = []
    for word in re.finditer(_WINDOWS_WORD, text):
        if word[1]:
            return None
        words.append(word[0])
    return words


def read_build_file(folder: str, files: FileSystem) -> BuildFile | None:
    path = os.path.join(folder, FILE_NAME)
    text = files.text(path)
    if sys.platform == "win32" and re.search("[\udc80-\udcff]", text):
        text = text.encode("utf-8", "surrogateescape").decode("mbcs", "replace")  # the code page
    return parse(text) if text or files.is_empty(path) else None


def parse(text: str) -> BuildFile:
    lines = text.replace("\r\n", "\n").replace("$\n", "")
    variables = dict(re.findall(r"(?m)^(\w+) *= *(.*)$", lines))
    steps = []
    for line in re.findall(r"(?m)^build (.*)$", lines):
        words = [re.sub(r"\$([ :$])", r"\1", w) for w in re.findall(r"(?:\$.|[^ :$])+", line)]
        if len(words) >= 2:
            steps.append(Step(words[0], words[1], tuple(words[2:])))
    rules = dict(re.findall(r"(?m)^rule (\w+)\n(?: .*\n)*? +command *= *(.*)$", lines))
    return BuildFile(text, variables, tuple(steps), rules)
