"""The files of a Linux machine whose root is a folder here, such as an unpacked image."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from abicheck.binary.fatbin import GpuCode
from abicheck.binary.model import BadBinary, Binary
from abicheck.binary.walk import BUILD_FILE, SKIPPED_FOLDERS, Found, is_binary_name
from abicheck.machine import links
from abicheck.machine.disk import Disk
from abicheck.machine.files import FileSystem, Status, unreachable
from abicheck.system.files import TEXT_LIMIT
from abicheck.system.folders import is_own
from abicheck.system.paths import is_within


class RootFiles(FileSystem):
    """Resolves every link inside the root, and hands the host only paths that hold none.

    The folder must not change while it is read. Nothing is read ahead, because `_core`'s walk
    lets the kernel follow links.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._root, self._disk = os.path.realpath(folder).rstrip("/"), Disk()
        self._followed: dict[str, tuple[str, int | None]] = {}
        self._binaries: dict[Binary, Binary] = {}

    def on_host(self, path: str, *, follow: bool = True) -> str:
        folder, name = os.path.split(path)
        if not follow and name not in ("", os.curdir, os.pardir):
            return os.path.join(self.on_host(folder or "/"), name)
        real, error = self._follow(path)
        if error:
            raise OSError(error, os.strerror(error), path)
        return self._root + real

    def read(self, path: str) -> Binary | BadBinary:
        try:
            found = self._disk.read(self.on_host(path))
        except OSError as error:
            return unreachable(error)
        if isinstance(found, Binary) and found not in self._binaries:
            self._binaries[found] = replace(found, path=path, copy=found.path)
        return self._binaries[found] if isinstance(found, Binary) else found

    def gpu_code(self, path: str) -> GpuCode:
        return self._disk.gpu_code(self.on_host(path)) if self.is_file(path) else GpuCode()

    def strings_in(self, path: str, needles: Sequence[bytes]) -> set[bytes]:
        return self._disk.strings_in(self.on_host(path), needles) if self.is_file(path) else set()

    def text(self, path: str, limit: int = TEXT_LIMIT) -> str:
        return self._disk.text(self.on_host(path), limit) if self.is_file(path) else ""

    def names_in(self, folder: str) -> list[str]:
        return self._disk.names_in(self.on_host(folder)) if self.is_folder(folder) else []

    def real_path(self, path: str) -> str:
        return self._follow(path)[0]

    def status(self, path: str) -> Status | None:
        real, error = self._follow(path)
        if not error:
            return self._disk.status(self._root + real)
        return Status("other", path) if self._is_link(path) else None

    def walk(self, roots: Iterable[str]) -> Found:
        found, seen = Found([], [], [], [], [], []), set[str]()
        pending = list(dict.fromkeys(roots))
        while pending:
            linked = []  # These come last, so that real names are preferred.
            for folder, names in (step for root in pending for step in self._tree(root, seen)):
                found.folders.append(folder)
                found.build_folders += [folder] if BUILD_FILE in names else []
                found.with_own_folder += [folder] if any(map(is_own, names)) else []
                for name in names:
                    path = os.path.join(folder, name)
                    if not self.is_folder(path):
                        found.binaries += [path] if is_binary_name(name) else []
                    # A link upwards would lead out of what was asked for.
                    elif self._is_link(path) and not is_within(
                        self.real_path(folder), self.real_path(path)
                    ):
                        linked.append(path)
            pending = sorted(linked)
        found.unreadable += [
            (f, os.strerror(errno.EACCES)) for f in found.folders if self._is_shut(f)
        ]
        for paths in vars(found).values():
            paths.sort()
        return found

    def sources_under(self, folder: str) -> list[str]:
        tree = self._tree(folder, set()) if self.is_folder(folder) else ()
        return [os.path.join(at, n) for at, names in tree for n in names if n.endswith(".py")]

    def _tree(self, folder: str, seen: set[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield a folder and those below it with their names, following no link."""
        pending = [folder]
        while pending:
            if (real := self.real_path(folder := pending.pop())) not in seen:
                seen.add(real)
                yield folder, (names := self.names_in(folder))
                wanted = (
                    name for name in names if name not in SKIPPED_FOLDERS and not is_own(name)
                )
                paths = (os.path.join(folder, name) for name in wanted)
                pending += (
                    path for path in paths if self.is_folder(path) and not self._is_link(path)
                )

    def _is_shut(self, folder: str) -> bool:
        return self.is_folder(folder) and not os.access(self.on_host(folder), os.R_OK | os.X_OK)

    def _is_link(self, path: str) -> bool:
        try:
            return os.path.islink(self.on_host(path, follow=False))
        except OSError:
            return False

    def _follow(self, path: str) -> tuple[str, int | None]:
        if path not in self._followed:
            is_a_path = path and "\0" not in path
            found = links.follow("/" + path, self._target_of) if is_a_path else (path, errno.ENOENT)
            self._followed[path] = found
        return self._followed[path]

    def _target_of(self, path: str) -> str | None:
        is_link = stat.S_ISLNK(os.lstat(self._root + path).st_mode)
        return os.readlink(self._root + path) if is_link else None
