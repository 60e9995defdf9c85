"""Whether the condition after a requirement's semicolon holds on a machine.

Every environment has such markers, and importing `packaging` for them would add a tenth to a scan
of torch. So plain comparisons that are joined by `and` and `or` are evaluated here.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from abicheck.system.text import has_overlong_number, numbers

Markers = Mapping[str, str]  # As `Runtime.markers` gives them.

_OPERATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_OF_A_VERSION = r"""(python_(?:full_)?version) ?([=!<>]=|[<>]) ?(["'])(\d{1,4}(?:\.\d{1,4})*)\3"""
_OF_A_WORD = (
    r"(extra|os_name|sys_platform|platform_(?:machine|system|python_implementation)"
    r"""|implementation_name) ?([=!]=) ?(["'])([A-Za-z][\w.-]*)\3"""
)
_IN_BRACKETS = r"\(([^()]*)\)"
_TRUE, _FALSE = "\1", "\0"  # These stand for a part in brackets, once that is evaluated.
_ANY_MACHINE = dict.fromkeys(
    (
        *("extra", "implementation_name", "os_name", "platform_machine", "platform_system"),
        *(
            "platform_python_implementation",
            "python_full_version",
            "python_version",
            "sys_platform",
        ),
    ),
    "",
)


def holds(marker: str, markers: Markers, extras: Collection[str] = ()) -> bool:
    """Return whether a marker is true with no extra, or with one of these.

    A marker that cannot be evaluated is false, as an installer passes over its line too.
    """
    facts = tuple(markers.items())
    return any(
        _evaluate(marker, (*facts, ("extra", extra))) for extra in ("", *named_in(marker, extras))
    )


def named_in(marker: str, extras: Collection[str]) -> list[str]:
    """Return those of these extras that a marker may be about."""
    spelt_alike = marker.lower().replace("_", "-").replace(".", "-")
    return [extra for extra in extras if extra in spelt_alike]


def is_plain(marker: str) -> bool:
    """Return whether it is sure to be well formed, without asking `packaging`."""
    return _plainly(marker, _ANY_MACHINE) is not None


def compare(version: str, operation: str, bound: str) -> bool:
    """Compare two versions by their leading numbers, of which 2.1 and 2.1.0 are the same."""
    ours, theirs = numbers(version), numbers(bound)
    padded = [
        (*each, *[0] * (len(other) - len(each))) for each, other in ((ours, theirs), (theirs, ours))
    ]
    return bool(_OPERATIONS[operation](*padded))


@lru_cache(maxsize=4096)  # Packages share a few markers.
def _evaluate(marker: str, facts: tuple[tuple[str, str], ...]) -> bool:
    if (answer := _plainly(marker, dict(facts))) is not None:
        return answer
    from packaging.markers import Marker

    try:
        return not has_overlong_number(marker) and Marker(marker).evaluate(dict(facts))
    except (KeyError, RecursionError, ValueError):
        return False


def _plainly(marker: str, facts: Markers) -> bool | None:
    """Evaluate a marker, or return None if it is not plain or needs a fact that is not given."""
    while inner := re.search(_IN_BRACKETS, marker):
        if (answer := _plainly(inner[1], facts)) is None:
            return None
        marker = f"{marker[: inner.start()]}{_TRUE if answer else _FALSE}{marker[inner.end() :]}"
    ways = [
        [_test(one.strip(), facts) for one in way.split(" and ")] for way in marker.split(" or ")
    ]
    return None if any(None in way for way in ways) else any(map(all, ways))


def _test(comparison: str, facts: Markers) -> bool | None:
    if comparison in (_TRUE, _FALSE):
        return comparison == _TRUE
    found = re.fullmatch(_OF_A_VERSION, comparison) or re.fullmatch(_OF_A_WORD, comparison)
    if found is None or found[1] not in facts:
        return None
    name, operation, _, value = found.groups()
    if name.endswith("version"):
        return compare(facts[name], operation, value)
    if name == "extra":
        value = re.sub(r"[-_.]+", "-", value).lower()
    return bool(_OPERATIONS[operation](facts[name], value))
