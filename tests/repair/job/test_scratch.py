"""The throw-away copy takes any change, and never passes one on to what it links to."""

from abicheck.repair.job.scratch import Scratch
from abicheck.sources.live.read import read_runtime
from support.changing import state_of
from support.venvs import Venv


def test_a_link_and_a_folder_can_take_each_others_place(tmp_path):
    real, new = Venv(tmp_path / "env"), tmp_path / "new"
    real.install("app", files={"app/share/a.txt": "old", "app/share/__pycache__/a.pyc": ""})
    (new / "data/__pycache__").mkdir(parents=True)
    (new / "data/a.txt").write_text("new")
    (new / "share").symlink_to(new / "data")
    before = state_of(real.root), state_of(new)
    scratch = Scratch(read_runtime(str(real.python)).python, str(tmp_path / "copy"))
    folder, seen = real.site / "app/share", tmp_path / scratch.site / "app/share/a.txt"
    for _ in range(2):
        scratch.exchange({str(folder): str(new / "share"), str(folder / "a.txt"): None})
        assert seen.read_text() == "new"
        scratch.exchange({})
        assert seen.read_text() == "old"
    assert (state_of(real.root), state_of(new)) == before


def test_a_new_relative_link_leads_to_the_copys_file(tmp_path):
    real = Venv(tmp_path / "env")
    (real.root / "lib/libcore.so").write_text("core")
    (tmp_path / "link").symlink_to("../../../libcore.so")
    scratch = Scratch(read_runtime(str(real.python)).python, str(tmp_path / "copy"))
    scratch.exchange({str(real.site / "app/libcore.so"): str(tmp_path / "link")})
    assert (tmp_path / scratch.site / "app/libcore.so").read_text() == "core"
