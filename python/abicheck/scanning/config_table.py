"""Parses and checks `[tool.abicheck]`. Most scans have no such table, and never import this."""

import os
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from abicheck.findings.codes import CODES
from abicheck.knowledge.architectures import Sm
from abicheck.sources.live.gpus import architecture
from abicheck.system.errors import AbicheckError
from abicheck.system.text import listed

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
_KEYS = ("version", "torch", "gpus", "ignore")


def table_in(text: str, path: str, named: bool, ours: str) -> dict[str, Any]:
    """Return abicheck's table. `ours` is a pattern for the ways to misspell its name."""
    try:
        document = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        # Python's own words for a number that is too long advise a change to the interpreter.
        cause = str(error).partition("; use sys.")[0]
        raise AbicheckError(f"it is not valid TOML: {cause}") from None
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    if "abicheck" in tools:
        if not isinstance(tools["abicheck"], dict):
            raise AbicheckError("tool.abicheck must be a table")
        return dict(tools["abicheck"])
    if near := next((name for name in tools if re.fullmatch(ours, name.lower())), None):
        raise AbicheckError(f"[tool.{near}] is not read; did you mean [tool.abicheck]?")
    if named and (tools or os.path.basename(path) == "pyproject.toml"):
        raise AbicheckError("it has no [tool.abicheck] table")
    return document if named else {}


def checked(table: dict[str, Any]) -> tuple[tuple[str, ...], tuple[Sm, ...], tuple[str, ...]]:
    """Return the table's releases of torch, its GPUs, and the codes to ignore."""
    version = table.get("version", FORMAT)
    if type(version) is not int or not 0 < version < 1000:
        raise AbicheckError(f"version is this format's: write version = {FORMAT}, with no quotes")
    if version > FORMAT:
        raise AbicheckError(f"it is in format {version}, and this abicheck reads {FORMAT}; upgrade")
    for key in table:
        if key not in _KEYS:
            raise _unknown("key", key, _KEYS, f"the keys are {listed(_KEYS)}")
    ignore = _strings(table, "ignore", "packaging/build-rpath")
    for code in ignore:
        if code not in CODES:
            raise _unknown("code", code, CODES, "a report shows each finding's code")
    gpus = tuple(map(architecture, _strings(table, "gpus", "sm_90")))
    return _strings(table, "torch", "2.10"), gpus, ignore


def _strings(table: dict[str, Any], key: str, example: str) -> tuple[str, ...]:
    """Return a key's strings. Numbers are refused, because TOML would read 2.10 as 2.1."""
    value = table.get(key, [])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise AbicheckError(f'{key} must be a list of quoted strings, like ["{example}"]')
    return tuple(dict.fromkeys(item.strip() for item in items))


def _unknown(kind: str, word: str, known: Iterable[str], otherwise: str) -> AbicheckError:
    close = get_close_matches(word.lower(), sorted(known), 1)
    hint = f"did you mean {close[0]!r}?" if close else otherwise
    return AbicheckError(f"unknown {kind} {word!r}; {hint}")
