"""The dry run and the installation, by real pip and real uv."""

import dataclasses
import os
import subprocess

import pytest

from abicheck.index import installer
from abicheck.index.installer import StepFailed
from abicheck.repair.packages.model import Change
from abicheck.system.errors import AbicheckError
from support.changing import carry_out, change_to, made_for, scene_of, state_of
from support.index import NATIVE_TAG, LocalIndex, build_wheel
from support.scenes import scene_with


@pytest.fixture(params=["uv", pytest.param("pip", marks=pytest.mark.slow)])
def made(request, tmp_path):
    return made_for(request.param, tmp_path / "env")


@pytest.fixture
def index(tmp_path, monkeypatch):
    with LocalIndex(login=("me", "s3cret")) as served:
        for name, value in served.environment().items():
            monkeypatch.setenv(name, value)
        for name in ("base", "extra"):
            for version in ("1.0", "2.0", "3.0"):
                served.add(build_wheel(tmp_path / "index", name, version))
        yield served


def test_a_dry_run_obeys_both_the_users_constraints_and_ours(made, index, tmp_path, monkeypatch):
    made.install("present", files={"present.py": ""})
    wheel = build_wheel(tmp_path, "My.App", "1.0+cpu", requires=["base", "extra", "present"])
    (tmp_path / "limits").write_text("base<3\n")
    for tool in ("PIP", "UV"):
        monkeypatch.setenv(f"{tool}_CONSTRAINT", str(tmp_path / "limits"))
        monkeypatch.setenv(f"{tool}_REQUIRE_HASHES", "1")
    for name, value in {"TARGET": str(tmp_path / "away"), "USER": "1", "NO_DEPS": "1"}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    before = state_of(made.root)
    found = installer.resolve(scene_of(made), [str(wheel)], ["extra<2"])
    assert found == {"my-app": "1.0+cpu", "base": "2.0", "extra": "1.0"}
    assert state_of(made.root) == before


def test_a_private_name_is_never_sent_to_the_index(made, index, tmp_path):
    info = made.install("private", requires=["base<2"])
    (info / "direct_url.json").write_text('{"url": "file:///src/private", "dir_info": {}}')
    index.add(build_wheel(tmp_path, "private", "99"))
    scene = scene_of(made)
    fits, asks_more = (
        str(build_wheel(tmp_path, "app", version, requires=[f"private>={version}"]))
        for version in "12"
    )
    assert installer.resolve(scene, [fits], ["private==1.0"]) == {"app": "1", "base": "1.0"}
    with pytest.raises(StepFailed, match="private>=2"):
        installer.resolve(scene, [asks_more], [])
    assert not any("private" in request.path for request in index.requests)


def test_a_requirement_that_is_met_needs_nothing(made, index):
    made.install("base", "1.0")
    assert installer.resolve(scene_of(made), ["base<3"], []) == {}


def test_what_is_installed_stays_where_it_can_though_no_index_has_it(made, index, tmp_path):
    made.install("base", "1.5", requires=["local"])
    made.install("local", "2.0rc1+cpu")
    made.install("extra", "1.0")
    wheel = build_wheel(tmp_path, "app", requires=["base", "extra>1"])
    assert installer.resolve(scene_of(made), [str(wheel)], []) == {"app": "1.0", "extra": "3.0"}


def test_a_package_that_stays_counts_with_its_own_requirements(made, index, tmp_path):
    index.add(build_wheel(tmp_path, "core", "1.0", requires=["extra"], tag=NATIVE_TAG))
    made.install("core", "1.0", installer="conda")
    assert installer.resolve(scene_of(made), ["core", "base"], ["core==1.0"]) == {"base": "3.0"}


def test_an_origin_is_one_more_index(made, index, tmp_path):
    made.install("special", "0.5")
    with LocalIndex() as origin:
        origin.add(build_wheel(tmp_path, "special", "1.0+cu126", requires=["base"]))
        found = installer.resolve(scene_of(made), ["special==1.0+cu126"], [], origin.url)
    assert found == {"special": "1.0+cu126", "base": "3.0"}


def test_a_conflict_is_explained(made, index, tmp_path):
    wheel = build_wheel(tmp_path, "app", requires=["base>=3"])
    with pytest.raises(StepFailed, match=r"app.* depends on base>=3"):
        installer.resolve(scene_of(made), [str(wheel)], ["base<2"])


def test_a_failure_shows_no_credential(made, index):
    url = index.url_with_login.replace("/simple", "/t0ken/gone-1.0-py3-none-any.whl?key=t0ken")
    with pytest.raises(StepFailed, match="404") as raised:
        installer.resolve(scene_of(made), [f"gone @ {url}"], [])
    assert "s3cret" not in str(raised.value)
    assert "t0ken" not in str(raised.value)


@pytest.mark.parametrize("line", ["--index-url=elsewhere", "base\n--index-url=elsewhere"])
def test_metadata_cannot_give_the_installer_an_option(venv, line):
    with pytest.raises(StepFailed, match="is not a requirement"):
        installer.resolve(scene_of(venv), ["base"], [line])


def test_no_setting_misplaces_or_refuses_an_installation(made, index, tmp_path, monkeypatch):
    (tmp_path / "limits").write_text("app<1\n")
    (tmp_path / "pip.conf").write_text(f"[install]\ntarget = {tmp_path}/away\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_USER", "1")
    monkeypatch.setenv("UV_LINK_MODE", "symlink")
    for tool in ("PIP", "UV"):
        monkeypatch.setenv(f"{tool}_CONSTRAINT", str(tmp_path / "limits"))
        monkeypatch.setenv(f"{tool}_REQUIRE_HASHES", "1")
    made.install("app", "1.0+cpu", {"app/__init__.py": "damaged"})
    wheel = build_wheel(tmp_path, "app", "1.0+cpu", requires=["base"])
    carry_out(scene_of(made), [change_to(wheel, "1.0+cpu")])
    assert (made.site / "app/__init__.py").read_text() == "__version__ = '1.0+cpu'\n"
    assert not (made.site / "app-1.0+cpu.dist-info/direct_url.json").exists()
    assert index.requests == []


def test_a_wheel_that_was_renamed_after_its_build_is_installed(made, tmp_path):
    built = build_wheel(tmp_path, "app", "1.0")
    renamed = built.rename(built.with_name(built.name.replace("-1.0-", "-1.0+cu12torch2.8-")))
    carry_out(scene_of(made), [Change("app", None, "1.0", "wheel", file=str(renamed))])
    assert (made.site / "app/__init__.py").read_text() == "__version__ = '1.0'\n"


def test_a_script_runs_from_where_it_is_put(made, tmp_path):
    files = {
        "app.py": "def main(): print(__file__)",
        "app-1.0.dist-info/entry_points.txt": "[console_scripts]\napp=app:main\n",
    }
    carry_out(scene_of(made), [change_to(build_wheel(tmp_path, "app", files=files))])
    assert subprocess.check_output(made.root / "bin/app", text=True) == f"{made.site}/app.py\n"
    assert "../../../bin/app," in (made.site / "app-1.0.dist-info/RECORD").read_text()


def test_an_environment_with_no_installer_is_told_how_to_get_one(venv, monkeypatch):
    scene = scene_of(venv)
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(AbicheckError, match=r"has no pip, and uv is not on PATH.*-m ensurepip"):
        installer.resolve(scene, ["base"], [])


def test_a_pip_without_a_dry_run_is_told_to_upgrade(venv):
    venv.install("pip", "21.3", {"pip/__init__.py": ""})
    with pytest.raises(AbicheckError, match=r"pip 21.3 has no dry run.*--upgrade pip"):
        installer.resolve(scene_of(venv), ["base"], [])


def test_an_environment_that_uv_made_is_uvs_even_with_pip(tmp_path):
    made = made_for("uv", tmp_path)
    runtime = scene_of(made).runtime
    scene = scene_with(dataclasses.replace(runtime, python=runtime.python._replace(has_pip=True)))
    assert installer.tool(scene.runtime) == "pip"
    with open(made.root / "pyvenv.cfg", "a") as settings:
        settings.write("uv = 0.9.0\n")
    assert installer.tool(scene.runtime) == "uv"
