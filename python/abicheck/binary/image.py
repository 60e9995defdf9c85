"""Bounds-checked access to a file's bytes, holding no descriptor between reads."""

import struct
from typing import Any

from abicheck.binary import limits
from abicheck.binary.model import BadBinary
from abicheck.system.files import open_regular

_BLOCK = 1 << 16


class Image:
    """A file, read in cached blocks. Python's `mmap` would keep a descriptor for each file."""

    def __init__(self, path: str, size: int) -> None:
        self._path = path
        self.size = size
        self._blocks: dict[int, bytes] = {}

    def require(self, offset: int, size: int) -> None:
        """Refuse a range that is not inside the file."""
        if offset < 0 or offset + size > self.size:
            raise BadBinary("corrupt", "has a table that reaches outside it")

    def read(self, offset: int, size: int) -> bytes:
        """Read a range of bytes, bypassing the cache."""
        self.require(offset, size)
        try:
            with open_regular(self._path) as file:
                file.seek(offset)
                data = file.read(size)
        except OSError as error:
            raise BadBinary("unreadable", f"cannot be read: {error.strerror}") from error
        if len(data) < size:
            raise BadBinary("truncated", "shrank while it was being read")
        return data

    def record(self, offset: int, size: int) -> bytes:
        """Read a short range of bytes, through the cache."""
        self.require(offset, size)
        start = offset % _BLOCK
        if start + size > _BLOCK:
            return self.read(offset, size)
        return self._block(offset // _BLOCK)[start : start + size]

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        """Return the fields of the record at `offset`."""
        return layout.unpack(self.record(offset, layout.size))

    def string(self, offset: int) -> bytes:
        """Return the NUL-terminated string at `offset`."""
        text = b""
        while True:
            self.require(offset, 1)
            block, start = self._block(offset // _BLOCK), offset % _BLOCK
            end = block.find(b"\0", start)
            text += block[start:] if end < 0 else block[start:end]
            limits.check(len(text), limits.NAME_BYTES, "bytes in one name")
            if end >= 0:
                return text
            offset += len(block) - start

    def has_string(self, offset: int, text: bytes) -> bool:
        """Return whether the string at `offset` is `text`, reading no further than that takes."""
        self.require(offset, 1)
        return self.record(offset, min(len(text) + 1, self.size - offset)) == text + b"\0"

    def release(self) -> None:
        """Empty the cache."""
        self._blocks.clear()

    def _block(self, number: int) -> bytes:
        block = self._blocks.get(number)
        if block is None:
            start = number * _BLOCK
            block = self._blocks[number] = self.read(start, min(_BLOCK, self.size - start))
        return block


class Strings:
    """Decodes strings up to a limit on their total, as many records can share one huge name."""

    def __init__(self, image: Image, offset: int) -> None:
        self._image = image
        self._offset = offset
        self._total = 0

    def __getitem__(self, index: int) -> str:
        """Return the string that starts `index` bytes into the table."""
        text = self._image.string(self._offset + index)
        self.charge(len(text))
        return text.decode("utf-8", "surrogateescape")

    def charge(self, size: int) -> None:
        """Count `size` bytes towards the total."""
        self._total += size
        limits.check(self._total, limits.STRING_BYTES, "bytes of names")
