"""A model of `LoadLibraryExW` as Python 3.8 and later call it, for imports and for ctypes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from abicheck.binary.model import BadBinary, Binary, Import
from abicheck.binary.pe_symbols import PeSymbols
from abicheck.kinds.platforms.windows import rules, search
from abicheck.kinds.platforms.windows.search import Folder
from abicheck.knowledge import windows
from abicheck.loader.process import (
    Attempt,
    Links,
    Loaded,
    MissingLibrary,
    MissingSymbol,
    Problem,
    Process,
    Rejected,
    Resolution,
    sorted_out,
)
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime
from abicheck.system.paths import is_within

_MOST_FORWARDS = 32  # a longer chain is taken for a circle

# None: a DLL that is taken as present, with every export.
Found = Loaded | MissingLibrary | Rejected | None


class WindowsProcess(Process):
    def __init__(self, runtime: Runtime, files: FileSystem) -> None:
        super().__init__(runtime, files)
        self.added = search.added_at_start(runtime, files)
        self._application = search.application_folder(runtime)
        self._system = search.system_folder(runtime, files)
        for name in rules.interpreter_dlls(runtime):
            self.preload(name)
            self._by_name.setdefault(name, None)  # the interpreter runs, so it has them

    def resolve(self, path: str, after: Sequence[str] = ()) -> Resolution:
        trial = self.fork(after)
        opened = trial.open(path)
        deferred = trial._delay_load_problems(opened.closure[0]) if opened.closure else ()
        return replace(opened, deferred=tuple(deferred))

    def preload(self, name: str) -> None:
        """Load a DLL as `ctypes.CDLL(name)` does, and ignore any failure."""
        order = [*self._application, *self.added, *self._system]
        found = self._search(name, None, order)
        if isinstance(found, Loaded):
            self._walk([found], partial(self._link, order))
        elif found is None:
            self._by_name.setdefault(name.lower(), None)

    def open(self, path: str, *, old_search: bool = False) -> Resolution:
        root = self._admit(path, "its path", None)
        if isinstance(root, Rejected):
            return Resolution(path, problems=(root,))
        # The folder of the file that was opened serves its dependencies' dependencies too.
        own = Folder(os.path.dirname(path), f"the folder of {os.path.basename(path)}")
        order = [own, *self._application, *self.added, *self._system]
        if old_search:
            order = self._old_order(self.added)
        return self._resolution(path, self._walk([root], partial(self._link, order)))

    def _old_order(self, first_on_path: Sequence[Folder] = ()) -> list[Folder]:
        """Return where plain `LoadLibrary` looks, less the current folder, which is not known."""
        above = [Folder(os.path.dirname(f.path), "the Windows folder") for f in self._system]
        on_path = search.on_path(self.runtime)
        return [*self._application, *self._system, *above, *first_on_path, *on_path]

    def _link(self, order: Sequence[Folder], user: Loaded) -> Links:
        found = {name.lower(): self._find(name, user, order) for name in user.binary.needed}
        faults: list[Problem] = []
        try:
            for symbol in user.binary.symbols.imports():
                faults += self._bind(symbol, user, found, order)
            faults += self._old_cxx_library(user, found.get(windows.CXX_LIBRARY))
        except BadBinary as bad:
            faults.append(Rejected(user.parent, user.path, bad.defect, bad.detail))
        return sorted_out([*(item for item in found.values() if item is not None), *faults])

    def _bind(
        self, symbol: Import, user: Loaded, found: dict[str, Found], order: Sequence[Folder]
    ) -> Iterator[MissingSymbol]:
        """Follow forwarders to the end. The DLLs that they bring in join `found`."""
        asker = user
        for _ in range(_MOST_FORWARDS):
            name = symbol.library or ""
            if name.lower() not in found:
                found[name.lower()] = self._find(name, asker, order)
            provider = found[name.lower()]
            if not isinstance(provider, Loaded):
                return
            table = provider.binary.symbols
            try:
                if not table.defines(symbol.name):
                    break
            except BadBinary as bad:
                found[name.lower()] = Rejected(asker, provider.path, bad.defect, bad.detail)
                return
            onward = table.forwarded(symbol.name) if isinstance(table, PeSymbols) else None
            if onward is None:
                return
            symbol, asker = onward, provider
        yield MissingSymbol(asker, symbol)

    @staticmethod
    def _old_cxx_library(user: Loaded, library: Found) -> Iterator[Rejected]:
        if not isinstance(library, Loaded) or not rules.needs_new_mutexes(user.binary):
            return
        if version := rules.version_without_new_mutexes(library.binary.file):
            linker = ".".join(map(str, user.binary.linker or ()))
            detail = f"was linked by MSVC {linker}, but gets {windows.CXX_LIBRARY} {version}"
            yield Rejected(user.parent, user.path, "old-vc-runtime", detail)

    def _delay_load_problems(self, user: Loaded) -> Iterator[Problem]:
        table, order = user.binary.symbols, self._old_order()
        if not user.binary.delay_loaded or not isinstance(table, PeSymbols):
            return
        found = {name.lower(): self._find(name, user, order) for name in user.binary.delay_loaded}
        try:
            for symbol in table.delay_imports():
                yield from self._bind(symbol, user, found, order)
        except BadBinary as bad:
            yield Rejected(None, user.path, bad.defect, bad.detail)
        yield from (x for x in found.values() if isinstance(x, MissingLibrary | Rejected))

    def _find(self, name: str, user: Loaded, order: Sequence[Folder]) -> Found:
        found = self._search(name, user, order)
        if not isinstance(found, list):
            return found
        torch = self.runtime.torch
        is_torchs = torch is not None and is_within(user.path, torch.root)
        if not self.runtime.python.is_located and is_torchs and windows.requirement_for(name):
            return None  # pip would have installed it with torch
        return MissingLibrary(user, name, tuple(found))

    def _search(
        self, name: str, user: Loaded | None, order: Sequence[Folder]
    ) -> Loaded | Rejected | list[Attempt] | None:
        name = name if "." in name else f"{name}.dll"
        if rules.is_always_there(name):
            return None
        if name.lower() in self._by_name:
            return self._by_name[name.lower()]
        tried, passed_over = [], None
        for folder, route in dict.fromkeys(order):
            path = search.find(self._files, folder, name)
            if path and route == search.SYSTEM and name.lower() in windows.SYSTEM_DLLS:
                return None
            found = self._admit(path, route, user) if path else None
            if found is None or (isinstance(found, Rejected) and found.reason == "absent"):
                tried.append(Attempt(os.path.join(folder, name), route))
            elif isinstance(found, Rejected) and self._is_passed_over(found):
                passed_over = passed_over or found
            else:
                return found  # a damaged file ends the search, though a good copy may follow
        if not self.runtime.python.is_located and rules.is_on_a_usual_machine(name):
            return None
        return passed_over or tried

    def _is_passed_over(self, candidate: Rejected) -> bool:
        """Tell a DLL of the other word size, which Windows skips, from one that stops it."""
        binary = self._files.read(candidate.path)
        is_x86 = isinstance(binary, Binary) and binary.machine in ("i686", "x86_64")
        return candidate.reason == "other-machine" and is_x86

    def _admit(self, path: str, route: str, user: Loaded | None) -> Loaded | Rejected:
        binary = self._files.read(path)
        if isinstance(binary, BadBinary):
            return Rejected(user, path, binary.defect, binary.detail)
        if binary.format != "pe":
            return Rejected(user, path, "other-system", "is a Linux binary (ELF), not a DLL")
        machine = self.runtime.platform.machine
        if binary.machine != machine:
            detail = f"is built for {binary.machine}, not {machine}"
            return Rejected(user, path, "other-machine", detail)
        loaded = self._loaded.setdefault(binary, Loaded(binary, path, route, user))
        self._by_name.setdefault(os.path.basename(path).lower(), loaded)
        return loaded
