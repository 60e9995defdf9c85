"""A log file as a stream of blocks, whatever it was packed or encoded with."""

from __future__ import annotations

import codecs
import itertools
import sys
import zlib
from collections.abc import Iterator
from typing import IO

from abicheck.system.errors import AbicheckError
from abicheck.system.progress import Progress

BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 4096
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_LOGS = {
    b"\x7fELF": "a binary; `abicheck scan` judges those",
    b"MZ\x90": "a binary; `abicheck scan` judges those",
    b"PK\3\4": "a zip file; unpack it first",
    b"\x89PNG": "a picture; paste the text instead",
    b"\xff\xd8\xff": "a picture; paste the text instead",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"BZh9": "compressed with bzip2; unpack it first",
}
_CONTROLS = bytes(set(range(1, 32)) - set(b"\a\b\t\n\f\r\x1b"))


def blocks(path: str, progress: Progress | None = None) -> Iterator[bytes]:
    """Yield the log in UTF-8, or in another encoding that keeps ASCII. "-" is standard input."""
    name = "standard input" if path == "-" else path
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            for done, block in enumerate(_as_text(_unpacked(file), name)):
                if progress:
                    progress.update(f"read {done} MiB")
                yield block
    except OSError as error:
        raise AbicheckError(f"{name}: {error.strerror or error}") from None
    except zlib.error as error:
        raise AbicheckError(f"{name} is a damaged gzip file ({error})") from None


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    data = file.read(BLOCK_BYTES)
    if not data.startswith(b"\x1f\x8b"):
        while data:
            yield data
            data = file.read(BLOCK_BYTES)
        return
    # The gzip module refuses a file that was cut off, but such a log is still worth reading.
    stream = zlib.decompressobj(wbits=31)
    while data:
        if block := stream.decompress(data, BLOCK_BYTES):
            yield block
        data = stream.unused_data if stream.eof else stream.unconsumed_tail
        data = data or file.read(BLOCK_BYTES)
        if stream.eof and not data.startswith(b"\x1f"):
            return
        stream = zlib.decompressobj(wbits=31) if stream.eof else stream
    yield stream.flush()


def _as_text(raw: Iterator[bytes], name: str) -> Iterator[bytes]:
    first = next(raw, b"")
    for start, what in _NOT_LOGS.items():
        if first.startswith(start):
            raise AbicheckError(f"{name} is not a log: it is {what}")
    encoding = _wide_encoding(first[:_SAMPLE_BYTES])
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    has_text = False
    for block in itertools.chain([first], raw):
        # NULs are left where PowerShell appended to a log, or where a crash left a hole in one.
        text = (decoder.decode(block).encode() if decoder else block).replace(b"\0", b"")
        if not has_text and text.strip(b" \t\r\n" + codecs.BOM_UTF8):
            _require_text(text[:_SAMPLE_BYTES], name)
            has_text = True
        yield text
    if not has_text:
        raise AbicheckError(
            f"{name} is empty"
            if b"\0" not in first or encoding
            else f"{name} is not a log: it holds binary data"
        )


def _wide_encoding(sample: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if sample.startswith(mark):
            return encoding
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 4 and min(even, odd) < len(sample) // 40 + 1:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _require_text(sample: bytes, name: str) -> None:
    if len(sample) - len(sample.translate(None, _CONTROLS)) > len(sample) // 25 + 1:
        raise AbicheckError(f"{name} is not a log: it holds binary data")


def readable(data: bytes) -> str:
    """Decode as UTF-8, or else as GBK, which Chinese Windows writes. A log can mix the two."""
    for encoding in ("utf-8", "gbk"):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    return data.decode("utf-8", "replace")
