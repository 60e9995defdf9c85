"""`abicheck.explain(text)`, and how a Report shows itself."""

import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

import abicheck as api
from support import abicheck, library
from support.snippets import uses

LOG = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **variables}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.mark.slow
def test_it_is_the_report_of_the_command_and_scans_nothing(tmp_path):
    path = library(tmp_path / "op.so", uses("gone"))
    log = "step 1\n" * 200_000 + f"ImportError: {path}: undefined symbol: gone\n"
    (tmp_path / "log").write_text(log)
    printed = abicheck("explain", "--no-local", tmp_path / "log", "--format", "json").report
    assert api.explain(log).to_dict() == printed
    assert (printed["findings"][0]["line"], printed["binaries"]) == (200_001, [])


def test_explain_is_a_plain_function_that_a_pool_of_processes_can_take():
    code = f"""import inspect, pickle, abicheck
from abicheck import *
for function in explain, abicheck.explain, pickle.loads(pickle.dumps(abicheck.explain)):
    assert list(inspect.signature(function).parameters) == ["text"]
    print(function(text={LOG!r}).findings[0].family)
"""
    assert python(code).split() == ["gpu-arch"] * 3


@pytest.mark.slow
def test_a_type_checker_sees_the_function(tmp_path):
    (tmp_path / "user.py").write_text(
        "import abicheck.logs.command\nfrom abicheck import explain\n"
        "reveal_type(explain('x'))\nreveal_type(abicheck.explain('x'))\nexplain(1)\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(Path(api.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.stdout.count('Revealed type is "abicheck.findings.Report"') == 2, done.stdout
    assert done.stdout.count("error:") == done.stdout.count("[arg-type]") == 1


def test_importing_the_package_imports_nothing_else():
    """An editable install's own finder imports parts of importlib."""
    code = "import importlib.machinery, importlib.util, sys; "
    code += "old = {*sys.modules}; import abicheck; print(*{*sys.modules} - old)"
    assert python(code).split() == ["abicheck"]


@pytest.mark.parametrize("wrong", [Path("train.log"), ImportError("x"), None])
def test_what_is_not_text_is_refused(wrong):
    with pytest.raises(TypeError, match="text of a log"):
        api.explain(wrong)


def test_empty_text_is_an_error_as_it_is_for_the_command():
    with pytest.raises(api.AbicheckError, match="empty"):
        api.explain(" \n")


def test_text_that_cannot_be_encoded_is_still_read():
    assert api.explain(f"\udcff\ud800\0\n{LOG}").findings[0].family == "gpu-arch"


@pytest.mark.slow
def test_a_prompt_shows_what_the_command_prints(tmp_path):
    library(tmp_path / "broken.so", uses("gone"))
    library(tmp_path / "fine.so")
    printed = abicheck("scan", tmp_path, "--python", sys.executable).stdout
    without_the_time = printed.rpartition("  ·  ")[0]
    assert repr(api.scan(tmp_path, python=sys.executable)) == without_the_time


def test_it_can_be_printed_in_any_encoding():
    code = f"import abicheck; print(abicheck.explain({LOG!r}))"
    assert python(code, PYTHONIOENCODING="ascii").startswith("x ")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.markup = "", set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.markup |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_foreign_text_stays_text_in_html():
    text = '</pre><img src="x" onerror="alert(1)">&amp; \x1b[2J\udcff'
    fix = api.Fix(text, (text,))
    finding = api.Finding("missing-library/not-found", text, fix=fix, path=text)
    report = api.Report(None, findings=(finding,), not_checked=(text,))
    page = Page(report._repr_html_())
    assert page.markup == {"pre", "span", "style"}
    assert page.text == repr(report)
    assert page.text.count('</pre><img src="x" onerror="alert(1)">&amp; \\x1b[2J\\xff') >= 5


def test_a_path_is_not_taken_for_a_log_without_a_fault(tmp_path):
    (tmp_path / "train.log").write_text(LOG)
    with pytest.raises(api.AbicheckError, match="read the file"):
        api.explain(str(tmp_path / "train.log"))
