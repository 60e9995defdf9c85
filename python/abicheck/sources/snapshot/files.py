"""The recorded machine's files, with this machine's wherever the snapshot is silent."""

import errno
import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence

from abicheck.binary.fatbin import GpuCode
from abicheck.binary.model import BadBinary, Binary
from abicheck.machine import links
from abicheck.machine.disk import Disk
from abicheck.machine.files import LINK_LOOP, NO_SUCH_FILE, Layer, Status
from abicheck.sources.snapshot.format import Entry
from abicheck.sources.snapshot.read import Recorded, Snapshot
from abicheck.system.files import TEXT_LIMIT
from abicheck.system.folders import TEMPORARY_PREFIX
from abicheck.system.paths import is_within
from abicheck.system.text import listed

_ABSENT, _LOOP = Entry("absent"), Entry("absent", LINK_LOOP)


class SnapshotFiles(Layer):
    def __init__(self, snapshot: Snapshot, own: Sequence[str]) -> None:
        """Take the paths under test, `own`, from this machine whatever was recorded."""
        super().__init__(Disk())
        self.is_complete = False
        self.borrowed: dict[Binary, str] = {}  # other libraries that were read here
        self._snapshot = snapshot
        self._entries = snapshot.manifest.paths
        self._own = {form(path) for path in own for form in (os.path.abspath, os.path.realpath)}
        self._unpacked = os.path.join(tempfile.gettempdir(), TEMPORARY_PREFIX)
        self._found: dict[str, tuple[str, Entry | None]] = {}
        self._names: dict[str, list[str]] = defaultdict(list)
        for path, entry in sorted(self._entries.items()):
            if entry.kind != "absent" and path != "/":
                self._names[os.path.dirname(path)].append(os.path.basename(path))

    def status(self, path: str) -> Status | None:
        real, entry = self._find(path)
        if entry is None:
            return (found := super().status(path)) and found._replace(identity=self.real_path(path))
        kind = "folder" if entry.kind == "listed" else entry.kind
        return None if kind == "absent" else Status(kind, real, entry.modified)

    def is_read_only(self, folder: str) -> bool:  # noqa: ARG002
        return False  # The job's user and mounts are not the ones here.

    def size_of(self, binary: str) -> int | None:
        return found.size if (found := self.status(binary)) and found.kind == "file" else None

    def real_path(self, path: str) -> str:
        real, entry = self._find(path)
        return real if entry else super().real_path(path)

    def names_in(self, folder: str) -> list[str]:
        real, entry = self._find(folder)
        if entry is None or entry.kind == "folder":
            return super().names_in(folder)
        return list(self._names[real]) if entry.kind == "listed" else []

    def text(self, path: str, limit: int = TEXT_LIMIT) -> str:
        _, entry = self._find(path)
        if entry and (entry.text is not None or entry.kind != "file"):
            return entry.text or ""
        return super().text(path, limit)

    def read(self, path: str) -> Binary | BadBinary:
        if recorded := self._recorded(path):
            return recorded.binary
        binary = super().read(path)
        if isinstance(binary, Binary) and not self._is_own(os.path.abspath(path)):
            self.borrowed.setdefault(binary, os.path.abspath(path))
        return binary

    def header(self, path: str) -> bytes:
        recorded = self._recorded(path)
        return recorded.header if recorded else super().header(path)

    def gpu_code(self, path: str) -> GpuCode:
        recorded = self._recorded(path)
        return recorded.gpu_code if recorded else super().gpu_code(path)

    def not_checked(self) -> list[str]:
        file, taken = self._snapshot.path, self._snapshot.manifest.created or "it was taken"
        items = [f"damage to the installations in {file}, and changes to them since {taken}"]
        if self.borrowed:
            names = listed(self.borrowed.values())
            items.append(f"that the machine in the snapshot has {names}, read from this one")
        return items

    def _recorded(self, path: str) -> Recorded | None:
        real, entry = self._find(path)
        if entry and entry.kind == "absent":
            return Recorded(BadBinary("absent", entry.target or NO_SUCH_FILE), b"", GpuCode())
        return self._snapshot.library(entry.library, real) if entry and entry.library else None

    def _is_own(self, path: str) -> bool:
        return path.startswith(self._unpacked) or any(is_within(path, own) for own in self._own)

    def _find(self, path: str) -> tuple[str, Entry | None]:
        """Return the real path on that machine and its entry, or None to ask this machine."""
        if path not in self._found:
            real, entry = self._follow(path) if path else (path, None)
            is_own = self._is_own(os.path.abspath(path)) or self._is_own(real)
            self._found[path] = (real, None if is_own and os.path.lexists(path) else entry)
        return self._found[path]

    def _follow(self, path: str) -> tuple[str, Entry | None]:
        whole = path if os.path.isabs(path) else f"{os.getcwd()}/{path}"
        real, error = links.follow(whole, self._target_of)
        return real, _LOOP if error == errno.ELOOP else _ABSENT if error else self._entry(real)

    def _target_of(self, path: str) -> str | None:
        entry = self._entry(path)
        if entry and entry.kind == "absent":
            raise FileNotFoundError(path)
        return entry.target if entry and entry.kind == "link" else None

    def _entry(self, path: str) -> Entry | None:
        entry, parent = self._entries.get(path), os.path.dirname(path)
        if entry is None and self._entries.get(parent, _ABSENT).kind in ("listed", "file"):
            entry = _ABSENT
        if entry and entry.kind == "absent":
            # What is under test may be newer than the snapshot, and so may its folder.
            leads_to_own = self._is_own(path) or any(is_within(own, path) for own in self._own)
            entry = None if leads_to_own else entry
        if entry is None and os.path.islink(path):
            return Entry("link", os.readlink(path))
        return entry
