"""The lines that are judged without `packaging` get the answers that it gives."""

import itertools
import subprocess
import sys

import pytest
from packaging import requirements
from packaging.markers import Marker

from abicheck.packages.markers import holds
from abicheck.packages.requirement import Requirement

OPERATORS = ["==", "!=", "<=", ">=", "<", ">", "~=", ">= "]
VERSIONS = ["0", "2", "2.0.0", "2.1", "2.1.0", "2.1.1", "2.01", "2.10", "10"]
BOUNDS = [*VERSIONS[2:-1], "2.1rc1", "2.1.0.post2", "2.1dev0"]
FORMS = [
    "torch{}",
    "torch ({})",
    "a.b-c {},<2.10",
    'torch{} ; extra == "gpu"',
    "a{};extra==''",
    "a[b, c]{}",
]
FORMS += [f'a{{}}; python_version > "3" {word} extra == "b"' for word in ("and", "or")]


def test_bounds_and_extras_mean_what_packaging_says():
    for form, operator, bound in itertools.product(FORMS, OPERATORS, BOUNDS):
        line = form.format(operator + bound)
        ours, theirs = Requirement(line), requirements.Requirement(line)
        assert ours.applies({}) == (not theirs.marker or theirs.marker.evaluate({"extra": ""})), (
            line
        )
        for version in VERSIONS:
            assert ours.admits(version) == theirs.specifier.contains(version), (line, version)


def test_a_series_means_what_packaging_says():
    for operator, bound, version in itertools.product(["==", "!="], VERSIONS, VERSIONS):
        line = f"a{operator}{bound}.*"
        assert Requirement(line).admits(version) == requirements.Requirement(
            line
        ).specifier.contains(version), (line, version)


COMPARISONS = [
    'python_version < "3.11"',
    "python_full_version>='3.9.2'",
    'python_version == "3.10.0"',
    'sys_platform != "win32"',
    'platform_machine == "aarch64"',
    'extra == "Fast_GPU"',
    '"linux" in sys_platform',
]


@pytest.mark.parametrize("form", ["{} and {} or {}", "{} and ({} or {})", "(({}) or {}) and {}"])
def test_markers_mean_what_packaging_says(form):
    facts = {"python_version": "3.10", "python_full_version": "3.10.4"}
    facts |= {"sys_platform": "linux", "platform_machine": "x86_64"}
    for parts in itertools.product(COMPARISONS, repeat=3):
        marker = form.format(*parts)
        theirs = [Marker(marker).evaluate({**facts, "extra": extra}) for extra in ("", "fast-gpu")]
        assert [holds(marker, facts), holds(marker, facts, ["fast-gpu"])] == [
            theirs[0],
            any(theirs),
        ]


@pytest.mark.parametrize(
    "line", ["", "a>=1.*", "a~=1", "a; 1", "a (>1", "a>1)", "a-", "a 1", "a>1.", "a; extra == 'b\""]
)
def test_a_line_that_is_no_requirement_is_refused_at_once(line):
    with pytest.raises(ValueError, match=r"Expected|can only be used"):
        Requirement(line)


def test_a_plain_pin_does_not_import_packaging():
    code = """
import sys
from abicheck.packages.requirement import Requirement
pin = Requirement("torch (==2.14.1)")
print(pin.applies({}), pin.admits("2.14.1+cu130"), pin.admits("2.14"), "packaging" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [
        *(b"True", b"True", b"False", b"False")
    ]
