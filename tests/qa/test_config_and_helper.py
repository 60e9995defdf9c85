import subprocess
import sys

import pytest

import abicheck
from abicheck.knowledge.architectures import Sm
from abicheck.scanning import config
from support import cli
from support.compiler import extension, library
from support.wheels import pack

BROKEN = "int gone(void); int f(void) { return gone(); }"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    return tmp_path / "pyproject.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("start", ["[tool.abicheck]\n", "[tool]\nabicheck.", "tool.abicheck."])
def test_the_nearest_file_is_read(project, start, encoding):
    project.write_text(f"{start}gpus = ['9.0', 'sm_80']\n", encoding)
    assert config.load().gpus == (Sm(90), Sm(80))


def test_a_file_without_the_table_is_not_parsed(project):
    project.write_text("not [toml\ndependencies = ['torch-abicheck']\n")
    assert config.load() == config.Config()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("gpu = ['sm_90']", "did you mean 'gpus'"),
        ("ignore = ['packaging/build-rpth']", "did you mean 'packaging/build-rpath'"),
        ("torch = [2.10]", "quoted strings"),
        ("torch = ['latest']", "not a torch release"),
        ("gpus = ['H1000']", "not a GPU architecture"),
        ("version = 2", "format 2"),
        ("torch = [", "not valid TOML"),
    ],
)
def test_mistakes_are_named(project, line, said):
    project.write_text(f"[tool.abicheck]\n{line}\n")
    with pytest.raises(abicheck.AbicheckError, match=f"pyproject.toml: .*{said}"):
        config.load()


def test_both_commands_ignore_what_is_configured(project, package, tmp_path):
    built = library(package / "k.so", BROKEN, rpath="/home/builder/lib")
    wheel = pack(package.parent)
    before = cli.abicheck("wheel", wheel, "--strict", "--format", "json")
    assert (before.status, before.report["runtime"]) == (1, None)
    assert before.binary()["path"] == f"{wheel}!/pkg/k.so"
    ignored = ["packaging/build-rpath", *cli.codes(cli.scan(built).binary())]
    project.write_text(f"[tool.abicheck]\nversion = 1\nignore = {ignored}\n")
    after = cli.abicheck("wheel", wheel, "--strict")
    assert (after.status, cli.scan(built).status) == (0, 0)
    assert "ignores: packaging/build-rpath" in after.stdout
    (tmp_path / "ci.toml").write_text("gpus = ['sm_90']\n")
    assert cli.abicheck("wheel", wheel, "--config", tmp_path / "ci.toml").status == 1


def test_the_helper_takes_a_wheel(package):
    library(package / "k.so", rpath="/home/builder/lib")
    wheel = pack(package.parent)
    assert abicheck.testing.assert_compatible(wheel).binaries[0].status == "ok"
    with pytest.raises(AssertionError, match="packaging/build-rpath"):
        abicheck.testing.assert_compatible(wheel, strict=True)


def test_the_helper_takes_a_folder_a_file_or_a_name(package, monkeypatch):
    monkeypatch.syspath_prepend(package.parent)
    good = extension(package / "good.so")
    (package / "__init__.py").write_text("from . import good, bad\n")
    for what in (package, good, "pkg"):
        assert abicheck.testing.assert_compatible(what).binaries[0].path == str(good)
    extension(package / "bad.so", BROKEN)
    with pytest.raises(AssertionError, match="gone"):
        abicheck.testing.assert_compatible("pkg")


def test_the_helper_never_passes_on_nothing(tmp_path):
    with pytest.raises(AssertionError, match="no binaries"):
        abicheck.testing.assert_compatible(tmp_path)
    with pytest.raises(abicheck.AbicheckError, match="neither a path nor"):
        abicheck.testing.assert_compatible("no-such-package")


def test_the_helper_needs_only_import_abicheck():
    code = "import abicheck; abicheck.testing.assert_compatible"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
