"""Fixtures that scan a miniature torch and look at what is found."""

import json
import shutil
import subprocess
import sys

import pytest

import abicheck
from abicheck.report import as_json
from support import Venv, validate

_STRING = "namespace std { inline namespace __cxx11 { struct list {}; } }\n"
_C10 = """
namespace c10 { void check(int, unsigned) {} void stable() {} void name(std::__cxx11::list) {} }
"""
_DLOPEN = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW)"


@pytest.fixture(scope="session")
def torch_site(tmp_path_factory):
    template = Venv(tmp_path_factory.mktemp("template"))
    template.install_torch(c10=_STRING + _C10)
    return template.site


@pytest.fixture
def torch_venv(venv, torch_site):
    """An environment with the miniature torch 2.13.0+cpu, free to be changed."""
    shutil.copytree(torch_site, venv.site, dirs_exist_ok=True)
    return venv


@pytest.fixture
def report_of(venv):
    """The JSON report of a scan against `venv`, made in this process."""

    def report_of(*paths):
        return validate(json.loads(as_json.render(abicheck.scan(*paths, python=venv.python))))

    return report_of


@pytest.fixture
def findings(report_of):
    def findings(path):
        (binary,) = report_of(path)["binaries"]
        return binary["findings"]

    return findings


@pytest.fixture
def only(findings):
    """A file's one finding, which must have this code, with its evidence as {label: [text]}."""

    def only(path, code):
        found = findings(path)
        assert [finding["code"] for finding in found] == [code], found
        evidence = {}
        for item in found[0].get("evidence", []):
            evidence.setdefault(item["label"], []).append(item["text"])
        return {**found[0], "evidence": evidence}

    return only


@pytest.fixture
def cures():
    """Whether the real loader refuses a file, and takes it once the fix is pasted into bash."""

    def loads(commands, path):
        script = "\n".join([*commands, 'exec "$@"'])
        command = ["bash", "-ec", script, "bash", sys.executable, "-S", "-c", _DLOPEN, path]
        return subprocess.run(command, capture_output=True).returncode == 0

    return lambda fix, path: not loads([], path) and loads(fix["commands"], path)


@pytest.fixture
def on_path(tmp_path_factory, monkeypatch):
    """Leaves only stand-ins of these programs on PATH, so compile first."""

    def on_path(*names):
        folder = tmp_path_factory.mktemp("bin")
        for name in names:
            (folder / name).touch(0o755)
        monkeypatch.setenv("PATH", str(folder))

    return on_path
