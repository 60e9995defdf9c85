"""A package that lies outside the environment is hidden from within it, or is refused."""

import subprocess

import pytest

from abicheck.index.installer import StepFailed
from abicheck.repair.packages import places
from abicheck.repair.packages.model import Change
from support.changing import as_plain_python, carry_out, change_to, made_for, scene_of, state_of
from support.index import build_wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def made(tmp_path):
    return made_for("uv", tmp_path / "env")


def assert_refused(made, tmp_path, advice):
    changes = [change_to(build_wheel(tmp_path, "app", "2"), "1.0")]
    scene, before = scene_of(made), state_of(tmp_path)
    assert advice in places.obstacle(scene, "app")
    with pytest.raises(StepFailed, match=advice):
        carry_out(scene, changes)
    assert state_of(tmp_path) == before


def test_a_copy_on_pythonpath_is_refused(made, tmp_path, monkeypatch):
    made.install("app", files={"app.py": ""}, site=tmp_path / "deps")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "deps"))
    assert_refused(made, tmp_path, "out of PYTHONPATH")


def test_a_copy_with_no_metadata_that_hides_the_installed_one_is_refused(
    made, tmp_path, monkeypatch
):
    made.install("app", files={"app.py": ""})
    (tmp_path / "app.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert_refused(made, tmp_path, "out of PYTHONPATH")


def test_a_copy_that_a_pth_file_puts_first_is_refused(made, tmp_path):
    made.install("app", files={"app.py": ""}, site=tmp_path / "deps")
    (made.site / "x.pth").write_text(f"import sys; sys.path.insert(0, '{tmp_path}/deps')\n")
    assert_refused(made, tmp_path, "out of the .pth file")


def test_a_copy_in_the_user_site_is_refused_until_that_is_left_out(made, tmp_path, monkeypatch):
    as_plain_python(made)
    site = tmp_path / "user" / made.site.relative_to(made.root)
    made.install("app", files={"app.py": ""}, site=site)
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    assert_refused(made, tmp_path, "PYTHONNOUSERSITE=1")
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    assert places.obstacle(scene_of(made), "app") is None


@pytest.mark.parametrize("metadata", ["app-1.0.egg-info", "app-1.0.egg-info/PKG-INFO"])
def test_an_egg_info_that_lists_no_files_is_refused(made, tmp_path, metadata):
    (made.site / metadata).parent.mkdir(exist_ok=True)
    (made.site / metadata).write_text("Name: app\nVersion: 1.0\n")
    assert_refused(made, tmp_path, "does not list the files of app")


def test_a_copy_that_comes_later_is_hidden_and_never_removed(made, tmp_path):
    made.install("app", files={"app/__init__.py": ""}, site=tmp_path / "deps")
    (made.site / "x.pth").write_text(f"{tmp_path}/deps\n")
    before = state_of(tmp_path / "deps")
    with pytest.raises(StepFailed, match="outside this environment; remove it from there"):
        carry_out(scene_of(made), [Change("app", "1.0", None, "wheel")])
    carry_out(scene_of(made), [change_to(build_wheel(tmp_path, "app", "2"), "1.0")])
    subprocess.run([made.python, "-Bc", "import app; assert app.__version__ == '2'"], check=True)
    assert state_of(tmp_path / "deps") == before
