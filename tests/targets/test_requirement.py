"""The lines that are judged without `packaging` get the answers that it gives."""

import itertools
import subprocess
import sys

import pytest
from packaging import requirements

from abicheck.packages.requirement import Requirement

OPERATORS = ["==", "!=", "<=", ">=", "<", ">", "~=", ">= "]
VERSIONS = ["0", "2", "2.0.0", "2.1", "2.1.0", "2.1.1", "2.01", "2.10", "10"]
FORMS = ["torch{}", "torch ({})", "a.b-c {},<2.10", 'torch{} ; extra == "gpu"', "a{};extra==''"]
FORMS += [f'a{{}}; python_version > "3" {word} extra == "b"' for word in ("and", "or")]


def test_bounds_and_extras_mean_what_packaging_says():
    for form, operator, bound in itertools.product(FORMS, OPERATORS, VERSIONS[2:-1]):
        line = form.format(operator + bound)
        ours, theirs = Requirement(line), requirements.Requirement(line)
        assert ours.applies({}) == (not theirs.marker or theirs.marker.evaluate({"extra": ""})), (
            line
        )
        for version in VERSIONS:
            assert ours.admits(version) == theirs.specifier.contains(version), (line, version)


@pytest.mark.parametrize("line", ["", "a (>1", "a>1)", "a-", "a 1", "a>1.", "a; extra == 'b\""])
def test_a_line_that_is_no_requirement_is_refused_at_once(line):
    with pytest.raises(ValueError, match="Expected"):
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
