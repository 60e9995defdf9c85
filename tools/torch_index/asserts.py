"""Finds the lines at which torch's headers assert, and stores them for each release."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from abicheck.knowledge.torch_index import AssertIndex, header_key
from abicheck.system.text import numbers

# The headers whose inline code nearly every extension compiles in.
HEADERS = (
    r"torch/include/(c10/.*|ATen/core/.*|torch/(headeronly/.*|[^/]*"
    r"|csrc/autograd/[^/]*|csrc/api/include/torch/detail/.*))\.h"
)
Places = set[tuple[str, int]]  # a header's key and a line

_DEFINITION = r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)"


def places_in(include: Path) -> Places:
    """Return every line that a compiler may give for an assertion in these headers."""
    texts = {path: path.read_text(errors="replace") for path in include.rglob("*.h")}
    pattern = rf"\b(?:{'|'.join(_asserting_macros(list(texts.values())))})\s*\("
    return {
        (header_key(str(path)), line)
        for path, text in texts.items()
        for line in _lines_of_calls(pattern, text)
    }


def _asserting_macros(texts: list[str]) -> set[str]:
    """Return TORCH_INTERNAL_ASSERT, and every macro that expands to it."""
    bodies = [(m[1], m[2]) for text in texts for m in re.finditer(_DEFINITION, text)]
    found = {"TORCH_INTERNAL_ASSERT"}
    while more := {name for name, body in bodies if found & set(re.findall(r"\w+", body))} - found:
        found |= more
    return found


def _lines_of_calls(pattern: str, text: str) -> Iterator[int]:
    """Yield the lines of each call. Compilers differ on which of them is its `__LINE__`."""
    for call in re.finditer(pattern, text):
        end, depth = call.end(), 1
        for token in re.compile(r'"(?:\\.|[^"\\\n])*"|[()]').finditer(text, end):
            end, depth = token.end(), depth + {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                break
        yield from (text.count("\n", 0, at) + 1 for at in (call.start(), end))


def load(path: Path) -> dict[str, Places]:
    if not path.exists():
        return {}
    index = AssertIndex(str(path))
    return {
        version: {
            (header, line)
            for header in index.headers
            for line, found in index.lines_of(header).items()
            if found >> bit & 1
        }
        for bit, version in enumerate(index.versions)
    }


def save(path: Path, by_version: dict[str, Places]) -> None:
    versions = sorted(by_version, key=numbers)
    sets: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for bit, version in enumerate(versions):
        for header, line in by_version[version]:
            sets[header][line] |= 1 << bit
    headers = {
        header: " ".join(f"{line}:{found:x}" for line, found in sorted(lines.items()))
        for header, lines in sorted(sets.items())
    }
    path.write_text(json.dumps({"versions": versions, "headers": headers}, indent=0) + "\n")
