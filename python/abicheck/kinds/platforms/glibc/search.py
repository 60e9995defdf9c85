"""Where glibc looks for a library, in order (see `_dl_map_object` in its elf/dl-load.c)."""

import os
from collections.abc import Iterator

from abicheck.loader.process import Loaded
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime
from abicheck.system.memo import memo_on_first
from abicheck.system.paths import is_within

LIBRARY_PATH = "LD_LIBRARY_PATH"


class SearchOrder:
    def __init__(self, runtime: Runtime, files: FileSystem, program: Loaded) -> None:
        self._search = runtime.search
        self._files = files
        self._program = program
        value = runtime.environment.get(LIBRARY_PATH, "")
        self._library_path = tuple(value.replace(";", ":").split(":")) if value else ()
        self._top_folders = {_top(sub) for sub in self._search.subfolders if sub}
        self._successes: dict[object, tuple[str, str | None]] = {}  # A route of None is its own.
        self._lists: dict[tuple[tuple[str, ...], str], list[str]] = {}

    def known_end(self, name: str, user: Loaded) -> list[tuple[str, str]]:
        """Return the one candidate at which a like search has ended, if there was such a search."""
        path, route = self._successes.get(_search_key(name, user), (None, None))
        return [] if path is None else [(path, route or _own_route(user))]

    def note_success(self, name: str, user: Loaded, path: str, route: str) -> None:
        """Remember where a search ended, if it would end there whoever had brought `user` in.

        A library lies beneath up to hundreds of modules. All that it inherits from them is their
        RPATH, which comes after its own, and which it ignores if it has a RUNPATH.
        """
        is_own = route == _own_route(user)
        if user.binary.runpath is None and not (
            is_own and path.removesuffix(name) in self._prefixes(user.binary.rpath, user)
        ):
            return
        self._successes[_search_key(name, user)] = (path, None if is_own else route)

    def candidates(self, name: str, user: Loaded) -> Iterator[tuple[str, str]]:
        """Yield each path that is tried for `user`'s need of `name`, with its rule."""
        if "/" in name:
            yield (
                os.path.join(
                    self._files.real_path(os.curdir), self._search.expand(name, user.path)
                ),
                "its path",
            )
            return
        for owner, entries, route in self._search_paths(user):
            for prefix in self._prefixes(entries, owner):
                yield prefix + name, route
        defaults = self._search.default_folders
        use_defaults = "nodeflib" not in user.binary.flags
        for path in self._search.cache.get(name, ()):
            if use_defaults or not any(is_within(path, folder) for folder in defaults):
                yield path, "ld.so.cache"
        for prefix in self._prefixes(defaults, user) if use_defaults else ():
            yield prefix + name, "the default folders"

    def _search_paths(self, user: Loaded) -> Iterator[tuple[Loaded, tuple[str, ...], str]]:
        """Yield the lists of folders that come before ld.so.cache, each with its owner."""
        if user.binary.runpath is None:
            owner: Loaded | None = user
            while owner and owner is not self._program:
                if owner.binary.rpath:
                    yield owner, owner.binary.rpath, _route("RPATH", owner)
                owner = owner.parent
            if self._program.binary.rpath:
                yield self._program, self._program.binary.rpath, _route("RPATH", self._program)
        if self._library_path:
            yield self._program, self._library_path, LIBRARY_PATH
        if user.binary.runpath:
            yield user, user.binary.runpath, _route("RUNPATH", user)

    def _prefixes(self, entries: tuple[str, ...], owner: Loaded) -> list[str]:
        """Return the folders of a search path. The files of one folder mostly share theirs."""
        key = (entries, owner.path[: owner.path.rfind("/") + 1])
        prefixes = self._lists.get(key)
        if prefixes is None:
            folders = (self._search.expand(entry, owner.path) for entry in entries)
            prefixes = self._lists[key] = [p for f in folders for p in self._with_subfolders(f)]
        return prefixes

    @memo_on_first
    def _with_subfolders(self, folder: str) -> list[str]:
        """Return the folder behind those of its subfolders that exist, each with a final slash."""
        here = "" if os.path.isabs(folder) else self._files.real_path(os.curdir)
        prefix, is_folder = os.path.join(here, folder, ""), self._files.is_folder
        # The twenty or so subfolders lie within four, which seldom exist.
        tops = [t for t in self._top_folders if is_folder(prefix + t)] if is_folder(prefix) else []
        inner = (prefix + s for s in self._search.subfolders if tops and _top(s) in tops)
        return [*(f"{path}/" for path in inner if is_folder(path)), prefix]


def _search_key(name: str, user: Loaded) -> object:
    """Return what decides a search's result. The libraries of one folder mostly share it."""
    binary = user.binary
    return name, user.path.rpartition("/")[0], binary.rpath, binary.runpath, binary.flags


def _own_route(user: Loaded) -> str:
    return _route("RPATH" if user.binary.runpath is None else "RUNPATH", user)


def _route(tag: str, owner: Loaded) -> str:
    return f"the {tag} of {owner.path.rpartition('/')[2]}"


def _top(subfolder: str) -> str:
    return subfolder.partition("/")[0]
