"""A change to an environment is whole, or is taken back to the byte."""

import dataclasses
import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from abicheck.index.installer import StepFailed
from abicheck.repair.packages import journal, staging, transaction
from abicheck.repair.packages.model import Change
from abicheck.sources.live.read import read_runtime
from abicheck.system import process
from abicheck.system.errors import AbicheckError
from support.changing import (
    at_step,
    carry_out,
    change_to,
    die,
    in_child,
    install_by_hand,
    made_for,
    replay_the_installer,
    scene_of,
    state_of,
)
from support.index import build_wheel
from support.scenes import scene_with

pytestmark = pytest.mark.slow


class Example:
    """app goes from 1.0, which no index holds, to 2.0, which also overwrites a file of other's."""

    def __init__(self, folder, tool="uv"):
        self.venv = made_for(tool, folder / "env")
        self.site, self.journal = self.venv.site, self.venv.root / ".abicheck-packages"
        info = self.venv.install("app", files={"app/__init__.py": "old", "app/gone/x.py": ""})
        (self.venv.root / "bin/app").write_text("old script")
        with open(info / "RECORD", "a") as record:
            record.write("../../../bin/app,,\n")
        self.venv.install("other", files={"shared.txt": "other's"})
        files = {
            "app/__init__.py": "new = 1",
            "app/added/y.py": "",
            "shared.txt": "app's",
            "app-2.0.data/data/share/app.txt": "",
            "app-2.0.dist-info/entry_points.txt": "[console_scripts]\napp=app:a\nApp2=app:a\n",
        }
        self.changes = [change_to(build_wheel(folder, "app", "2.0", files), "1.0")]
        self.runtime = scene_of(self.venv).runtime
        self.before = self.state()

    def state(self):
        return state_of(self.venv.root)

    def apply(self, changes=None, **options):
        return carry_out(scene_with(self.runtime), changes or self.changes, **options)

    def undo(self, dry_run=False):
        return transaction.undo(scene_with(self.runtime), dry_run, lambda _: None)

    def recover(self):
        with transaction.exclusive(self.runtime, lambda _: None) as rows:
            return rows

    def is_changed(self):
        return (self.site / "app/__init__.py").read_text() == "new = 1"


@pytest.fixture
def example(tmp_path):
    return Example(tmp_path)


def run_out_of_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_undo_puts_back_every_byte_with_no_installer(tool, tmp_path, monkeypatch):
    example = Example(tmp_path, tool)
    example.apply()
    subprocess.run([example.venv.python, "-E", "-c", "from app import new"], check=True)
    assert (example.venv.root / "bin/App2").exists()
    assert not (example.site / "app/gone").exists()
    monkeypatch.setattr(subprocess, "Popen", None)
    after = example.state()
    assert [row.result for row in example.undo(dry_run=True)] == ["planned"]
    assert example.state() == after
    assert [row[:4] for row in example.undo()] == [
        ("app", "undo", "done", "the change from 1.0 to 2.0 is undone")
    ]
    assert example.state() == example.before
    assert example.undo() == []


def test_a_failed_verification_rolls_back(example):
    with pytest.raises(StepFailed, match="other no longer imports"):
        example.apply(verify=lambda: "other no longer imports" if example.is_changed() else None)
    assert example.state() == example.before
    assert example.undo() == []


def test_a_failed_installation_rolls_back(example, tmp_path):
    wheel = build_wheel(tmp_path, "app", "3.0", tag="cp27-cp27m-win32")
    with pytest.raises(StepFailed, match=r"^uv: "):
        example.apply([change_to(wheel, "1.0")])
    assert example.state() == example.before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_rolls_back_at_once(example, number):
    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        example.apply(verify=lambda: signal.raise_signal(number))

    assert in_child(run) == (1 if number == signal.SIGINT else 128 + number)
    assert example.state() == example.before


def test_what_is_kept_is_linked_yet_safe_from_writes_in_place(example):
    history = example.venv.root / "conda-meta/history"
    history.parent.mkdir()
    history.write_text("first")
    before, inode = example.state(), (example.site / "app/__init__.py").stat().st_ino

    def write_in_place():
        assert inode in {path.stat().st_ino for path in example.journal.glob("pending/kept/*")}
        (example.site / "app").mkdir(exist_ok=True)
        for path in (example.site / "app/__init__.py", example.site / "shared.txt"):
            path.write_text("overwritten")
        with open(history, "a") as file:
            file.write("second")
        (history.parent / "new.json").write_text("{}")
        assert history.read_text() == "firstsecond"

    example.apply(install=write_in_place, also_touched=[str(history), "conda-meta/new.json"])
    example.undo()
    assert example.state() == before


def test_files_are_copied_where_they_cannot_be_linked(example, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", refuse)
    replace = os.replace

    def within_a_folder(source, path):
        (replace if os.path.dirname(source) == os.path.dirname(path) else refuse)(source, path)

    monkeypatch.setattr(os, "replace", within_a_folder)
    example.apply()
    example.undo()
    assert example.state() == example.before


def test_a_removal_spares_a_file_that_another_package_lists(example):
    example.venv.install("twin", files={"shared.txt": "both", "twin/__init__.py": ""})
    before = example.state()
    example.apply([Change("twin", "1.0", None, "wheel")])
    assert not list(example.site.glob("twin*"))
    assert (example.site / "shared.txt").read_text() == "both"
    example.undo()
    assert example.state() == before


def test_a_rebuilt_package_keeps_its_origin(example, tmp_path):
    origin = json.dumps({"url": "file:///src/app", "dir_info": {}})
    (example.site / "app-1.0.dist-info/direct_url.json").write_text(origin)
    before = example.state()
    example.apply([change_to(build_wheel(tmp_path, "app", "1.0"), "1.0", "build")])
    assert (example.site / "app-1.0.dist-info/direct_url.json").read_text() == origin
    example.undo()
    assert example.state() == before


def test_a_wheel_that_the_change_does_not_name_is_not_installed(example, tmp_path):
    wheel = str(build_wheel(tmp_path, "app", "1.0", {"fresh/deep/er/z.py": ""}))
    with pytest.raises(StepFailed, match="not those that the change has recorded"):
        example.apply(install=lambda: staging.install(scene_with(example.runtime), [wheel]))
    assert example.state() == example.before


def test_a_rollback_that_leaves_a_file_different_says_so_and_keeps_the_record(example, tmp_path):
    os.link(example.site / "app/__init__.py", tmp_path / "twin")

    def write_through_the_other_name():
        (tmp_path / "twin").write_text("odd")
        return "it does not import"

    with pytest.raises(AbicheckError, match=r"not as they were.*app/__init__\.py") as raised:
        example.apply(verify=write_through_the_other_name)
    assert not isinstance(raised.value, StepFailed)
    with pytest.raises(AbicheckError, match="not as they were"):
        example.undo()
    install_by_hand(example.venv, build_wheel(tmp_path, "app", "1.0"))
    assert [row.result for row in example.undo()] == ["skipped"]
    assert not transaction.is_interrupted(example.runtime)


@pytest.mark.parametrize("path", ["app/__init__.py", "app/added/y.py", "shared.txt"])
def test_undo_refuses_once_a_file_has_been_changed(example, path):
    example.apply()
    (example.site / path).write_text("the user's own edit")
    after = example.state()
    with pytest.raises(AbicheckError, match=f"{path} has been changed since"):
        example.undo()
    assert example.state() == after


def test_undo_refuses_once_a_kept_file_is_gone(example):
    example.apply()
    (example.journal / "000001/kept/0").unlink()
    with pytest.raises(AbicheckError, match="is gone or has been changed"):
        example.undo()
    assert example.is_changed()


def test_undo_spares_what_was_added_since(example):
    example.apply()
    example.venv.install("later", files={"later.py": ""})
    (example.site / "app/added/weights.bin").write_text("")
    example.undo()
    assert (example.site / "later.py").exists()
    assert (example.site / "app/added/weights.bin").exists()


def test_a_copy_of_the_environment_undoes_its_own_files(example, tmp_path):
    example.apply()
    copy = shutil.copytree(example.venv.root, tmp_path / "copy", symlinks=True)
    transaction.undo(scene_with(read_runtime(str(copy / "bin/python"))), False, print)
    assert state_of(copy) == example.before
    assert example.is_changed()


def test_the_journal_is_bounded_and_is_undone_newest_first(example, tmp_path, monkeypatch):
    def upgrade(version):
        example.apply([change_to(build_wheel(tmp_path, "app", str(version)), str(version - 1))])

    for version in range(2, 6):
        upgrade(version)
    details = [row.detail for _ in range(4) for row in example.undo()]
    assert details == [f"the change from {old} to {old + 1} is undone" for old in (4, 3, 2)]
    monkeypatch.setattr(journal, "MOST_BYTES", 1)
    upgrade(3)
    upgrade(4)
    assert [len(example.undo()), len(example.undo())] == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 3}', "newer")],
)
def test_a_record_that_cannot_be_read_is_named(example, text, message):
    example.apply()
    (example.journal / "000001/record.json").write_text(text)
    with pytest.raises(AbicheckError, match=f"000001: .*{message}"):
        example.undo()
    assert example.is_changed()


def test_what_could_not_be_put_back_is_refused(example, tmp_path):
    wheel = build_wheel(tmp_path, "app", "3.0", {"app-3.0.data/data/../outside": ""})
    with pytest.raises(AbicheckError, match="outside"):
        example.apply([change_to(wheel, "1.0")])
    (example.site / "app-1.0.dist-info/RECORD").unlink()
    with pytest.raises(StepFailed, match="does not list the files of app"):
        example.apply()
    assert (example.site / "app/__init__.py").read_text() == "old"


def test_a_link_to_a_checkout_is_replaced_and_the_checkout_is_not(example, tmp_path):
    (example.site / "app").rename(tmp_path / "checkout")
    (example.site / "app").symlink_to(tmp_path / "checkout")
    before, checkout = example.state(), state_of(tmp_path / "checkout")
    [finding] = example.apply()
    assert f"was a link to {tmp_path / 'checkout'}" in finding.message
    assert example.is_changed()
    assert state_of(tmp_path / "checkout") == checkout
    example.undo()
    assert (example.state(), state_of(tmp_path / "checkout")) == (before, checkout)


def test_a_copy_of_an_environment_does_not_undo_the_site_of_the_original(example, tmp_path):
    example.site.rename(tmp_path / "disk")
    example.site.symlink_to(tmp_path / "disk")
    example.apply()
    copy = shutil.copytree(example.venv.root, tmp_path / "copy", symlinks=True)
    (copy / example.site.relative_to(example.venv.root)).unlink()
    shutil.copytree(tmp_path / "disk", copy / example.site.relative_to(example.venv.root))
    with pytest.raises(AbicheckError, match="no longer leads to"):
        transaction.undo(scene_with(read_runtime(str(copy / "bin/python"))), False, print)
    assert example.is_changed()


def test_a_removal_and_a_reinstall_part_packages_that_overwrote_each_other(example, tmp_path):
    first, second = (
        build_wheel(tmp_path, name, files={"cv/__init__.py": name, f"cv/{name}.py": ""})
        for name in ("first", "second")
    )
    install_by_hand(example.venv, first)
    install_by_hand(example.venv, second)
    before = example.state()
    assert example.apply([Change("second", "1.0", None, "wheel"), change_to(first, "1.0")]) == []
    assert (example.site / "cv/__init__.py").read_text() == "first"
    assert not list(example.site.rglob("second*"))
    example.undo()
    assert example.state() == before


def test_a_full_disk_at_any_step_of_a_change_or_its_undo_is_recovered_from(example, monkeypatch):
    replay_the_installer(monkeypatch, example.venv.root.parent / "replay")

    def there_and_back():
        example.apply()
        example.undo()

    for step in itertools.count():
        shutil.rmtree(example.journal, ignore_errors=True)
        if not at_step(step, run_out_of_space, there_and_back):
            break
        example.recover()
        if example.is_changed():  # The change was whole, and the undo had not begun.
            example.undo()
        assert example.state() == example.before, step
    assert step > 50


def test_an_undo_after_a_kill_goes_back_by_that_change_only(example, tmp_path):
    example.apply()
    after = example.state()
    second = [change_to(build_wheel(tmp_path, "app", "3.0"), "2.0")]
    in_child(lambda: example.apply(second, verify=die))
    assert [row.result for row in example.undo(dry_run=True)] == ["planned"]
    assert "2.0 to 3.0 was interrupted" in example.undo()[0].detail
    assert example.state() == after


def test_a_pip_that_outlives_the_run_has_changed_nothing_and_is_ended(tmp_path):
    example = Example(tmp_path, "pip")
    (example.site / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "def watch(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith('site-packages/shared.txt'):\n"
        "        os.kill(os.getppid(), 9)\n"
        "        time.sleep(600)\n"
        "sys.addaudithook(watch)\n"
    )
    before = example.state()
    assert in_child(example.apply) == -signal.SIGKILL
    assert transaction.users_of(example.runtime)
    assert example.recover() == []
    assert not transaction.users_of(example.runtime)
    assert example.state() == before


def test_an_orphaned_installer_is_ended_before_the_rollback(example):
    target = example.site / "shared.txt"
    script = 'kill -9 $PPID; for i in $(seq 2000); do echo x >> "$0"; sleep 0.01; done'

    def install():
        process.run(["sh", "-c", script, str(target)], timeout=60)

    assert in_child(lambda: example.apply(install=install)) == -signal.SIGKILL
    while not target.exists():
        time.sleep(0.01)
    example.recover()
    time.sleep(0.2)
    assert example.state() == example.before


def test_the_journal_rolls_back_where_abicheck_cannot_start(example):
    in_child(lambda: example.apply(install=die))
    assert example.state() != example.before
    subprocess.run([example.venv.python, example.journal / "restore.py"], check=True)
    assert example.state() == example.before


def test_a_second_run_waits_for_the_first(example):
    def enter_or_give_up():
        transaction._held.clear()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        example.recover()

    with transaction.exclusive(example.runtime, print):
        assert in_child(enter_or_give_up) == -signal.SIGALRM


def on_a_small_disk(folder):
    """This runs in a mount namespace of its own, where the folder holds 24 MB."""
    example = Example(folder)

    def fill():
        with open(folder / "filler", "wb", 0) as file, pytest.raises(OSError, match="No space"):  # noqa: PT012
            while True:
                file.write(bytes(4096))

    def fill_and_install():
        fill()
        staging.install(scene_with(example.runtime), [example.changes[0].file])

    for options in ({"install": fill_and_install}, {"verify": lambda: fill() or "No space left"}):
        with pytest.raises(StepFailed, match="No space left"):
            example.apply(**options)
        assert example.state() == example.before
        with pytest.raises(AbicheckError, match="are free; nothing was changed"):
            example.apply()
        (folder / "filler").unlink()
    example.apply()
    fill()
    example.undo()
    assert example.state() == example.before


def test_a_disk_that_is_really_full(tmp_path):
    made_for("uv", tmp_path / "probe")
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"]).returncode:
        pytest.skip("needs a mount namespace for a small file system")
    code = "import runpy, sys, pathlib as p; runpy.run_path(sys.argv[1])['on_a_small_disk']"
    command = [sys.executable, "-c", code + "(p.Path(sys.argv[2]))", __file__, tmp_path]
    subprocess.run([*mount, tmp_path, *command], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("prefix", "facts", "refusal"),
    [
        ("/usr", {}, "is the system's Python"),
        ("/usr/local", {}, "is the system's Python"),
        (None, {"externally_managed": True}, "is externally managed"),
        (None, {"is_conda": True}, None),
        (None, {}, None),  # This is how pyenv's look.
    ],
)
def test_only_an_environment_of_the_users_own_may_be_changed(venv, prefix, facts, refusal):
    runtime = scene_of(venv).runtime
    transaction.require_changeable(runtime)
    prefix = prefix or str(venv.root)
    python = runtime.python._replace(prefix=prefix, base_prefix=prefix, **facts)
    runtime = dataclasses.replace(runtime, python=python)
    if refusal:
        with pytest.raises(AbicheckError, match=f"{refusal}.*-m venv"):
            transaction.require_changeable(runtime)
    else:
        transaction.require_changeable(runtime)


def test_an_environment_that_cannot_be_written_is_refused(venv, monkeypatch):
    runtime = scene_of(venv).runtime
    monkeypatch.setattr(os, "access", lambda path, _: path != str(venv.site))  # Even for root.
    with pytest.raises(AbicheckError, match=f"cannot write to {venv.site}"):
        transaction.require_changeable(runtime)
