"""A scan and a log get their advice from one place, and only that place writes install commands."""

import ast
import itertools
import re
from dataclasses import replace
from pathlib import Path

import pytest

import abicheck
from abicheck.advice.adviser import advise
from abicheck.advice.setup import MachineSetup
from abicheck.diagnose import gpu_arch
from abicheck.findings.actions import Install, Uninstall
from abicheck.knowledge import torch_builds
from abicheck.knowledge.architectures import Sm
from abicheck.logs.facts import Facts
from abicheck.logs.rules import RULES
from abicheck.machine.runtime import Gpu
from abicheck.sources.live.read import read_runtime
from support import failure_logs as logs
from support.scenes import scene_with

GPUS = (35, 50, 61, 70, 75, 80, 86, 89, 90, 100, 120, 121)
DRIVERS = (None, "470.82.01", "525.60.13", "550.54.15", "570.86.10", "580.65.06")


def first_actions(finding, setup):
    return next(advise(finding.advice, setup)).actions


@pytest.mark.parametrize("torch", ["2.6.0+cpu", "2.14.1+cpu", "2.16.0+cpu"])
def test_a_scan_and_a_log_of_one_machine_get_equal_actions(venv, torch):
    files = {"torch/__init__.py": "", "torch/version.py": f"__version__ = {torch!r}"}
    venv.install("torch", torch, files)
    venv.install("torchvision"), venv.install("torchaudio")
    runtime, compared = read_runtime(str(venv.python)), 0
    frames = logs.traceback("torch/cuda/__init__.py", site=str(venv.site))
    for gpu, driver in itertools.product(GPUS, DRIVERS):
        scene = scene_with(replace(runtime, gpus=(Gpu(Sm(gpu), ""),), driver=driver))
        (scanned,) = gpu_arch.cpu_only_torch(scene, [])
        log = f"{frames}AssertionError: Torch not compiled with CUDA enabled{logs.torch(torch)}"
        log += f"Your GPU has compute capability {Sm(gpu).capability}\n".replace("compute ", "")
        log += f"Driver Version: {driver}\n" if driver else ""
        logged = abicheck.explain(log).findings[0]
        actions = first_actions(scanned, MachineSetup(scene))
        assert actions == first_actions(logged, Facts(log)), (gpu, driver)
        for action in actions[:1]:
            version, label = action.requirements[0][7:].partition("+")[0], action.origin[-5:]
            assert torch_builds.build_of(f"{version}+{label}").runs_on(Sm(gpu))
            compared += 1
    assert compared > len(GPUS) * len(DRIVERS) * 0.6


def test_no_rule_removes_a_package_before_it_has_looked_for_the_replacement():
    facts = Facts(logs.traceback("a.py") + logs.torch("2.8.0+cu128"))
    advices = (a for r in RULES for a in (r.finding.advice, *(case.advice for case in r.cases)))
    for remedy in (remedy for advice in advices for remedy in advise(advice, facts)):
        changes = [type(step) for step in remedy.actions if isinstance(step, (Install, Uninstall))]
        assert Install not in changes or changes[0] is Install, remedy.summary


def test_only_the_speller_writes_an_install_command():
    source = Path(abicheck.__file__).parent
    command = (
        r"(?:\b(?:pip|conda|mamba|apt-get|brew|winget) (?:un)?install|(?:uv|poetry|pixi) add) "
    )
    # These hold the text that logs show, which is searched for.
    readers = ("advice/spell/", "logs/facts.py", "logs/tidy.py")
    found = []
    for path in source.rglob("*.py"):
        if path.relative_to(source).as_posix().startswith(readers):
            continue
        calls = (n for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.Call))
        for call in calls:
            name = ast.unparse(call.func).rpartition(".")[2]
            if name in ("Fix", "Run", "run", "Script", "command"):
                words = re.sub(r"[\"',()]+ *", " ", ast.unparse(call))
                found += [f"{path.name}: {words}"] if re.search(command, words) else []
    assert found == []
