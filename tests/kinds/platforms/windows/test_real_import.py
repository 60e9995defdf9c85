"""The child of `--confirm` asks Windows which DLLs it holds."""

import pytest

from support import codes
from support.mingw import dll

pytestmark = pytest.mark.slow


def test_a_real_import_overrules_the_scan_both_ways(wine, tmp_path):
    site = tmp_path / "site"
    dll(tmp_path / "far" / "far.dll", ["far"])
    dll(site / "works" / "op.dll", imports={"far.dll": ["far"]})
    dll(site / "fails" / "op.dll")
    load = "ctypes.CDLL(os.path.join(__path__[0], 'op.dll'))"
    for name, first in [("works", "os.environ['FAR']"), ("fails", "os.environ['FAR'] + '2'")]:
        source = f"import ctypes, os\nctypes.CDLL({first})\n{load}"
        (site / name / "__init__.py").write_text(source)
        info = site / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n{name}/op.dll,,\n")
    env = {"PYTHONPATH": wine.path(site), "FAR": wine.path(tmp_path / "far" / "far.dll")}
    result = wine.scan("--confirm", site / "works", site / "fails", env=env)
    assert result.binary("works\\op.dll")["reason"] == "a real import loaded it"
    assert (result.status, codes(result.report)) == (1, ["packaging/import-fails"])
