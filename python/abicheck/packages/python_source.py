"""Python source as a tree of statements, for the price of a search where that is enough."""

import ast
import re
import warnings

_STRING = "|".join(
    [
        *(rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q * 2}))[^{q}\\]*)*{q * 3}" for q in "\"'"),
        *(rf"{q}[^{q}\\\n]*(?:\\.[^{q}\\\n]*)*{q}" for q in "\"'"),
    ]
)
# A statement that starts in the first column, with its body: everything up to the next such line.
# Strings and comments are passed over whole, since what looks like a statement in them is none.
_BLOCK = rf"(?s).(?:[^\"'#\\\n]+|\n(?![\w@\"'(\[{{*])|{_STRING}|#[^\n]*|\\\r?.)*"
_DEFINITIONS = ("\ndef ", "\nclass ", "\nasync def ", "\n@")


def parse(text: str) -> list[ast.stmt]:
    """Return a file's statements, or none if this Python cannot read it."""
    return _statements(text) or []


def parse_without_definitions(text: str) -> list[ast.stmt]:
    """Like `parse`, but it may leave out the functions and classes at the top level.

    They are nine tenths of a file, and a search passes over them much faster than the parser.
    """
    kept = []
    for found in re.finditer(_BLOCK, "\n" + text.removeprefix("\ufeff")):
        if not (block := found[0]).startswith("\n"):
            return parse(text)  # A string did not end where the search expected.
        if not block.startswith(_DEFINITIONS):
            kept.append(block)
    # The search does not count brackets, so a line inside them may have passed for a statement.
    statements = _statements("".join(kept)[1:])
    return parse(text) if statements is None else statements


def _statements(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Another package's odd escapes are not our news.
            return ast.parse(text.encode("utf-8", "surrogateescape")).body
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return None
