"""Whether the condition after a requirement's semicolon holds on a machine."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache

from abicheck.system.text import has_overlong_number

Markers = Mapping[str, str]  # As `Runtime.markers` gives them.

# `packaging` would take whatever is not given from abicheck's own Python and machine.
_UNKNOWN = {
    **dict.fromkeys(("implementation_name", "os_name", "sys_platform", "platform_system"), ""),
    **dict.fromkeys(("platform_machine", "platform_python_implementation", "platform_version"), ""),
    **dict.fromkeys(("implementation_version", "platform_release"), "0"),
    **dict.fromkeys(("python_full_version", "python_version"), "0"),
}


def holds(marker: str, markers: Markers, extras: Collection[str] = ()) -> bool:
    """Return whether a marker is true with no extra, or with one of these.

    A marker that cannot be evaluated is false, as an installer passes over its line too.
    """
    try:
        return evaluate(marker, markers, extras)
    except (KeyError, RecursionError, ValueError):
        return False


def evaluate(marker: str, markers: Markers, extras: Collection[str] = ()) -> bool:
    """Like `holds`, but raise the error of a marker that cannot be evaluated."""
    facts = tuple(markers.items())
    return any(_evaluate(marker, facts, extra) for extra in ("", *named_in(marker, extras)))


def named_in(marker: str, extras: Collection[str]) -> list[str]:
    """Return those of these extras that a marker may be about."""
    spelt_alike = marker.lower().replace("_", "-").replace(".", "-")
    return [extra for extra in extras if extra in spelt_alike]


@lru_cache(maxsize=4096)  # Packages share a few markers.
def _evaluate(marker: str, facts: tuple[tuple[str, str], ...], extra: str) -> bool:
    from packaging.markers import Marker  # A scan of a cache has no use for it.

    environment = {**_UNKNOWN, **dict(facts), "extra": extra}
    return not has_overlong_number(marker) and Marker(marker).evaluate(environment)
