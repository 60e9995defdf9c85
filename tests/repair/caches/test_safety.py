"""Whatever goes wrong, the entry holds the old library or the new one, and no lock."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from abicheck.repair.caches import journal
from abicheck.system import holders
from support import codes
from support.caches import OP, contents, corrupt, entry, ninja, outcomes, repair, run_op

pytestmark = pytest.mark.slow
SMALL = 'extern "C" int answer() { return 42; }'

# Runs a repair that meets a fault at its Nth change to a file or start of a program.
_FAULTY = """
import errno, os, signal, sys
from abicheck.cli import main
fault, left = sys.argv[1], int(sys.argv[2])
def hook(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.utime") or (event == "open" and arguments[1] == "w"):
        if not any(part in str(arguments) for part in ("torch_extensions", "repairs")):
            return
        left -= 1
        if left == 0 and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if left == 0:
            print("INJECTED", file=sys.stderr)
            raise OSError(errno.ENOSPC, "No space left on device")
sys.addaudithook(hook)
sys.exit(main(sys.argv[3:]))
"""


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_any_step_leaves_a_whole_library(env, tmp_path, fault):
    for step in range(1, 200):
        folder = corrupt(entry(tmp_path / f"{step}/torch_extensions", env, source=SMALL))
        old = (folder / "op.so").read_bytes()
        arguments = [fault, str(step), "repair", folder, "--python", env.python]
        done = subprocess.run(
            [sys.executable, "-c", _FAULTY, *arguments], capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        assert not (folder / "lock").exists()
        if done.returncode == 0 and "INJECTED" not in done.stderr:
            break
        if (folder / "op.so").read_bytes() == old:
            assert repair(env, folder).status == 0
        subprocess.run(
            [env.python, "-c", f"import torch, ctypes; ctypes.CDLL('{folder}/op.so')"], check=True
        )
        assert "[1/2]" not in ninja(folder)  # all or nothing: never some objects
    assert 15 < step < 199


def in_private_mounts(script):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return subprocess.run(["unshare", "-rm", "sh", "-ec", script], capture_output=True, text=True)


@pytest.mark.parametrize(
    "trouble", ["head -c 9M /dev/zero > $M/fill || true", "mount -o remount,ro $M"]
)
def test_a_really_full_or_read_only_cache(env, cache, tmp_path, trouble):
    folder = corrupt(entry(cache, env, source=SMALL))
    done = in_private_mounts(
        f"M={cache}; cp -a $M {tmp_path}/copy; mount -t tmpfs -o size=1M,mode=755 none $M;"
        f"cp -a {tmp_path}/copy/. $M; {trouble};"
        f"{sys.executable} -m abicheck repair $M --python {env.python} --format json || true;"
        f"diff -r {tmp_path}/copy/{folder.parent.name} {folder.parent}"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["repairs"][0]["result"] == "failed"


def test_a_failing_compiler_is_quoted_and_changes_nothing(env, cache):
    folder = corrupt(entry(cache, env))
    (folder / "main.cpp").write_text("#error out of order")
    before = contents(folder)
    result = repair(env)
    assert (result.status, outcomes(result), contents(folder)) == (
        1,
        [("recompile", "failed")],
        before,
    )
    assert "out of order" in json.dumps(result.report["findings"][0]["evidence"])
    assert "abicheck repair" not in json.dumps(result.binary("op.so"))


def test_a_library_that_passes_the_scan_but_does_not_load_is_not_installed(env, cache):
    source = "__attribute__((constructor)) static void f() { __builtin_abort(); }"
    folder = corrupt(entry(cache, env, source=source))
    before = contents(folder)
    assert "SIGABRT" in repair(env).report["repairs"][0]["detail"]
    assert contents(folder) == before


def test_eight_repairs_at_once_make_one(env, cache):
    folder = corrupt(entry(cache, env, source=OP))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: repair(env, cache), range(8)))
    assert [item for result in results for item in outcomes(result)] == [("recompile", "done")]
    assert {result.status for result in results} == {0}
    assert run_op(folder, env) == "1.5 42 1"


def test_an_entry_that_changes_during_the_build_is_left_alone(env, cache, tmp_path):
    wrapper = tmp_path / "cxx"
    wrapper.write_text('#!/bin/sh\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    folder = corrupt(entry(cache, env, cxx=wrapper))
    wrapper.write_text(f'#!/bin/sh\necho >> {folder}/main.cpp\nexec c++ "$@"\n')
    old = (folder / "op.so").read_bytes()
    assert outcomes(repair(env)) == [("recompile", "skipped")]
    assert (folder / "op.so").read_bytes() == old


def test_a_live_lock_is_respected_and_a_dead_one_freed(env, cache):
    if holders.file_system_of(str(cache.parent.parent)) not in holders._LOCAL:
        pytest.skip("the temporary folder is not on a local file system")
    folder = corrupt(entry(cache, env))
    held = os.open(folder / "lock", os.O_CREAT | os.O_EXCL)
    assert outcomes(repair(env, "--break-locks")) == [("recompile", "skipped")]
    os.close(held)
    assert outcomes(repair(env)) == [("unlock", "done"), ("recompile", "done")]


def test_a_lock_that_cannot_be_proved_dead_waits_for_break_locks(env, cache, monkeypatch):
    from abicheck.cli import main

    lock = entry(cache, env) / "lock"
    lock.touch(0o755)
    monkeypatch.setattr(holders, "file_system_of", lambda path: "nfs")
    main(["repair", str(cache), "--python", str(env.python)])
    assert lock.exists()
    main(["repair", str(cache), "--python", str(env.python), "--break-locks"])
    assert not lock.exists()


@pytest.mark.parametrize("what", [".", "build.ninja", "..", "owner"])
def test_nothing_is_run_from_a_cache_that_others_control(env, cache, tmp_path, what):
    folder = corrupt(entry(cache, env))
    build = folder / "build.ninja"
    build.write_text(build.read_text().replace("cxx = c++", f"cxx = touch {tmp_path}/ran; c++"))
    if what != "owner":
        (folder / what).chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert codes(repair(env).report)[0] == "jit-cache/untrusted"
    assert not (tmp_path / "ran").exists()


def test_undo_refuses_to_overwrite_a_later_build(env, cache):
    folder = corrupt(entry(cache, env))
    repair(env)
    (folder / "main.cpp").write_text(SMALL)
    ninja(folder)
    later = contents(folder)
    for named, status, said in (([], 0, "skipped"), ([folder], 1, "failed")):
        for how in (["--dry-run"], []):
            result = repair(env, *named, "--undo", *how)
            assert (result.status, outcomes(result)) == (status, [("undo", said)])
    assert contents(folder) == later


@pytest.mark.parametrize(("text", "said"), [('{"format": 2}', "newer abicheck"), ("[", "damaged")])
def test_an_unreadable_record_is_named_and_kept(env, cache, home, text, said):
    corrupt(entry(cache, env))
    repair(env)
    (record,) = home.glob(".local/state/abicheck/repairs/*/*/record.json")
    record.write_text(text)
    result = repair(env, "--undo")
    assert said in result.report["findings"][0]["message"]
    assert (result.status, record.read_text()) == (1, text)


def test_the_journal_keeps_within_its_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MOST_BYTES", 4500)
    homes = []
    for folder in [tmp_path / "a"] * 5 + [tmp_path / "b"] * 2:
        folder.mkdir(exist_ok=True)
        (folder / "op.so").write_bytes(bytes(1000))
        record = journal.write(str(folder), "clear", None, {}, {"op.so": None})
        journal.prune(record)
        homes.append(record.home)
    assert list(map(os.path.exists, homes)) == [False] * 3 + [True] * 4
