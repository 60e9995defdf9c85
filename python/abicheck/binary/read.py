"""From a path to a `Binary`."""

import errno
import os

from abicheck.binary.classify import HEAD_BYTES, classify
from abicheck.binary.elf_facts import describe
from abicheck.binary.elf_spec import MAGIC
from abicheck.binary.model import BadBinary, Binary
from abicheck.binary.native import Inspector
from abicheck.system.files import NotRegularError, open_regular


def read_binary(path: str, inspector: Inspector | None = None) -> Binary:
    """Read a file's headers. Whatever is wrong with it raises `BadBinary`."""
    if fast := (inspector or Inspector()).inspect(path):
        return describe(path, *fast)
    try:
        with open_regular(path) as file:
            size = os.fstat(file.fileno()).st_size
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise _defect_of(path, error) from error
    except ValueError as error:
        raise BadBinary("absent", "has a name that no file can have") from error
    if not head.startswith(MAGIC):
        bad = classify(head)
        if bad.defect != "pe":
            raise bad
        from abicheck.binary.pe import read_pe

        return read_pe(path)

    # Imported late: pyelftools takes longer to import than `_core` takes for a whole scan.
    from abicheck.binary.elf import inspect

    return describe(path, *inspect(path, size))


def _defect_of(path: str, error: OSError) -> BadBinary:
    if isinstance(error, NotRegularError):
        what = "a folder" if os.path.isdir(path) else "a FIFO, socket or device"
        return BadBinary("special-file", f"is {what}, not a regular file")
    if error.errno == errno.ELOOP:
        return BadBinary("absent", "is a loop of symbolic links")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
        dangling = os.path.islink(path)
        return BadBinary("absent", "is a link that leads nowhere" if dangling else "does not exist")
    return BadBinary("unreadable", f"cannot be read: {error.strerror}")
