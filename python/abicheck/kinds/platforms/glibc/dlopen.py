"""A model of glibc's `dlopen` with RTLD_NOW."""

import os
from collections.abc import Iterator, Sequence

from abicheck.binary.lookup import Definers, unresolved
from abicheck.binary.model import BadBinary, BadPe, Binary
from abicheck.kinds.platforms.glibc import rules
from abicheck.kinds.platforms.glibc.search import SearchOrder
from abicheck.loader.process import (
    Attempt,
    Links,
    Loaded,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
    Problem,
    Process,
    Rejected,
    Resolution,
    sorted_out,
)
from abicheck.machine.files import LINK_LOOP, FileSystem
from abicheck.machine.runtime import Runtime
from abicheck.system.errors import AbicheckError


class GlibcProcess(Process):
    def __init__(self, runtime: Runtime, files: FileSystem) -> None:
        super().__init__(runtime, files)
        image = files.read(runtime.python.image)
        if isinstance(image, BadBinary):
            raise AbicheckError(f"{runtime.python.image} {image.detail}")
        self._program = Loaded(image, runtime.python.image, "the interpreter")
        self._search = SearchOrder(runtime, files, self._program)
        self._global: Sequence[Binary] = ()
        self._rules = rules.Rules(runtime, image)
        self._static_tls = 0
        self._definers: Definers = {}  # All the forks of this process share it.
        self._start()

    def open(self, path: str, *, globally: bool = False, lazily: bool = False) -> Resolution:
        root = self._admit(path, "its path", None)
        if isinstance(root, Rejected):
            return Resolution(path, problems=(root,))
        known = set(self._needs)
        closure = self._walk([root], self._find_needed)
        scope = list(dict.fromkeys([*self._global, *[loaded.binary for loaded in closure]]))
        new = [loaded for loaded in closure if loaded not in known]
        for loaded in new:
            self._check(loaded)
        if new and not lazily:
            self._bind(new, scope)
        if globally:
            self._global = scope
        return self._resolution(path, closure)

    def _start(self) -> None:
        """Load the interpreter and what is preloaded. It runs, so none of that is checked."""
        program = self._register(self._program)
        if loader := program.binary.interpreter:
            # The kernel maps it, so it answers to its soname before any search is made.
            name = os.path.basename(loader)
            mapped = (path for path in self.runtime.loaded if os.path.basename(path) == name)
            self._admit(next(mapped, loader), "the program's interpreter", program)
        preload = self.runtime.environment.get("LD_PRELOAD", "").replace(":", " ").split()
        roots = [program]
        for name in (*preload, *self.runtime.search.preload):
            found = self._by_name.get(name) or self._find(name, program, route="LD_PRELOAD")
            if isinstance(found, Loaded):
                roots.append(found)
        closure = self._walk(roots, self._find_needed)
        self._faults = {loaded: [] for loaded in closure}
        self._global = [loaded.binary for loaded in closure]

    def _find_needed(self, user: Loaded) -> Links:
        present = list(filter(None, map(self._by_name.get, user.binary.needed)))
        if len(present) == len(user.binary.needed):  # Most libraries bring in nothing new.
            return present, []
        return sorted_out([self._by_name.get(n) or self._find(n, user) for n in user.binary.needed])

    def _find(self, name: str, user: Loaded, route: str | None = None) -> Loaded | Problem:
        tried, abandoned = [], None
        known = self._search.known_end(name, user)
        for path, rule in known or self._search.candidates(name, user):
            if rule == abandoned:
                continue
            found = self._admit(path, route or rule, user)
            if isinstance(found, Loaded):
                if "$" not in name:  # with a token in it, a name means another file elsewhere
                    self._by_name[name] = found
                if not known:
                    self._search.note_success(name, user, path, rule)
                return found
            if found.detail == LINK_LOOP and self._files.is_folder(os.path.dirname(path)):
                abandoned = rule  # glibc gives up on this list of folders, and tries the next
                tried.append(Attempt(path, rule, found.detail))
                continue
            if not self._is_passed_over(found):
                return found  # it ends the search, though a good copy may follow
            tried.append(Attempt(path, rule, None if found.reason == "absent" else found.detail))
        return MissingLibrary(user, name, tuple(tried))

    def _is_passed_over(self, candidate: Rejected) -> bool:
        if candidate.reason in ("absent", "unreadable"):
            return True
        return rules.for_another_machine(
            self._files.header(candidate.path), self._files.header(self._program.path)
        )

    def _admit(self, path: str, route: str, user: Loaded | None) -> Loaded | Rejected:
        binary = self._files.read(path)
        if isinstance(binary, BadBinary) and not isinstance(binary, BadPe):
            return Rejected(user, path, binary.defect, binary.detail)
        if isinstance(binary, BadBinary) or binary.format == "pe":
            return Rejected(user, path, "pe", "is a Windows binary (PE)")
        if binary in self._loaded:
            return self._loaded[binary]
        machine = self._program.binary.machine
        if binary.machine != machine:
            detail = f"is built for {binary.machine}, not {machine}"
            return Rejected(user, path, "other-machine", detail)
        return self._register(Loaded(binary, path, route, user))

    def _register(self, loaded: Loaded) -> Loaded:
        self._loaded[loaded.binary] = loaded
        if loaded.binary.soname:
            self._by_name.setdefault(loaded.binary.soname, loaded)
        return loaded

    def _check(self, loaded: Loaded) -> None:
        """Apply every rule but that of the symbols to a library that is new to the process."""
        refusals, static_tls, versions = self._rules.judge(loaded.binary)
        room = self._rules.static_tls_room - self._static_tls
        if static_tls > room:
            detail = f"needs {static_tls} bytes of static thread-local storage"
            refusals = (*refusals, ("static-tls", f"{detail}; at most {room} are left"))
        else:
            self._static_tls += static_tls
        for reason, detail in refusals:
            self._faults[loaded].append(Rejected(loaded.parent, loaded.path, reason, detail))
        for library, wanted in versions.items():
            provider = self._by_name.get(library)
            if provider and not wanted <= provider.binary.versions:
                self._faults[loaded] += self._version_problems(loaded)
                break

    def _version_problems(self, loaded: Loaded) -> Iterator[MissingVersion]:
        for library, version in loaded.binary.version_needs:
            provider = self._by_name.get(library)
            # A library that defines no versions at all passes.
            if provider and provider.binary.versions and version not in provider.binary.versions:
                yield MissingVersion(loaded, library, version, provider)

    def _bind(self, new: Sequence[Loaded], scope: Sequence[Binary]) -> None:
        users = [loaded.binary for loaded in new]
        for binary, left in unresolved(users, scope, self._definers).items():
            user = self._loaded[binary]
            if isinstance(left, BadBinary):
                self._faults[user].append(
                    Rejected(user.parent, user.path, left.defect, left.detail)
                )
            else:
                self._faults[user] += [MissingSymbol(user, symbol) for symbol in left]
