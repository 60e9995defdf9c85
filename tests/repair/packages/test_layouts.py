"""Over seeded layouts, a repair changes nothing outside, and every way back restores each byte."""

import itertools
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from abicheck.index.installer import StepFailed
from abicheck.repair.packages import transaction
from abicheck.repair.packages.model import Change
from abicheck.sources.live.read import read_runtime
from abicheck.system.errors import AbicheckError
from support.changing import (
    as_plain_python,
    at_step,
    carry_out,
    change_to,
    die,
    made_for,
    replay_the_installer,
    state_of,
)
from support.index import build_wheel
from support.scenes import scene_with

pytestmark = pytest.mark.slow

# Where the old copy lies, and how it is recorded. Each seed takes the next, so all are met.
OWN = ("dist-info", "egg-info", "editable")
HIDDEN = ("pth", "develop", "base", "borrowed user site")
REFUSED = ("PYTHONPATH", "user site", "bare egg-info")
HOMES = (*OWN, "dist-info", *HIDDEN, "dist-info", "egg-info", *REFUSED)
LINKS = ("lib", "site-packages", "bin", "package", "namespace", "prefix")
SEEDS = range(len(HOMES))


class Layout:
    def __init__(self, seed, folder, far, monkeypatch):
        self.chance = chance = random.Random(seed)
        self.folder, self.far, self.home = folder, far, HOMES[seed % len(HOMES)]
        self.tool = ("uv", "pip")[seed % 2]
        self.made = made = made_for(self.tool, folder / "env")
        self.followed = [made.root]  # What belongs to the environment, through links too.
        self.links = {LINKS[seed % len(LINKS)], *chance.sample(LINKS, chance.randrange(3))}
        self._add_old_copy(self._site_of_old_copy(monkeypatch))
        made.install("other", files={"space/other.py": "other = 1", "shared.txt": "other's"})
        made.install("twin", files={"twin.py": "", "shared.txt": "both"})
        for name in chance.sample(["~notes", "app/~x.py", "app/added.py", "app/__init__.py"], 2):
            if (made.site / name).parent.is_dir():
                (made.site / name).write_text("mine = 1")
        (made.site / "space/empty").mkdir(mode=0o750)
        self._add_links()
        self.changes = self._changes()
        self.runtime = read_runtime(str(self.python))

    def _site_of_old_copy(self, monkeypatch):
        made, outside = self.made, self.folder / "outside"
        inner = made.site.relative_to(made.root)
        if self.home in ("base", "borrowed user site"):
            base = as_plain_python(made_for("uv", self.folder / "base"))
            settings = f"home = {base.root}/bin\ninclude-system-site-packages = true\n"
            (made.root / "pyvenv.cfg").write_text(settings)
            made.python.unlink()
            made.python.symlink_to(base.python)
            outside = base.site
        if self.home == "user site":
            as_plain_python(made)
            self.links -= {"bin", "lib"}  # It finds its prefix by where these really lie.
        if "user site" in self.home:
            monkeypatch.setenv("PYTHONUSERBASE", str(self.folder / "user"))
            return self.folder / "user" / inner
        if self.home == "PYTHONPATH":
            monkeypatch.setenv("PYTHONPATH", str(outside))
        if self.home in ("pth", "develop"):
            (made.site / "more.pth").write_text(f"{outside}\n")
        return made.site if self.home.endswith("-info") else outside

    def _add_old_copy(self, site):
        files = {
            "app/__init__.py": "old = 1",
            "app/gone/x.py": "",
            "app/kind": "",
            "space/app.py": "",
        }
        info = self.made.install("app", files=files, site=site)
        rows = [row.partition(",")[0] for row in (info / "RECORD").read_text().splitlines()]
        if self.home == "dist-info":
            (self.made.root / "bin/app").write_text("old script")
            (site / "app/gone").chmod(0o700)
            with open(info / "RECORD", "a") as record:
                record.write("../../../bin/app,,\n")
        elif self.home == "editable":
            shutil.rmtree(info)
            self.made.install("app", files={"__editable__.app.pth": f"{site}\n"})
        elif self.home in ("egg-info", "bare egg-info", "develop"):
            shutil.rmtree(info)
            (egg := site / "app-1.0-py3.egg-info").mkdir()
            (egg / "PKG-INFO").write_text("Name: app\nVersion: 1.0\n")
            if self.home == "egg-info":
                listed = [f"../{row}" for row in rows if ".dist-info" not in row]
                (egg / "installed-files.txt").write_text("\n".join([*listed, "PKG-INFO", ""]))

    def _add_links(self):
        made = self.made
        inner = {"package": made.site / "app", "namespace": made.site / "space"}
        outer = {"site-packages": made.site, "lib": made.root / "lib", "bin": made.root / "bin"}
        for kind, path in {**inner, **outer}.items():
            if kind in self.links and path.is_dir():
                target = self.chance.choice([self.folder, self.far]) / f"moved-{kind}"
                shutil.move(path, target)
                path.symlink_to(target)
                self.followed += [] if kind == "package" else [target]
        self.python = made.python
        if "prefix" in self.links:
            (self.folder / "alias").symlink_to(made.root)
            self.python = self.folder / "alias/bin/python"

    def _changes(self):
        version, wheels = self.chance.choice(["1.0", "2.0"]), self.folder / "wheels"
        files = {
            "app/__init__.py": "new = 1",
            "app/kind/now_a_folder.py": "",
            "app/added.py": "",
            "space/app.py": "new = 1",
            f"app-{version}.data/data/share/app.txt": "",
            f"app-{version}.dist-info/entry_points.txt": "[console_scripts]\napp=app:a\n",
            **self.chance.choice([{}, {"shared.txt": "app's"}]),
        }
        more = [change_to(build_wheel(wheels, "extra")), Change("twin", "1.0", None, "wheel")]
        first = change_to(build_wheel(wheels, "app", version, files), "1.0")
        return [first, *self.chance.sample(more, self.chance.randrange(3))]

    def state(self):
        return {
            folder / path: what
            for folder in (self.folder, self.far)
            for path, what in state_of(folder).items()
        }

    def outside(self):
        state = self.state().items()
        return {p: what for p, what in state if not any(map(p.is_relative_to, self.followed))}

    def repair(self, **options):
        carry_out(scene_with(self.runtime), self.changes, **options)

    def undo(self):
        return transaction.undo(scene_with(self.runtime), False, lambda _: None)


@pytest.fixture
def far(tmp_path):
    """Yield a folder on another file system, if there is one to write to."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tmp_path
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        yield Path(folder)


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost(seed, tmp_path, far, monkeypatch):
    layout = Layout(seed, tmp_path / "world", far, monkeypatch)
    before, outside = layout.state(), layout.outside()
    if layout.home in REFUSED:
        with pytest.raises(StepFailed, match=r"outside this environment|does not list the files"):
            layout.repair()
        assert layout.state() == before
        return

    replay_the_installer(monkeypatch, tmp_path / "replay")
    layout.repair()
    check = "import app, space.app, space.other; app.new, space.app.new"
    subprocess.run([layout.python, "-B", "-c", check], check=True)
    assert len(list(layout.made.site.glob("app-*-info"))) == 1
    assert (layout.made.site / "shared.txt").exists()
    assert layout.outside() == outside
    newer = layout.made.install("newer", files={"newer.py": "from app import new"})
    repaired = layout.state()
    with pytest.raises(AbicheckError, match="newer would no longer import"):
        layout.undo()
    assert layout.state() == repaired
    (layout.made.site / "newer.py").write_text("import space.other")
    assert {row.result for row in layout.undo()} == {"done"}
    shutil.rmtree(newer)
    (layout.made.site / "newer.py").unlink()
    assert layout.state() == before

    with pytest.raises(StepFailed, match="it fails"):
        layout.repair(verify=lambda: "it fails")
    assert layout.state() == before

    monkeypatch.setattr(os, "fsync", id)  # A kill loses nothing that a flush would save.
    monkeypatch.setattr(transaction, "users_of", lambda _: [])
    for step in itertools.count():
        if not at_step(step, die, lambda: (layout.repair(), layout.undo())):
            break
        assert layout.outside() == outside, step
        assert {row.result for row in layout.undo()} <= {"done"}, step
        assert layout.state() == before, step
    assert step > 50
