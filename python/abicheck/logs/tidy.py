"""Undoing what terminals, launchers, loggers and web pages add to a program's own words."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

Lines = list[tuple[int, bytes]]  # each with its number

_COLOUR = re.compile(
    rb"(?:\x1b|\\x1b|\\033|\^\[|\xe2\x86\x90|\xef\xbf\xbd)\[[\d;?]{0,20}[A-Za-z]"
    rb"|\x1b\][^\a\x1b]{0,500}(?:\a|\x1b\\)|\[\d{1,2}(?:;\d{1,3}){0,5}m"
)
_DECORATION = re.compile(
    rb"\xe2[\x94\x95][\x80-\xbf]|\xe2\x9d\xb1|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf]"
)
# A box's side becomes a form feed, which still shows where a line was wrapped if newlines are lost.
_BOX_SIDE = "│".encode()
_INVISIBLE = re.compile(rb"\xe2\x80[\x8b-\x8f]|\xef\xbb\xbf|\xc2\xad")
_RESPELT = {
    b"\xe2\x80\x98": b"'",
    b"\xe2\x80\x99": b"'",
    b"\xe2\x80\x9c": b'"',
    b"\xe2\x80\x9d": b'"',
    b"\xe2\x80\x93": b"-",
    b"\xef\xbc\x9a": b":",
    b"<br>": b"\r",
}
_ENTITY = re.compile(rb"&(?:quot|#39|#x27|lt|gt|nbsp|amp);")
_ESCAPE = re.compile(rb"\\(u[0-9a-fA-F]{4}|[nrt\"'/\\])")
_ESCAPED = {b"n": b"\r", b"r": b"\r", b"t": b" "}
# This matches text that is certainly escaped. It does not match `lib\runtime` or `site\numpy`,
# which are parts of paths.
_SURELY_ESCAPED = re.compile(rb'\\(?:["/\\]|u[0-9a-fA-F]{4}|[nrt](?![a-z])|n.{0,400}\\n)|^\s*[{"]')
_DOCKER_RECORD = re.compile(rb'\{"log": ?"(.*)", ?"stream":')
_WINDOWS_PATH = re.compile(rb"(?<![A-Za-z])[A-Za-z]:\\[^\\]")
_RANK_ANYWHERE = re.compile(rb"\[(?:rank ?|Rank |default|\d+,)(\d{1,6})\](?:<std\w{3}>)?:?")
_PREFIX = re.compile(
    rb"""\s{0,20}(?:
        (?P<rank>\d{1,5}):(?=\s)                                  # srun --label
      | \[?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d\d:\d\d:\d\d[.,]?\d*(?:Z|[+-]\d\d:?\d\d)?\]?
      | \[?\d\d:\d\d:\d\d[.,]?\d*\]?
      | \([\w -]{0,40}pid=\d+[^)]{0,60}\)                         # Ray, vLLM
      | [\w.-]{1,40}\ {1,20}\|(?=\s|$)                            # docker compose
      | (?![\w.-]{0,40}\.so)[a-z][\w.-]{0,30}\d:(?=\s)            # pdsh's host names
      | \#\d+\ \d+\.\d+(?=\s) | >(?=\s) | E(?=\ {3})              # docker build, quotes, pytest
    )""",
    re.VERBOSE,
)
_MOST_PREFIXES = 5


class Piece(NamedTuple):
    """A line or part of one, without its prefixes, and the rank that printed it."""

    line: int
    rank: int | None
    text: bytes


def pieces(lines: Lines) -> list[Piece]:
    """Clean the lines and group them by rank, because ranks interrupt each other mid-message."""
    by_rank: dict[int | None, list[Piece]] = {}
    # The later parts of a wrapped line have no prefix, so they go to the rank that was named last.
    current_rank = None
    for number, line in lines:
        for part in _plain(line).split(b"\r"):
            for piece in _without_prefixes(number, part):
                current_rank = current_rank if piece.rank is None else piece.rank
                by_rank.setdefault(current_rank, []).append(piece)
    return [piece for group in by_rank.values() for piece in group]


def _plain(line: bytes) -> bytes:
    if record := _DOCKER_RECORD.match(line):
        line = _ESCAPE.sub(_unescaped, record[1])
    elif b"\\" in line and _SURELY_ESCAPED.search(line) and not _WINDOWS_PATH.search(line):
        line = _ESCAPE.sub(_unescaped, line)
    if b"[" in line or b"\x1b" in line:
        line = _COLOUR.sub(b"", line)
    if not line.isascii() or b"&" in line or b"<br>" in line:
        line = _ENTITY.sub(lambda entity: html.unescape(entity[0].decode()).encode(), line)
        line = _DECORATION.sub(b" ", _INVISIBLE.sub(b"", line).replace(_BOX_SIDE, b"\f"))
        for spelling, plain in _RESPELT.items():
            line = line.replace(spelling, plain)
    return line


def _unescaped(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    return chr(int(code[1:], 16)).encode("utf-8", "replace")


def _without_prefixes(number: int, text: bytes) -> Iterator[Piece]:
    rank = None
    # A line whose newlines were lost holds many ranks' words.
    for at, part in enumerate(_RANK_ANYWHERE.split(text)):
        if at % 2:
            rank = int(part)
            continue
        start = 0
        for _ in range(_MOST_PREFIXES):
            if (prefix := _PREFIX.match(part, start)) is None:
                break
            start = prefix.end()
            rank = int(prefix["rank"]) if prefix["rank"] and rank is None else rank
        if words := part[start:].strip():
            yield Piece(number, rank, words)
