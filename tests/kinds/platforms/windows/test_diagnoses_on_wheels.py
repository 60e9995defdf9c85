"""Known answers on PyPI's win_amd64 wheels, judged from this system."""

import os
from pathlib import Path

import pytest

from support import codes, scan

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]


@pytest.mark.parametrize(("torchvision", "missing"), [("same", 0), ("other", 14)])
def test_torchvision_beside_torch(torchvision, missing):
    if not os.environ.get("ABICHECK_TEST_WINDOWS_TORCH"):
        pytest.skip("needs Windows torch and torchvision: set ABICHECK_TEST_WINDOWS_TORCH")
    root = Path(os.environ["ABICHECK_TEST_WINDOWS_TORCH"])
    binary = scan(root / torchvision, "--with", root / "torch").binary("/_C.pyd")
    assert codes(binary) == ["torch-abi/missing-symbol" if missing else "torch-abi/pin-mismatch"]
    assert sum(len(finding["symbols"]) for finding in binary["findings"]) == missing
