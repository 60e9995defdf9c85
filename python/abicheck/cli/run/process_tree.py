"""What /proc shows of a job's processes."""

import os
from collections.abc import Callable, Iterator

from abicheck.system.files import read_text


class ProcessTree:
    """A process and its descendants. Each one's parent is read only once."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._parents: dict[int, int] = {}

    def walk(self, stop_at: Callable[[int], bool]) -> Iterator[int]:
        """Yield the root and its descendants, but nothing below those that `stop_at` accepts."""
        waiting = [self._root]
        children: dict[int, list[int]] | None = None
        while waiting:
            yield (pid := waiting.pop())
            if not stop_at(pid):
                children = self._children() if children is None else children
                waiting += children.pop(pid, ())

    def _children(self) -> dict[int, list[int]]:
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        known = self._parents
        self._parents = {pid: known[pid] if pid in known else parent_of(pid) for pid in pids}
        children: dict[int, list[int]] = {}
        for pid, parent in self._parents.items():
            children.setdefault(parent, []).append(pid)
        return children


def program_of(pid: int) -> str:
    """Return the name of the file that the process runs, or "" if that cannot be read."""
    return os.path.basename(_link(f"/proc/{pid}/exe"))


def environment_of(pid: int | str) -> dict[str, str] | None:
    """Return the variables that the process was started with. A dying process shows none."""
    text = read_text(f"/proc/{pid}/environ")
    if text is None:
        return None
    return dict(item.split("=", 1) for item in text.split("\0") if "=" in item[1:])


def may_hold(pid: int, pipe: str) -> bool:
    """Return False only if the process is seen to have no descriptor that leads to `pipe`."""
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError as error:
        return isinstance(error, PermissionError)
    return any(_link(f"/proc/{pid}/fd/{descriptor}") == pipe for descriptor in descriptors)


def parent_of(pid: int) -> int:
    return int((read_text(f"/proc/{pid}/stat") or "X 0").rpartition(") ")[2].split()[1])


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
