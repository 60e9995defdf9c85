"""Our verdict beside real Windows torch, against what Wine's loader does with the same files."""

import os
import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

LOAD = """
import ctypes, sys, torch
for path in sys.argv[1:]:
    print("loading", file=sys.stderr, flush=True)
    ctypes.CDLL(path)
    print("loaded", flush=True)
"""


def test_a_matching_and_a_mismatched_torchvision(wine):
    if not os.environ.get("ABICHECK_TEST_WINDOWS_TORCH"):
        pytest.skip("needs Windows torch and torchvision: set ABICHECK_TEST_WINDOWS_TORCH")
    root = Path(os.environ["ABICHECK_TEST_WINDOWS_TORCH"])
    env = {"PYTHONPATH": wine.path(root / "torch")}
    matching, mismatched = (root / name / "torchvision" / "_C.pyd" for name in ("same", "other"))

    # Where Windows fails with error 127, Wine logs the export and puts a stub in its place.
    real = wine.python(
        "-c", LOAD, matching, mismatched, env={**env, "WINEDEBUG": "-all,warn+module"}, timeout=600
    )
    assert real.stdout == "loaded\n", real.stderr[-2000:]  # the second dies in such a stub
    _, first, second = re.split(r"(?m)^loading$", real.stderr)
    stubbed = r"No implementation for \S+?\.dll\.(\S+) imported from"
    assert not re.search(stubbed, first)
    assert wine.scan(matching, env=env).binary()["loads"] is True

    binary = wine.scan(mismatched, env=env).binary()
    assert binary["loads"] is False
    assert binary["findings"][0]["family"] == "torch-abi"
    ours = {name for finding in binary["findings"] for name in finding.get("symbols", ())}
    assert ours == set(re.findall(stubbed, second))
