"""A small environment of the user's own, with a cure above packages that cannot be changed."""

import os
import re
import shutil

from abicheck.diagnose.scene import Scene
from abicheck.index.installer import StepFailed
from abicheck.repair.job import running
from abicheck.repair.job.bench import Bench
from abicheck.repair.job.scratch import moved, script_at, write_script
from abicheck.repair.packages import places, staging
from abicheck.repair.packages.model import Candidate
from abicheck.sources.live.read import read_machine
from abicheck.system import folders
from abicheck.system.paths import names_in

_SECONDS = 120


def make(candidate: Candidate, bench: Bench) -> str:
    """Make the overlay, see that the job passes in it, and return its folder."""
    goal, python = bench.goal, bench.goal.scene.runtime.python
    changes = candidate.changes.values()
    if stuck := [c.name for c in changes if c.kind == "conda" or not c.file]:
        raise StepFailed(
            f"the environment cannot be changed, and no overlay can replace {stuck[0]}"
        )
    pins = " ".join(sorted(f"{c.name}=={c.new}" for c in changes))
    root = folders.state("overlays", folders.key(f"{places.root_of(python)} {pins}"))
    is_new = not os.path.isdir(root)  # An earlier one with the same cure may be in use.
    try:
        if is_new:
            _fill(root, [change.file for change in changes if change.file], bench)
        assert bench.job
        goal.say("running the command in the overlay")
        if failure := bench.for_real(bench.job.elsewhere(python, root, goal.resolver.new_folder())):
            raise StepFailed(f"the command still fails in an overlay: {failure}")
    except BaseException:
        if is_new:
            shutil.rmtree(root, ignore_errors=True)
        raise
    return root


def _fill(root: str, wheels: list[str], bench: Bench) -> None:
    goal, python = bench.goal, bench.goal.scene.runtime.python
    words = [python.executable, "-m", "venv", "--without-pip", "--prompt", "overlay", root]
    if (ran := running.run(words, os.environ, _SECONDS, goal.say)).status != 0:
        raise StepFailed(f"no overlay can be made: {ran.log.strip()[-300:]}")
    site = places.own_sites(read_machine(f"{root}/bin/python").runtime.python)[0]
    below = filter(
        None, (python.user_site in python.path and python.user_site, *python.site_folders)
    )
    with open(os.path.join(site, "below.pth"), "w", encoding="utf-8") as file:
        file.write("import site" + "".join(f"; site.addsitedir({at!r})" for at in below) + "\n")
    scene = Scene(read_machine(f"{root}/bin/python"), goal.scene.kinds)
    os.mkdir(journal := places.journal_of(scene.runtime.python))
    staging.stage(scene, wheels)
    staging.install(scene, wheels)
    shutil.rmtree(journal)
    programs = os.path.dirname(python.executable)
    for name in {*names_in(programs)} - {*names_in(f"{root}/bin")}:
        text = script_at(os.path.join(programs, name)) or ""
        if re.search(rf"{re.escape(root)}/bin/python", (text := moved(text, python, root))[:1000]):
            write_script(f"{root}/bin/{name}", text)
