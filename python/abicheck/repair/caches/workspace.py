"""The folder in which a repair builds, away from the files that it will replace."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator

from abicheck.binary.walk import is_binary_name
from abicheck.system import folders
from abicheck.system.paths import ancestors, names_in


@contextlib.contextmanager
def work_folder(folder: str) -> Iterator[str]:
    """Yield an empty folder, and remove it afterwards. Call this with `our_lock` held."""
    usual = folders.cache("work", folders.key(os.path.realpath(folder)))
    parent = folders.make(usual, folder, "work")
    for name in names_in(parent):  # a killed repair's; its compiler may be writing there yet
        shutil.rmtree(os.path.join(parent, name), ignore_errors=True)
    work = tempfile.mkdtemp(dir=parent)
    try:
        yield work
    finally:
        shutil.rmtree(parent, ignore_errors=True)


def stand_in_for(folder: str, work: str, products: Collection[str]) -> str:
    """Make a folder in `work` from which `$ORIGIN/../lib` leads where it does from `folder`.

    Each level, down from the root, has links to the real one's folders and libraries. There are
    none to `products` or to other files, so a compiler cannot overwrite those through a link.
    """
    real = os.path.realpath(folder)
    levels = [*reversed(ancestors(real)), real]
    copy = work
    for level, below in zip(levels, [*levels[1:], None], strict=True):
        copy = os.path.join(copy, os.path.basename(level) or "root")
        os.mkdir(copy)
        left_out = {os.path.basename(below)} if below else products
        for name in names_in(level):
            path = os.path.join(level, name)
            is_library = is_binary_name(name) or name.endswith(".a")
            if name not in left_out and (is_library or os.path.isdir(path)):
                os.symlink(path, os.path.join(copy, name))
    return copy
