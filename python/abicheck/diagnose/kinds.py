"""The shape of the table of kinds. `kinds/table.py` fills it, and entry points pass it down."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# Imports a kind and returns its one instance. The module of each interface gives that its type,
# because the interfaces speak of the scene, which holds this table.
Load = Callable[[], Any]


class Kinds(NamedTuple):
    platforms: Mapping[tuple[str, str], Load]  # A `Platform` for each `Host.key`.
    platform_diagnoses: Mapping[tuple[str, str], Load]  # A `PlatformDiagnosis` for each of those.
    caches: Mapping[str, Load]  # A `CacheKind` for each name.
    cache_repairs: Mapping[str, Load]  # A `CacheRepair` for each of those.
    packages: Mapping[str, Load]  # A `PackageKind` for each package with rules of its own.
