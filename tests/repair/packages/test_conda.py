"""conda's part of a cure, with the real tools on a channel that the tests build."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from abicheck.advice.adviser import commands
from abicheck.index.installer import StepFailed
from abicheck.repair.packages import conda, transaction
from abicheck.repair.packages.conda_tool import Tool, without_credentials
from abicheck.sources.live.read import read_runtime
from support.changing import die, in_child, state_of
from support.compiler import EXT_SUFFIX, extension, library
from support.conda_channel import SITE, Channel
from support.scenes import scene_with

pytestmark = pytest.mark.slow


@pytest.fixture
def channel(tmp_path):
    made = Channel(tmp_path / "channel")
    for torch, vision in [("2.0", "0.1"), ("2.1", "0.2")]:
        made.add_module("pytorch", torch, module="torch")
        made.add_module("vision", vision, depends=[f"pytorch {torch}.*", "helper"])
    made.add_module("helper", "1.0", script="helper-tool = helper:main")
    for version in ("1.0", "2.0"):
        made.add_module("arrays", version)
        made.add_module("frames", version, depends=[f"arrays {version}.*"])
    return made


@pytest.fixture(params=["micromamba", "mamba", "conda"])
def env(request, channel, tmp_path, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on PATH")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("CONDA_PKGS_DIRS", str(tmp_path / "pkgs"))
    return channel.environment(request.param, tmp_path / "env", "pytorch=2.0", "frames")


def scene_of(env):
    return scene_with(read_runtime(str(env.python)))


def planned(env, wanted, keep=()):
    return conda.plan(scene_of(env), wanted, keep, print)


def moves(changes):
    return {change.name: (change.old, change.new) for change in changes}


def contents(env):
    files = (path for path in env.root.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path): path.read_bytes() for path in files}


def version_of(env, module):
    code = f"import {module}; print({module}.version)"
    return subprocess.check_output([env.python, "-Bc", code], text=True).strip()


def carry_out(env, channel, changes):
    """Also checks that only `install` writes, only where it said, and without the channel."""
    before, scene = contents(env), scene_of(env)
    changes = conda.fetch(scene, changes, print)
    touched = conda.files_touched(scene, changes)
    assert contents(env) == before
    away = channel.folder.rename(channel.folder.with_name("away"))
    conda.install(scene, changes)
    away.rename(channel.folder)
    changed = {path for path, _ in before.items() ^ contents(env).items()}
    assert changed
    assert changed - {*touched} == set()


def conda_commands(changes, scene):
    return commands(scene, *conda.steps(scene, changes))


def test_a_wheel_gives_way_to_the_build_that_fits_the_installed_torch(env, channel):
    env.install("vision", "0.2", {"vision/__init__.py": "version = 'pip'", "vision/pips.py": ""})
    changes = planned(env, {"vision": ""})
    assert moves(changes) == {"vision": ("0.2", "0.1"), "helper": (None, "1.0")}
    assert changes[0].size == (channel.folder / "noarch/vision-0.1-0.tar.bz2").stat().st_size
    first, install = conda_commands(changes, scene_of(env))
    trial, *removal = first.split(" && ")
    assert ("--dry-run" in trial, "uninstall" in removal[-1], "::vision" in install) == (True,) * 3
    carry_out(env, channel, changes)
    assert version_of(env, "vision") == "conda 0.1"
    assert [path.name for path in env.site.glob("vision-*")] == ["vision-0.1.dist-info"]
    assert not (env.site / "vision/pips.py").exists()
    with pytest.raises(StepFailed, match="what is installed meets vision"):
        planned(env, {"vision": ""})


def test_a_downgrade_takes_its_dependents_along_and_leaves_nothing_behind(env, channel):
    changes = planned(env, {"arrays": "<2"})
    assert moves(changes) == {"arrays": ("2.0", "1.0"), "frames": ("2.0", "1.0")}
    carry_out(env, channel, changes)
    assert version_of(env, "arrays") == "conda 1.0"
    assert not list(env.root.rglob("arrays-2.0*")) + list(env.site.glob("arrays/only_2_0.py"))
    record = json.loads((env.root / "conda-meta/frames-1.0-0.json").read_text())
    assert "arrays 1.0.*" in record["depends"]
    # The tool can still work with the environment, and does not take the cure back.
    assert moves(planned(env, {"helper": ""})) == {"helper": (None, "1.0")}


def transact(env, wanted, verify=lambda: None, then=lambda: None):
    scene = scene_of(env)
    changes = conda.fetch(scene, planned(env, wanted), print)

    def install():
        conda.install(scene, changes)
        then()

    touched = conda.files_touched(scene, changes)
    return transaction.apply(scene, changes, install, verify, print, touched)


def undo(env):
    return transaction.undo(scene_of(env), False, print)


def install_with_the_tool(env, channel, *specs):
    words = ["install", "-qy", "-p", env.root, "--override-channels", "-c", channel.url, *specs]
    subprocess.run([Tool(scene_of(env)).program, *words], check=True, capture_output=True)


def test_a_kill_before_condas_files_are_noted_is_rolled_back_whole(env):
    before = state_of(env.root)
    in_child(lambda: transact(env, {"arrays": "<2"}, then=die))
    assert [row.result for row in undo(env)] == ["done", "done"]
    assert state_of(env.root) == before


@pytest.mark.parametrize("moment", ["then", "verify"])
def test_what_the_user_mends_with_conda_after_a_kill_stays(env, channel, moment):
    in_child(lambda: transact(env, {"arrays": "<2"}, **{moment: die}))
    removal = [Tool(scene_of(env)).program, "remove", "-qy", "-p", env.root, "--force"]
    subprocess.run([*removal, "arrays", "frames"], check=True)
    install_with_the_tool(env, channel, "arrays=1.0", "frames=1.0")
    mended = state_of(env.root)
    assert [row.result for row in undo(env)] == ["skipped", "skipped"]
    assert state_of(env.root) == mended


def test_an_egg_info_and_an_edit_in_condas_package(env, channel):
    for version in ("1.0", "2.0"):
        files = {f"{SITE}/eggs.py": f"version = {version}", f"{SITE}/spam.py": ""}
        files[f"{SITE}/eggs-{version}-py3.egg-info"] = f"Name: eggs\nVersion: {version}\n"
        channel.add("eggs", version, files)
    install_with_the_tool(env, channel, "eggs=1.0")
    (env.site / "spam.py").write_text("mine")
    before = state_of(env.root)
    [finding] = transact(env, {"eggs": ">=2"})
    assert Path(finding.path).read_text() == "mine"
    assert version_of(env, "eggs") == "2.0"
    undo(env)
    assert state_of(env.root) == before


def test_pips_copy_gives_way_to_all_the_packages_that_it_wrote_over(env, channel):
    channel.add("core", "1.0", {f"{SITE}/torch/lib/core.txt": "conda's"})
    install_with_the_tool(env, channel, "core")
    shutil.rmtree(env.site / "torch")
    shutil.rmtree(env.site / "torch-2.0.dist-info")
    env.install("torch", "3.0", {"torch/__init__.py": "", "torch/lib/core.txt": "pip's"})
    before = state_of(env.root)
    assert transact(env, {"torch": ""}) == []
    assert version_of(env, "torch") == "conda 2.0"
    assert (env.site / "torch/lib/core.txt").read_text() == "conda's"
    undo(env)
    assert state_of(env.root) == before


def test_a_script_that_conda_runs_is_reported(env, channel):
    channel.add("scripted", "1.0", {"bin/.scripted-post-link.sh": "true\n"})
    [finding] = transact(env, {"scripted": ""})
    assert "runs a script when it links scripted" in finding.message
    assert undo(env)[-1].detail == finding.message


def test_undo_needs_no_tool(env, monkeypatch):
    env.install("vision", "0.2", {"vision/__init__.py": "version = 'pip'"})
    before, scene = contents(env), scene_of(env)
    changes = conda.fetch(scene, planned(env, {"vision": "", "arrays": "<2"}), print)
    touched = conda.files_touched(scene, changes)
    install = functools.partial(conda.install, scene, changes)
    transaction.apply(scene, changes, install, lambda: None, print, touched)
    assert (version_of(env, "vision"), version_of(env, "frames")) == ("conda 0.1", "conda 1.0")
    monkeypatch.setenv("PATH", os.devnull)
    transaction.undo(scene, False, print)
    assert {p: data for p, data in contents(env).items() if ".abicheck" not in p} == before


def test_the_commands_do_the_same(env):
    for line in conda_commands(planned(env, {"arrays": "<2", "torch": "==2.0"}), scene_of(env)):
        subprocess.run(line, shell=True, check=True)
    assert (version_of(env, "frames"), version_of(env, "torch")) == ("conda 1.0", "conda 2.0")


def test_torch_and_kept_packages_move_only_when_they_are_wanted(env):
    with pytest.raises(StepFailed, match="pytorch"):
        planned(env, {"vision": ">=0.2"})
    with pytest.raises(StepFailed, match="frames"):
        planned(env, {"arrays": "<2"}, keep=["Frames"])
    assert moves(planned(env, {"vision": ">=0.2", "torch": "==2.1"}))["torch"] == ("2.0", "2.1")


def test_a_reinstall_mends_damage_that_the_tools_cache_shares(env, channel):
    (env.site / "torch/__init__.py").write_text("version = 'wrong 2.0'\n")
    changes = planned(env, {"torch": "==2.0"})
    assert moves(changes) == {"torch": ("2.0", "2.0")}
    carry_out(env, channel, changes)
    assert version_of(env, "torch") == "conda 2.0"


def test_a_package_that_no_channel_has_is_impossible(env):
    with pytest.raises(StepFailed, match=r"could not install.*absent"):
        planned(env, {"absent": ""})


def test_a_download_with_the_wrong_hash_changes_nothing(env, channel):
    changes, before = planned(env, {"arrays": "<2"}), contents(env)
    packages = channel.folder / "noarch"
    shutil.copy(packages / "arrays-2.0-0.tar.bz2", packages / "arrays-1.0-0.tar.bz2")
    with pytest.raises(StepFailed, match="could not"):
        conda.fetch(scene_of(env), changes, print)
    assert contents(env) == before


def test_whose_business_a_package_is(env, tmp_path):
    torch = library(tmp_path / "libtorch_cpu.so")
    for name, needs in [("ops", [torch]), ("private", [torch]), ("plain", [])]:
        extension(env.site / name / f"_C{EXT_SUFFIX}", needs=needs)
        info = env.install(name)
        if name == "private":
            (info / "direct_url.json").write_text('{"url": "file:///src", "dir_info": {}}')
    (env.site / "arrays-2.0.dist-info/INSTALLER").unlink()
    env.install("frames", "2.0")  # pip has put the same version over conda's.
    scene = scene_of(env)
    owners = scene.installed.distributions
    theirs = {owner.name for owner in owners if conda.is_condas_business(scene, owner.name)}
    assert theirs == {"torch", "arrays", "ops"}


def test_without_a_tool_it_says_so(env, monkeypatch):
    scene = scene_of(env)
    for name in ("PATH", "CONDA_EXE", "MAMBA_EXE"):
        monkeypatch.setenv(name, os.devnull)
    with pytest.raises(StepFailed, match="none is on PATH"):
        conda.plan(scene, {"arrays": "<2"}, (), print)


def test_no_credential_is_shown():
    url = "https://me:secret@example.org/t/ab-12/channel/noarch"
    assert without_credentials(url) == "https://example.org/channel/noarch"
