"""What a user would import to use a distribution, told from its list of files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from abicheck.binary.model import BadBinary, Binary
from abicheck.knowledge.packages import habits_of
from abicheck.knowledge.unsafe_imports import NOT_FOR_USERS, PROGRAMS, RUNS_A_PROGRAM
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Python
from abicheck.packages import modules
from abicheck.packages.distribution import Distribution, canonical
from abicheck.system.paths import is_within

MOST_SUBMODULES = 200
_MOST_IN_A_NAMESPACE = 20
_INIT = "__init__.py"


class ImportNames(NamedTuple):
    top_level: tuple[str, ...]  # empty where a distribution holds only libraries
    # The extension modules nearest the top, for a package whose import loads none of them.
    extensions: tuple[str, ...] = ()
    unsafe: str | None = None  # What an import would do, where that rules one out.


def import_names(
    distribution: Distribution, binaries: Sequence[str], python: Python, files: FileSystem
) -> ImportNames:
    """Return the modules whose import shows whether a distribution works."""
    if deed := habits_of(distribution.name).acts_on_import:
        return ImportNames((), unsafe=deed)
    sources = set(distribution.sources())

    def top_level_of(path: str) -> str | None:
        """Return the outermost package around a file, passing over namespace packages."""
        home, parts = _place_of(path, python)
        for depth in range(1, len(parts)):
            marker = os.path.join(home, *parts[:depth], _INIT)
            if marker in sources or files.is_file(marker):  # it may be gone, or another's
                return _dotted(parts[:depth])
        return _dotted(parts) if path in sources or path in extensions else None

    extensions = [path for path in binaries if _is_extension(path, files)]
    holders = _for_users(map(top_level_of, binaries))
    others = _for_users(map(top_level_of, sources))
    if distribution.editable_project or not (sources or distribution.binaries):
        # No record lists its modules.
        others = _for_users(_unrecorded_modules(distribution, python, files))
    public = [name for name in holders if not is_private(name)]
    namesakes = [name for name in (*holders, *others) if canonical(name) == distribution.name]
    visible = [name for name in others if not is_private(name)]
    nearest_the_top = _shallowest(visible)[:_MOST_IN_A_NAMESPACE]
    top_level = dict.fromkeys([*namesakes, *public] or nearest_the_top or holders)
    if wrapper := habits_of(distribution.name).wraps:
        top_level[wrapper.module] = None
    homes = _homes(distribution, python)
    safe = tuple(name for name in top_level if not _is_a_program(name, homes, files))
    if top_level and not safe:
        return ImportNames((), unsafe="runs a program")

    places = (_place_of(path, python)[1] for path in extensions)
    inside = _for_users(_dotted(parts) for parts in places if NOT_FOR_USERS.isdisjoint(parts))
    return ImportNames(safe, tuple(sorted(_shallowest(inside), key=is_private)))


def public_submodules(
    distribution: Distribution, packages: Sequence[str], python: Python, files: FileSystem
) -> list[str]:
    """Return the modules directly in these packages, and those below that a subpackage names.

    Importing a package often leaves most of it unread, as with `statsmodels.api`.
    """
    homes = _homes(distribution, python)

    def inside(package: str) -> Iterator[str]:
        folder = next(filter(files.is_folder, _places(package, homes)), None)
        for entry in files.names_in(folder) if folder else ():
            name = entry.removesuffix(".py")
            is_public = name.isidentifier() and not name.startswith(("_", "test"))
            is_module = entry != name or files.is_file(os.path.join(folder or "", entry, _INIT))
            if is_public and is_module and name not in NOT_FOR_USERS and name not in PROGRAMS:
                yield f"{package}.{name}"

    def named_by(package: str) -> Iterator[str]:
        texts = (files.text(os.path.join(place, _INIT)) for place in _places(package, homes))
        words = set(re.findall(r"\w+", next(filter(None, texts), "")))
        return (module for module in inside(package) if module.rpartition(".")[2] in words)

    first = [module for package in packages for module in inside(package)]
    everything = (*first, *(module for package in first for module in named_by(package)))
    return [name for name in everything if not _is_a_program(name, homes, files)][:MOST_SUBMODULES]


def _homes(distribution: Distribution, python: Python) -> list[str]:
    """Return the folders in which `import` may find a distribution's top-level modules."""
    hooked = distribution.editable_roots() if distribution.editable_project else ()
    return [*python.path, *map(os.path.dirname, hooked)]


def _places(module: str, homes: Sequence[str]) -> Iterator[str]:
    return (os.path.join(home, *module.split(".")) for home in homes)


def _is_a_program(module: str, homes: Sequence[str], files: FileSystem) -> bool:
    """Return whether a module is a single file that does its work when it is imported."""
    texts = (files.text(place + ".py") for place in _places(module, homes))
    return re.search(RUNS_A_PROGRAM, next(filter(None, texts), "")) is not None


def _unrecorded_modules(
    distribution: Distribution, python: Python, files: FileSystem
) -> Iterator[str]:
    """Yield the top-level modules of an editable install or an egg-info, as far as they exist.

    A project's loose files are often its scripts, so only those that it declares count.
    """
    project, homes = distribution.editable_project, _homes(distribution, python)
    inside = [home for home in homes if project and is_within(home, project)]
    present = (name for home in inside for name in files.names_in(home) if name.isidentifier())
    for name in dict.fromkeys([*distribution.top_level(), *present]):
        places = list(_places(name, homes))
        is_package = any(files.is_file(os.path.join(place, _INIT)) for place in places)
        is_module = any(files.is_file(place + ".py") for place in places)
        if canonical(name) == distribution.name:
            yield from [name] if is_module or any(map(files.is_folder, places)) else ()
        elif name not in PROGRAMS and (is_package or is_module):
            yield name


def _shallowest(names: Sequence[str]) -> list[str]:
    depth = min((name.count(".") for name in names), default=0)
    return [name for name in names if name.count(".") == depth]


def module_of(path: str, python: Python) -> str | None:
    """Return the dotted name that `import` would know a file by, if it has one."""
    return _dotted(_place_of(path, python)[1])


def is_private(module: str) -> bool:
    return any(part.startswith("_") for part in module.split("."))


def _place_of(path: str, python: Python) -> tuple[str, list[str]]:
    """Return the entry of sys.path that holds a file, and the names that lead from it there."""
    home = modules.home_of(path, python)
    if not home:
        return "", []
    *folders, name = path[len(home) :].lstrip(os.sep).split(os.sep)
    stem = modules.stem_of(name)
    return home, folders if stem == "__init__" and not name.endswith(".py") else [*folders, stem]


def _dotted(parts: Sequence[str]) -> str | None:
    return ".".join(parts) if parts and all(map(str.isidentifier, parts)) else None


def _for_users(names: Iterable[str | None]) -> list[str]:
    wanted = {name for name in names if name and NOT_FOR_USERS.isdisjoint(name.split("."))}
    # mypyc's shared runtime is not meant to be imported before the modules that use it.
    return sorted(n for n in wanted if not n.endswith(("__mypyc", "__main__")))


def _is_extension(path: str, files: FileSystem) -> bool:
    if modules.is_extension_module(path, None):
        return True
    binary = files.read(path)
    try:
        return isinstance(binary, Binary) and modules.is_extension_module(path, binary)
    except BadBinary:
        return False
