import os
import subprocess
import sys

import pytest

from support import abicheck
from support.changing import install_by_hand, made_for, state_of
from support.index import LocalIndex, build_wheel


class World:
    """An environment, the only index that it knows, and a folder to run commands in."""

    def __init__(self, tool, index, folder):
        self.venv, self.index, self.folder = made_for(tool, folder / "env"), index, folder
        self.python, self._tool, self._wheels = self.venv.python, tool, {}
        self.env = {**index.environment(), "UV_CACHE_DIR": str(folder / "uv")}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1"}

    def publish(self, name, version, code="", date=None, files=None, **options):
        module = name.replace("-", "_")
        files = {f"{module}/__init__.py": f"version = {version!r}\n{code}\n", **(files or {})}
        wheel = build_wheel(self.folder / "wheels", name, version, files, **options)
        self._wheels[name, version] = self.index.add(wheel, date=date)

    def install(self, **versions):
        """Install by name, as from an index, and without looking at requirements."""
        links = ("--no-index", "--find-links", self.folder / "wheels")
        pins = (f"{name}=={version}" for name, version in versions.items())
        install_by_hand(self.venv, *links, *pins, tool=self._tool)

    def repair(self, *command, options=()):
        if len(command) == 1 and " " in command[0]:
            command = (self.python, "-c", *command)
        words = ("repair", "--python", self.python, "--format=json", *options, "--", *command)
        return abicheck(*words, env=self.env, cwd=self.folder)

    def undo(self):
        return abicheck("repair", "--packages", "--undo", "--python", self.python, env=self.env)

    def runs(self, code):
        return subprocess.run([self.python, "-B", "-c", code], cwd=self.folder).returncode == 0

    def state(self):
        return state_of(self.venv.root)

    def drift(self, dated=True, **options):
        """Install a model library of 2020 beside arrays 3.0, which lacks a name that 2.1 had."""
        for year, version in enumerate(("1.0", "2.0", "2.1", "2.2", "3.0"), 2019):
            code = "def triu(): pass" if version < "2.2" else ""
            self.publish("arrays", version, code, dated and f"{year}-01-01")
        code = "from arrays import triu\ndef main(): print('trained')"
        self.publish("models", "1.0", code, dated and "2019-06-01", requires=["arrays"], **options)
        self.install(models="1.0", arrays="3.0")


def changes(result):
    """Map each package of a report's repairs to the version that it gets, or "removed"."""
    rows = result.report.get("repairs", [])
    versions = (row["detail"].partition(":")[0].partition(" (")[0].split()[-1] for row in rows)
    return {
        row["path"]: "removed" if row["action"] == "remove" else version
        for row, version in zip(rows, versions, strict=True)
    }


@pytest.fixture
def changed():
    return changes


def _world(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{os.path.dirname(sys.executable)}")
    with LocalIndex() as index:
        yield World(tool, index, tmp_path)


@pytest.fixture
def world(tmp_path, monkeypatch, home):
    yield from _world("uv", tmp_path, monkeypatch)


@pytest.fixture(params=["pip", "uv"])
def each_world(request, tmp_path, monkeypatch, home):
    yield from _world(request.param, tmp_path, monkeypatch)
