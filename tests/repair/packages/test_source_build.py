"""Real builds of a small C extension, with a real pip and an index on the loopback interface."""

import json
import os
import shutil
import subprocess

import pytest

from abicheck.advice.adviser import commands
from abicheck.index.installer import StepFailed
from abicheck.machine.disk import Disk
from abicheck.packages.distribution import Distribution
from abicheck.packages.origin import origin_of
from abicheck.repair.packages import source_build
from abicheck.repair.packages.model import Change
from abicheck.repair.packages.presentation import steps_for
from abicheck.sources.live.read import read_runtime
from support.index import build_wheel
from support.scenes import scene_with

BACKEND = """\
import os, subprocess, zipfile
import torch, tool

def build_wheel(folder, config_settings=None, metadata_directory=None):
    if not os.path.exists("op.o"):
        subprocess.run(["cc", "-c", f"-DTORCH={torch.NUMBER}", "op.c"], check=True)
    name = "acme-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.write("op.o")
    return name
"""


def installed(venv, direct_url, installer="pip"):
    info = venv.install("acme", installer=installer)
    (info / "direct_url.json").write_text(json.dumps(direct_url))
    return Distribution(str(info), Disk())


def scene_of(venv):
    return scene_with(read_runtime(str(venv.python)))


@pytest.fixture
def project(tmp_path, venv, monkeypatch):
    """It asks for another torch, and for a tool that is not installed and depends on torch."""
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "backend.py").write_text(BACKEND)
    (folder / "op.c").write_text("#if TORCH != 14\n#error another torch\n#endif\nint fresh;\n")
    (folder / "op.o").write_text("stale")
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["torch==2.1", "tool"]\n'
        'build-backend = "backend"\nbackend-path = ["."]\n'
    )
    venv.install("torch", "2.14.0", {"torch/__init__.py": "NUMBER = 14"})
    build_wheel(tmp_path / "wheels", "tool", requires=["torch"])
    build_wheel(tmp_path / "wheels", "torch", "2.15.0", {"torch/__init__.py": "NUMBER = 15"})
    for tool in ("PIP", "UV"):
        monkeypatch.setenv(f"{tool}_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    return folder


@pytest.mark.parametrize(
    ("record", "origin"),
    [
        ({}, None),
        ({"url": "file:///src/my%20op", "dir_info": {}}, "/src/my op"),
        (
            {"url": "https://me:secret@host/op.tar.gz", "archive_info": {"hash": "sha256=ab"}},
            "https://host/op.tar.gz#sha256=ab",
        ),
        (
            {
                "url": "ssh://git@host/op",
                "vcs_info": {"vcs": "git", "commit_id": "c0"},
                "subdirectory": "ext",
            },
            "git+ssh://git@host/op@c0#subdirectory=ext",
        ),
    ],
)
def test_origins(venv, record, origin):
    assert origin_of(installed(venv, record)) == origin


def test_a_conda_packages_build_folder_is_no_origin(venv):
    assert origin_of(installed(venv, {"url": "file:///w"}, "conda")) is None


def test_obstacles(venv, project):
    installed(venv, {"url": project.as_uri(), "dir_info": {"editable": True}})
    scene = scene_of(venv)
    assert "editable" in source_build.obstacle(scene, str(project))
    change = Change("acme", "1.0", "1.0", "build", origin=str(project))
    assert commands(scene, *steps_for(change, scene))[-1].endswith(f"-e '{project}'")
    assert "no longer there" in source_build.obstacle(scene, str(project / "gone"))
    assert "no source" in source_build.obstacle(scene, "https://host/a-1-py3-none-any.whl#sha256=a")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "archive", "git"])
def test_a_build_uses_the_installed_torch_and_changes_nothing(venv, project, tmp_path, kind):
    source = str(project)
    if kind != "folder":
        (project / "op.o").unlink()
    if kind == "archive":
        source = shutil.make_archive(tmp_path / "acme-1.0", "gztar", tmp_path, project.name)
    if kind == "git":
        git = ["git", "-C", source, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for words in (["init"], ["add", "."], ["commit", "-m", "a"]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        source = f"git+{project.as_uri()}"
    scene = scene_of(venv)
    before = (sorted(os.listdir(project)), sorted(os.listdir(venv.site)))
    wheel = source_build.build(scene, "acme", source, str(tmp_path / "out"), print)
    with open(wheel, "rb") as built:
        assert b"fresh" in built.read()
    assert (sorted(os.listdir(project)), sorted(os.listdir(venv.site))) == before


@pytest.mark.slow
def test_a_failure_shows_the_compilers_line(venv, project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)  # Without uv, so pip supplies the tool.
    (project / "op.c").write_text("#error too old\n")
    with pytest.raises(StepFailed, match=r"op\.c:1:2: error: #error too old"):
        source_build.build(scene_of(venv), "acme", str(project), str(tmp_path / "out"), print)
