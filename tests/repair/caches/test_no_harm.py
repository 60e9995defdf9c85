"""A repair or an undo touches only what was meant, and works in awkward surroundings."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from abicheck.kinds.caches.torch_extensions import torch_lock
from abicheck.repair.caches.options import Options, our_lock
from abicheck.sources.live.read import read_runtime
from abicheck.system import holders
from support import codes, library, scan
from support.caches import contents, corrupt, entry, ninja, outcomes, repair
from support.scenes import scene_with

pytestmark = pytest.mark.slow
RECOMPILED = [("recompile", "done")]
UNDONE = [("undo", "done")]


def clearable(root, venv, name="op", **options):
    """An entry whose repair needs no compiler."""
    folder = entry(root, venv, name, build=False, **options)
    (folder / "main.cpp").unlink()
    return folder


def record_of(home, folder):
    records = home.glob(".local/state/abicheck/repairs/*/*/record.json")
    return next(path for path in records if json.loads(path.read_text())["folder"] == str(folder))


@pytest.fixture
def provable(tmp_path):
    if holders.file_system_of(str(tmp_path)) not in holders._LOCAL:
        pytest.skip("the temporary folder is not on a local file system")


@pytest.mark.parametrize("root", ["scratch", "torch_extensions"])
def test_a_users_file_named_lock_is_not_torchs(env, tmp_path, root):
    modes = {"alone/lock": 0o644, "checkpoints/lock": 0o755, "checkpoints/step1.pt": 0o644}
    for name, mode in modes.items():
        (tmp_path / root / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / root / name).touch(mode)
    result = repair(env, "--break-locks", env={"TORCH_EXTENSIONS_DIR": str(tmp_path / root)})
    assert (result.status, outcomes(result), codes(result.report)) == (0, [], [])
    assert all((tmp_path / root / name).exists() for name in modes)


def test_a_lock_that_only_looks_like_torchs_is_freed_on_request_and_undoably(env, tmp_path):
    chosen = {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    (tmp_path / "op").mkdir()
    (tmp_path / "op/lock").touch(0o755)
    before = contents(tmp_path / "op")
    result = repair(env, env=chosen)
    assert (outcomes(result), codes(result.report)) == ([], ["jit-cache/locked"])
    assert outcomes(repair(env, "--break-locks", env=chosen)) == [("unlock", "done")]
    assert contents(tmp_path / "op") == {}
    assert outcomes(repair(env, "--undo", env=chosen)) == UNDONE
    assert contents(tmp_path / "op") == before


def test_a_lock_with_contents_comes_back_with_undo(env, cache, provable):
    lock = entry(cache, env) / "lock"
    lock.write_text("1234\n")
    assert outcomes(repair(env)) == [("unlock", "done")]
    repair(env, "--undo")
    assert lock.read_text() == "1234\n"


def test_a_bare_undo_takes_only_this_interpreters_repairs(env, venv, cache, tmp_path):
    venv.install_torch("2.13.0+cpu")
    ours = clearable(tmp_path, env, tag="project")
    theirs = [clearable(cache, venv, "cleared"), corrupt(entry(cache, venv))]
    repair(env, ours)
    repair(venv)
    repaired = list(map(contents, theirs))
    result = repair(env, "--undo")
    assert [item["path"] for item in result.report["repairs"]] == [str(ours)]
    assert list(map(contents, theirs)) == repaired
    assert outcomes(repair(env, "--undo", theirs[0])) == UNDONE
    assert outcomes(repair(venv, "--undo")) == UNDONE


def test_backups_are_not_reported_unless_they_are_named(env, cache, home):
    folder = corrupt(entry(cache, env))
    result = repair(env, home)
    assert (result.status, result.binary()["path"]) == (0, str(folder / "op.so"))
    assert scan(home, python=env.python, env={"XDG_STATE_HOME": "/elsewhere"}).status == 0
    assert scan(record_of(home, folder).parent, python=env.python).status == 1


@pytest.mark.parametrize(
    "damage",
    [
        None,
        {"folder": "/a\0b"},
        {"folder": "/"},
        {"action": 1},
        {"runtime": {"machine": 1}},
        *({"files": [{"name": n, "before": None, "after": None}]} for n in ("a\0", "\ud800", "..")),
        {"files": [{"name": "a", "before": None, "after": None, "link": "\0"}]},
    ],
    ids=ascii,
)
def test_a_damaged_record_fails_only_its_own_undo(env, cache, home, damage):
    damaged, _, named = (clearable(cache, env, name) for name in "abc")
    build = (damaged / "build.ninja").read_text()
    repair(env)
    record = record_of(home, damaged)
    record.write_text(json.dumps({**json.loads(record.read_text()), **damage}) if damage else "[")
    result = repair(env, "--undo", named)
    assert (result.status, outcomes(result), codes(result.report)) == (0, UNDONE, [])
    result = repair(env, "--undo")
    assert (result.status, outcomes(result)) == (0, UNDONE)
    result = repair(env, "--undo", damaged)
    assert result.status == 1
    assert f"{record}: a damaged repair record" in result.report["findings"][0]["message"]
    (damaged / "build.ninja").write_text(build)
    assert outcomes(repair(env, damaged)) == [("clear", "done")]
    assert outcomes(repair(env, "--undo", damaged)) == UNDONE


def test_a_record_without_links_is_undone(env, cache, home):
    folder = clearable(cache, env)
    before = contents(folder)
    repair(env)
    record = record_of(home, folder)
    fields = json.loads(record.read_text())
    fields["files"] = [{k: f[k] for k in ("name", "before", "after")} for f in fields["files"]]
    record.write_text(json.dumps(fields))
    assert (outcomes(repair(env, "--undo")), contents(folder)) == (UNDONE, before)


@pytest.fixture
def homeless(tmp_path):
    """A home folder that even root cannot write to, and a cache elsewhere."""
    (tmp_path / "file").touch()
    return {"HOME": str(tmp_path / "file"), "TORCH_EXTENSIONS_DIR": str(tmp_path / "cache")}


def test_without_a_writable_home_the_journal_goes_with_the_entry(env, tmp_path, homeless, provable):
    folder = corrupt(entry(tmp_path / "cache", env, tag=""))
    before = contents(folder)
    (folder / "lock").touch(0o755)
    result = repair(env, env=homeless)
    assert (result.status, outcomes(result)) == (0, [("unlock", "done"), *RECOMPILED])
    assert "no work to do" in ninja(folder)
    moved = (tmp_path / "cache").rename(tmp_path / "moved")
    assert outcomes(repair(env, "--undo", env={"TORCH_EXTENSIONS_DIR": str(moved)})) == UNDONE
    shutil.rmtree(moved / f"op/.abicheck-{os.geteuid()}")
    assert contents(moved / "op") == before


def test_a_home_that_is_mounted_read_only(env, tmp_path, home):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    folder = corrupt(entry(tmp_path, env))
    old = (folder / "op.so").read_bytes()
    command = f"{sys.executable} -m abicheck repair {folder} --python {env.python}"
    script = f"mount -t tmpfs -o ro none {home}; {command}; {command} --undo"
    subprocess.run(["unshare", "-rm", "sh", "-ec", script], check=True)
    assert (folder / "op.so").read_bytes() == old


def test_a_dead_lock_is_freed_without_a_writable_home(
    env, tmp_path, homeless, monkeypatch, provable
):
    monkeypatch.setenv("HOME", homeless["HOME"])
    (tmp_path / "lock").touch(0o755)
    with our_lock(str(tmp_path), Options()):
        assert torch_lock.free(
            str(tmp_path), scene_with(read_runtime(str(env.python))), break_locks=False
        )
    assert not (tmp_path / "lock").exists()


def test_a_journal_that_others_may_write_to_is_not_used(env, tmp_path, homeless):
    folder = clearable(tmp_path / "cache", env, tag="")
    assert outcomes(repair(env, env=homeless)) == [("clear", "done")]
    (folder / f".abicheck-{os.geteuid()}").chmod(0o777)
    assert outcomes(repair(env, "--undo", env=homeless)) == []


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_ends_the_compilers_too(env, cache, home, tmp_path, number):
    wrapper, pids = tmp_path / "cxx", tmp_path / "pids"
    wrapper.write_text('#!/bin/sh\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    folder = corrupt(entry(cache, env, cxx=wrapper))
    before = contents(folder)
    slow = f"*-MMD*) echo $$ >> {pids}; exec sleep 90"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in {slow};; esac\nexec c++ "$@"\n')
    with subprocess.Popen(
        [sys.executable, "-m", "abicheck", "repair", "--python", env.python],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
    ) as child:
        assert eventually(lambda: pids.exists() and pids.read_text())
        child.send_signal(number)
        assert b"Traceback" not in child.communicate(timeout=60)[1]
    assert child.returncode == 128 + number
    assert eventually(lambda: not any(map(is_running, pids.read_text().split())))
    assert contents(folder) == before
    assert not list(home.glob(".cache/abicheck/work/*"))


@pytest.mark.parametrize("where", [".", "lib", "../../../lib"])
def test_a_helper_that_is_found_through_origin(env, cache, where):
    source = 'extern "C" int helper(); int use() { return helper(); }'
    ldflags = f"-L./{where} -lhelper '-Wl,-rpath,$$ORIGIN/{where}'"
    folder = entry(cache, env, source=source, ldflags=ldflags, build=False)
    (folder / where).mkdir(exist_ok=True)
    helper = library(folder / where / "libhelper.so", "int helper(void) { return 7; }")
    ninja(folder)
    result = repair(env, corrupt(folder))
    assert (result.status, outcomes(result)) == (0, RECOMPILED)
    load = f"import torch, ctypes; print(ctypes.CDLL('{folder}/op.so').helper())"
    assert subprocess.check_output([env.python, "-c", load]) == b"7\n"
    helper.unlink()
    assert outcomes(repair(env, corrupt(folder))) == [("recompile", "failed")]


@pytest.mark.parametrize("dangling", [False, True])
def test_undo_brings_a_symbolic_link_back(env, cache, dangling):
    folder = corrupt(entry(cache, env))
    target = (folder / "op.so").rename(cache / "kept")
    old = target.read_bytes()
    link = "../gone" if dangling else "../../kept"
    (folder / "op.so").symlink_to(link)
    for number in range(5):  # as a killed undo leaves them
        (folder / f".abicheck-staged-{number}").symlink_to(target)
    assert outcomes(repair(env)) == RECOMPILED
    assert outcomes(repair(env, "--undo")) == UNDONE
    assert (os.readlink(folder / "op.so"), target.read_bytes()) == (link, old)
