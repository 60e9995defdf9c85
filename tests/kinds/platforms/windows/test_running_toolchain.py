"""What Triton needs of an embedded Python, under Windows CPython."""

import pytest

pytestmark = pytest.mark.slow

CHECK = """
import sys
from dataclasses import replace
from abicheck.advice.adviser import adviser_for
from abicheck.diagnose.building import jit_toolchain
from abicheck.kinds.table import KINDS
from abicheck.machine.disk import this_machine
from abicheck.sources.live.read import read_runtime
from abicheck.diagnose.scene import Scene

runtime, home = read_runtime(), sys.argv[1]
python = runtime.python._replace(
    executable=home + "\\\\python.exe", prefix=home, base_prefix=home, path=(home,)
)
machine = this_machine(replace(runtime, python=python, torch=None))
scene = Scene(machine, KINDS)
for finding in map(adviser_for(scene), jit_toolchain.diagnose(scene)):
    print(finding.code, finding.fix.summary)
"""


def test_an_embedded_python_needs_both_include_and_libs(wine, tmp_path):
    def said():
        (tmp_path / "check.py").write_text(CHECK)
        result = wine.python(tmp_path / "check.py", tmp_path, env={"PYTHONPATH": wine.checkout})
        assert result.status == 0, result.stderr
        return result.stdout

    (tmp_path / "python311._pth").touch()
    for name in ("triton_windows-3.8.0.post29", "sageattention-2.2.0"):
        (tmp_path / f"{name}.dist-info").mkdir()
    assert said().startswith("toolchain/no-python-headers copy the include and libs folders")
    (tmp_path / "include").symlink_to(wine.home / "include")
    assert said().startswith("toolchain/no-python-headers copy the libs folder")
    (tmp_path / "libs").symlink_to(wine.home / "libs")
    assert said() == ""
