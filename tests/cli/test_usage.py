import shutil
import sys

import pytest

from abicheck import __version__
from support import abicheck, codes, library, scan
from support.snippets import uses


def test_version():
    result = abicheck("--version")
    assert (result.status, result.stdout) == (0, f"abicheck {__version__}\n")


@pytest.mark.parametrize("command", [[], ["scan"]])
def test_help_has_examples(command):
    result = abicheck(*command, "--help")
    assert result.status == 0
    assert "examples:\n  abicheck scan" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "examples:"),
        (["scna"], "did you mean `abicheck scan`?"),
        (["."], "`abicheck scan PATH`"),
        (["scan", "--formt", "json"], "usage: abicheck scan"),
        (["run", "--strict", "--", "true"], "usage: abicheck run"),
        (["scan", "--format", "yaml"], "yaml"),
        (["scan", "absent\x1b[2J"], r"absent\x1b[2J: No such file"),
        (["scan", "--python", "absent"], "no such Python"),
        (["scan", "--python", shutil.which("true")], "did not answer as Python"),
    ],
)
def test_what_cannot_be_done_exits_2(tmp_path, arguments, said):
    result = abicheck(*arguments, cwd=tmp_path)
    assert (result.status, result.stdout) == (2, "")
    assert said in result.stderr


def test_healthy_exits_0_and_names_the_interpreter(tmp_path):
    result = abicheck("scan", library(tmp_path / "op.so"), "--strict", "--python", sys.executable)
    assert (result.status, result.stderr) == (0, "")
    assert "✓ Nothing broken in 1 file" in result.stdout
    assert sys.executable in result.stdout


def test_help_is_a_command_too():
    assert abicheck("help", "scan").stdout == abicheck("scan", "--help").stdout != ""


def test_options_may_stand_anywhere(tmp_path):
    one, two = library(tmp_path / "one.so"), library(tmp_path / "two.so")
    result = abicheck("--python", sys.executable, "scan", one, "--strict", two)
    assert (result.status, "Nothing broken in 2 files" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    "words",
    [
        "scan --runtime a.zip --runtime b.zip",
        "scan --torch 2.12 . --torch=2.13",
        "--python a scan --python b",
        "scan --driver 535 --driv 580",
        "wheel a.whl --config a --config b",
        "repair --source a --source b",
        "snapshot -o a --output b",
        "doctor --python a --python b",
        "explain log --format json --format text",
    ],
)
def test_a_repeated_option_is_never_dropped(words):
    result = abicheck(*words.split())
    assert (result.status, result.stdout) == (2, "")
    assert "takes one value, but was given" in result.stderr


def test_the_same_value_may_be_given_twice(tmp_path):
    assert scan(library(tmp_path / "op.so"), "--python", sys.executable).status == 0


def test_broken_exits_1(tmp_path):
    library(tmp_path / "op.so", uses("gone"))
    result = scan("op.so", cwd=tmp_path)
    assert result.status == 1
    assert result.binary()["path"] == str(tmp_path / "op.so")


def test_nothing_judged_exits_2_with_a_report(tmp_path):
    library(tmp_path / "torch_extensions/py37_cpu/op/op.so")
    result = scan(tmp_path)
    assert (result.status, codes(result.binary())) == (2, ["jit-cache/foreign"])
    assert "--python" in str(result.binary()["findings"][0]["fix"])


def test_strict_fails_on_a_warning(tmp_path):
    (tmp_path / "build.ninja").write_text(
        "cflags = -DTORCH_EXTENSION_NAME=op\nbuild op.so: link op.o\n"
    )
    result = scan(tmp_path)
    assert (result.status, codes(result.report)) == (0, ["jit-cache/half-built"])
    assert scan(tmp_path, "--strict").status == 1


def test_an_empty_folder_does_not_pass_for_healthy(tmp_path):
    result = abicheck("scan", tmp_path)
    assert (result.status, "no binaries were found" in result.stdout) == (2, True)


def test_a_fault_of_our_own_does_not_pass_for_a_finding(monkeypatch, capsys):
    from abicheck import cli
    from abicheck.scanning import entry

    monkeypatch.setattr(entry, "scan", lambda *_: 1 // 0)
    assert cli.main(["scan"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
