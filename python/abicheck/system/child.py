"""The protocol of the scripts that abicheck runs in another Python process.

A script answers with lines of `MARK` and then a dictionary, as `ascii` spells it. That needs no
import, so it works where native modules cannot load. The mark tells an answer from what a wrapper
or a package prints. The scripts cannot import this module, so each spells the mark itself.
"""

from __future__ import annotations

import ast
import contextlib
import os
from typing import Any

from abicheck.system.files import read_text

MARK = "abicheck-says "


def command(python: str, script: str, *arguments: str) -> list[str]:
    """Return the command that runs the script at this path, and leaves no bytecode behind.

    It holds the script's text, since a Python in a container may not see abicheck's files.
    """
    return [python, "-B", "-c", read_text(script) or "", *arguments]


def variables() -> dict[str, str]:
    """Return the environment for a script: this process's, with abicheck's hook turned off."""
    return {**os.environ, "ABICHECK": "off"}


def messages(output: str) -> list[dict[str, Any]]:
    """Return what a script said, in order. A line that a crash has cut short is left out."""
    found = []
    for line in output.split("\n"):
        if said := line.partition(MARK)[2].strip():
            with contextlib.suppress(SyntaxError, TypeError, ValueError):
                found.append(dict(ast.literal_eval(said)))
    return found


def answer(output: str) -> dict[str, Any]:
    """Return all that a script said as one dictionary, in which later values win."""
    return {key: value for message in messages(output) for key, value in message.items()}
