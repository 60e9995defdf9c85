"""A relink repair, verification included, beside deleting the entry and rebuilding it."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.fused_adam import add_python, load_job
from benchmark.measure import Figure, Job, once

FACTOR = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_python(parser)
    parser.add_argument(
        "--broken",
        required=True,
        type=os.path.abspath,
        help="an XDG_CACHE_HOME whose fused_adam was built by a compiler too new for the runtime",
    )


def _relinks(command: list[str], env: dict[str, str]) -> bool:
    plan = [*command, "--dry-run", "--format", "json"]
    report = subprocess.run(plan, env={**os.environ, **env}, capture_output=True, check=False)
    repairs = json.loads(report.stdout)["repairs"] if report.stdout else []
    return [repair["action"] for repair in repairs] == ["relink"]


def _repair(python: str, broken: str, repeat: int) -> float:
    times = []
    for _ in range(repeat + 1):
        with tempfile.TemporaryDirectory() as folder:
            cache = Path(folder, "torch_extensions")
            shutil.copytree(Path(broken, cache.name), cache)
            command = [sys.executable, "-m", "abicheck", "repair", str(cache), "--python", python]
            env = {"XDG_CACHE_HOME": folder}
            if not _relinks(command, env):
                sys.exit(f"{broken} must hold one entry, which needs a relink")
            times.append(once(Job([command], env)).seconds)
    return statistics.median(times[1:])  # the first fills the page cache and writes bytecode


def _rebuild(python: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        job = load_job(python, empty)
        rebuilt, loaded = once(job).seconds, once(job).seconds
    return rebuilt - loaded  # Importing torch and DeepSpeed is no part of the rebuild.


def run(arguments: argparse.Namespace) -> list[Figure]:
    ours = _repair(arguments.python, arguments.broken, arguments.repeat)
    rebuild = statistics.median(_rebuild(arguments.python) for _ in range(arguments.repeat))
    return [
        Figure(
            "relink `fused_adam`",
            f"{ours:.2f} s",
            f"rebuild: {rebuild:.1f} s",
            f"{rebuild / ours:.1f} times as fast",
            f"at least {FACTOR}",
            rebuild / ours >= FACTOR,
        )
    ]
