"""A change of packages that was recorded in format 1 can be undone whole.

Users have such records, so never edit this one to suit the code.
"""

import json
import os
import shutil

import pytest

from support.changing import state_of
from support.cli import abicheck

RECORD = """{
  "format": 1,
  "token": "0123456789abcdef0123456789abcdef",
  "changes": [["app", "1.0", "2.0"]],
  "kept": [
    ["SITE/app/__init__.py", "app", 3, 1000000000000000000],
    ["SITE/app/gone/x.py", "app", 3, 1000000000000000000],
    ["SITE/app-1.0.dist-info/METADATA", "app", 3, 1000000000000000000],
    ["SITE/app-1.0.dist-info/RECORD", "app", 3, 1000000000000000000]
  ],
  "created": [
    "SITE/app/added/y.py", "SITE/app-2.0.dist-info/METADATA", "SITE/app-2.0.dist-info/RECORD"
  ],
  "new_folders": ["SITE/app/added", "SITE/app-2.0.dist-info"],
  "sites": {"SITE": ["app-1.0.dist-info", "other-1.0.dist-info"]},
  "leftovers": []
}"""


@pytest.fixture
def repaired(venv):
    """Return the record's folder, in an environment as the repair left it, and the state before."""
    site = str(venv.site.relative_to(venv.root))
    text = RECORD.replace("SITE", site)
    record, home = json.loads(text), venv.root / ".abicheck-packages/000001"
    (home / "kept").mkdir(parents=True)
    (home / "record.json").write_text(text)
    venv.install("other", files={"other.py": ""})
    for number, (name, _, _, time) in enumerate(record["kept"]):
        (venv.root / name).parent.mkdir(parents=True, exist_ok=True)
        (venv.root / name).write_text("old")
        os.utime(venv.root / name, ns=(time, time))
        os.link(venv.root / name, home / f"kept/{number}")
    before = state_of(venv.root)
    for name in ("app", "app-1.0.dist-info"):
        shutil.rmtree(venv.site / name)
    (venv.root / "bin/app3.11").write_text("The record foresaw neither this nor INSTALLER.")
    info = venv.install("app", "2.0", {"app/__init__.py": "new = 1", "app/added/y.py": ""})
    with open(info / "RECORD", "a") as listing:
        listing.write("../../../bin/app3.11,,\n")
    after = {name: [] for name in (*(row[0] for row in record["kept"]), *record["created"])}
    for name in after:
        if (venv.root / name).exists():
            status = (venv.root / name).stat()
            after[name] = [status.st_size, status.st_mtime_ns]
    (home / "after.json").write_text(json.dumps(after))
    return home, before


def undo(venv):
    return abicheck("repair", "--packages", "--undo", "--python", venv.python, "--format", "json")


@pytest.mark.parametrize("state", ["verified", "killed in the change", "killed in the undo"])
def test_it_is_undone_whole(venv, repaired, state):
    home, before = repaired
    if state == "killed in the change":
        (home / "after.json").unlink()
    if state == "killed in the undo":
        os.replace(home / "kept/0", venv.site / "app/__init__.py")
    if state != "verified":
        home.rename(home.with_name("pending"))
    result = undo(venv)
    assert (result.status, [row["result"] for row in result.report["repairs"]]) == (0, ["done"])
    assert state_of(venv.root) == before


def test_one_that_kept_nothing_of_the_old_copy_is_refused(venv, repaired):
    path = repaired[0] / "record.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "kept": []}))
    before = state_of(venv.root)
    assert undo(venv).status == 2
    assert state_of(venv.root) == before
