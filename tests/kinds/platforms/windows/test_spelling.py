"""What `explain` spells for Windows does in cmd what it does in a POSIX shell."""

import pytest

from abicheck.advice.adviser import fix_for
from abicheck.findings.actions import Run, one_way
from abicheck.findings.shorthand import export, prepend
from abicheck.logs.facts import Facts

pytestmark = pytest.mark.slow


def test_cmd_asks_python_for_a_value_and_uses_it(wine, tmp_path):
    facts = Facts("WinError 126")
    show = Run(("python", "-c", "import os; print(os.environ['CUDA_PATH'])"))
    steps = (export("CUDA_PATH", "old"), prepend("CUDA_PATH", "${SITE}/nvidia"), show)
    lines = fix_for(one_way("", *steps), facts).commands
    # A batch file doubles the percent sign of a loop's variable.
    script = "\r\n".join([f"set PATH={wine.path(wine.home)};%PATH%", *lines]).replace("%v", "%%v")
    (tmp_path / "cure.bat").write_text(f"@echo off\r\n{script}\r\n")
    printed = wine.run("cmd", "/c", tmp_path / "cure.bat").stdout
    assert printed.strip().endswith(r"\Lib\site-packages\nvidia;old")
