"""Small pieces of wording, and making foreign text safe to show."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
MOST_DIGITS = 100  # in one number; Python refuses to convert more than 4,300


def printable(text: str) -> str:
    """`text` with control codes, direction marks and undecodable bytes spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelt(char) for char in text)


def _spelt(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:  # a byte that was not UTF-8
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int = 4) -> str:
    """Join words as in "a, b and c", or "a, b, c, d and 7 more"."""
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spans(numbers: Iterable[int]) -> str:
    """Write numbers as ranges, as in "0-3, 7"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ", ".join("-".join(map(str, run)) for run in runs)


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return count(max(0, int(seconds // size)), unit)


@lru_cache(maxsize=1024)
def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version, for ordering: "2.13.0a0+cpu" gives (2, 13, 0)."""
    found = []
    for part in version.split("."):
        rest = part.lstrip("0123456789")
        digits = part[: len(part) - len(rest)]
        if not 0 < len(digits) < 20:
            break
        found.append(int(digits))
        if rest:
            break
    return tuple(found)


def has_overlong_number(text: str) -> bool:
    return any(len(digits) > MOST_DIGITS for digits in re.findall(r"\d+", text))


def is_version(text: str) -> bool:
    """Whether it can be ordered by its `numbers`, and used in the name of a file."""
    return bool(numbers(text)) and text.isprintable() and not has_overlong_number(text)


def minor_release(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))
