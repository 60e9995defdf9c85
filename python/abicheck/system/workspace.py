"""A temporary folder for large downloads, which is cleared even if its process is killed."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator

import filelock

from abicheck.system.folders import TEMPORARY_PREFIX
from abicheck.system.paths import names_in

_PREFIX = f"{TEMPORARY_PREFIX}work-"
_LOCK, _LOCKED = "lock", "locked"  # The second is made once the first is held.


@contextlib.contextmanager
def temporary() -> Iterator[str]:
    """Yield a new folder, in which this process makes all its temporary files meanwhile.

    The kernel frees the folder's lock when the process dies, and the next run then deletes it.
    """
    clear_abandoned()
    usual = tempfile.tempdir
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(os.path.join(folder, _LOCK)),
    ):
        os.mkdir(os.path.join(folder, _LOCKED))
        tempfile.tempdir = folder
        try:
            yield folder
        finally:
            tempfile.tempdir = usual


def clear_abandoned() -> None:
    """Delete the folders of this user's runs that were killed."""
    root = tempfile.gettempdir()
    for folder in (os.path.join(root, name) for name in names_in(root) if name.startswith(_PREFIX)):
        with contextlib.suppress(OSError):  # This includes a lock that is held.
            is_ours = not hasattr(os, "geteuid") or os.lstat(folder).st_uid == os.geteuid()
            if is_ours and not os.path.islink(folder) and _LOCKED in names_in(folder):
                with filelock.FileLock(os.path.join(folder, _LOCK), timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
