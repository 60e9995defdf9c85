"""A binary under test, and what its own contents say that it was built for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck.binary.model import Binary
from abicheck.diagnose.caches import BuildFacts, CacheEntry
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.torch import torch_release
from abicheck.findings import BuiltFor, Owner, needs
from abicheck.knowledge.cuda_libraries import cuda_major_of
from abicheck.knowledge.symbols import is_torch_library
from abicheck.loader.process import Resolution
from abicheck.packages import modules
from abicheck.packages.distribution import Distribution
from abicheck.packages.installed import Package
from abicheck.system.text import minor_release

if TYPE_CHECKING:
    from abicheck.loader.in_context import LoadResult


# Surest first: a library of either ABI can mention the other's names in passing.
_STRING_ABI_MARKS = (
    (b"torchCheckFailEPKcS2_jRKNSt7__cxx11", True),
    (b"torchCheckFailEPKcS2_jRKSs", False),
    (b"\0_ZNSs", False),
    (b"__cxx11", True),
)


class Target(NamedTuple):
    """A binary, with either the cache entry or the package that it is in."""

    path: str
    named: bool = False  # on the command line
    entry: CacheEntry | None = None
    package: Package | None = None

    @property
    def distribution(self) -> Distribution | None:
        return self.package.distribution if self.package else None

    @property
    def subject(self) -> needs.Package | None:
        """Its package, as a need names it."""
        return self.distribution.subject if self.distribution else None

    @property
    def owner(self) -> Owner | None:
        if self.entry:
            return Owner("cache-entry", self.entry.name)
        return self.distribution.as_owner if self.distribution else None

    def load_in(self, scene: Scene) -> LoadResult:
        """Open it as its package or its cache's owner does."""
        if self.entry and self.entry.supplier:
            return scene.loading.after_global(self.path, self.entry.supplier)
        return scene.loading.best(self.path, self.package)

    @property
    def build(self) -> BuildFacts:
        return self.entry.facts if self.entry else BuildFacts()


def built_for(target: Target, alone: Resolution, scene: Scene) -> BuiltFor:
    """Return what a binary was built for. `alone` holds the libraries that it loads."""
    binary, beside = alone.binary, [loaded.binary for loaded in alone.closure]
    found = apart_from_torch(target.path, binary)
    return found._replace(
        python=found.python or target.build.python,
        torch=_torch(target, binary, beside) if binary else None,
        gpu=scene.gpu_code(target.path).names if binary else (),
    )


def apart_from_torch(path: str, binary: Binary | None) -> BuiltFor:
    """Return what can be told of a binary without looking its imports up."""
    cuda = next(filter(None, map(cuda_major_of, binary.needed if binary else ())), None)
    return BuiltFor(
        python=modules.python_in_name(path),
        cxx11abi=_string_abi(binary) if binary and modules.links_torch(binary) else None,
        cuda=str(cuda) if cuda else None,
    )


def _torch(target: Target, binary: Binary, beside: Sequence[Binary]) -> tuple[str, ...] | None:
    owner = target.distribution
    if not modules.links_torch(binary):
        return None
    if owner and owner.name == "torch":  # their thousands of imports would only say the same
        return (minor_release(owner.version),)
    # A thin module works only with a torch that the libraries beneath it work with.
    own = dict.fromkeys(
        [binary, *(b for b in beside if modules.links_torch(b) and not is_torch_library(b.path))]
    )
    names = [name for user in own for name in torch_release.torch_imports(user, beside)]
    return torch_release.by_contents(binary, names)


def _string_abi(binary: Binary) -> bool | None:
    return next((is_cxx11 for mark, is_cxx11 in _STRING_ABI_MARKS if binary.mentions(mark)), None)
