"""Requirements are judged for the machine in question, and by a version's numbers."""

import pytest
from packaging.markers import default_environment

from abicheck.packages.requirement import Requirement, holds

WINDOWS = {"python_version": "3.8", "sys_platform": "win32"}


@pytest.mark.parametrize(
    ("line", "version", "admitted"),
    [
        ("torch (==2.14.1)", "2.14.1+cu130", True),
        ("torch==2.14.1+cpu", "2.14.1+cu130", True),
        ("torch>=2.5", "2.5.0a0+nv", True),
        ("torch<2.5", "2.5.0a0+nv", False),
        ("torch~=2.1", "3", False),
        ("torch==2.*", "2.1-vendor", True),
    ],
)
def test_a_version_is_admitted_by_its_numbers(line, version, admitted):
    assert Requirement(line).admits(version) == Requirement(line).is_met_by(version) == admitted


def test_a_pin_on_a_prerelease_is_met_by_it():
    assert Requirement("a==2.1rc1").is_met_by("2.1rc1")


def test_markers_are_those_of_the_given_machine():
    assert Requirement('numpy<2; python_version < "3.9"').applies(WINDOWS)
    assert not Requirement('numpy>=2; sys_platform == "linux"').applies(WINDOWS)
    assert holds('extra == "Fast_GPU"', WINDOWS, ["fast-gpu"])
    assert not holds('extra == "Fast_GPU"', WINDOWS)


@pytest.mark.parametrize("name", default_environment())
def test_what_is_unknown_of_a_machine_is_not_taken_from_this_one(name):
    assert not holds(f'{name} == "{default_environment()[name]}"', {})


@pytest.mark.parametrize("line", ["", "a>=1.*", "a~=1", "a; 1", "a (>1", "a 1", "a; extra == 'b\""])
def test_a_line_that_is_no_requirement_is_refused_at_once(line):
    with pytest.raises(ValueError, match=r"Expected|can only be used"):
        Requirement(line)
