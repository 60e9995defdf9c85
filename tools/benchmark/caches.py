"""How a scan grows with the entries in Triton's cache, beside reading the same files."""

import argparse
import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.measure import Figure, Job, joint_megabytes, race

_SIZES = (5_000, 50_000)
_LAUNCHERS = 10  # One entry in this many is a launcher library.
_MOST_MEGABYTES = 200
_MOST_GROWTH = 12
_PROGRAM = Path(__file__).parents[2] / "tests/kinds/caches/programs/triton_kernel.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", required=True, type=os.path.abspath, help="an interpreter with Triton"
    )


def _fill(cache: Path, kernel: Path, launcher: Path, entries: int) -> None:
    """Copy a real kernel and a real launcher under other keys."""
    for number in range(entries):
        key = base64.b32encode(hashlib.sha256(str(number).encode()).digest()).decode().rstrip("=")
        if number % _LAUNCHERS == 0:
            shutil.copytree(launcher, cache / key)
            continue
        folder = Path(shutil.copytree(kernel, cache / key, copy_function=shutil.copyfile))
        group = next(folder.glob("__grp__*"))
        members = {path.name: str(path) for path in folder.iterdir() if path != group}
        group.write_text(json.dumps({"child_paths": members}))


def run(arguments: argparse.Namespace) -> list[Figure]:
    with tempfile.TemporaryDirectory() as temporary:
        real = Path(temporary, "real")
        env = {**os.environ, "TRITON_CACHE_DIR": str(real)}
        subprocess.run([arguments.python, _PROGRAM], env=env, check=True, capture_output=True)
        kernel, launcher = (next(real.glob(pattern)).parent for pattern in ("*/__grp__*", "*/*.so"))
        figures, seconds = [], []
        for size in _SIZES:
            cache = Path(temporary, str(size))
            _fill(cache, kernel, launcher, size)
            scan = Job(
                [
                    [
                        sys.executable,
                        "-m",
                        "abicheck",
                        "scan",
                        str(cache),
                        "--python",
                        arguments.python,
                    ]
                ]
            )
            read = Job([["find", str(cache), "-name", "*.json", "-exec", "cat", "{}", "+"]])
            ours, peer = race([scan, read], arguments.repeat)
            megabytes = max(ours.megabytes, joint_megabytes(scan))
            seconds.append(ours.seconds)
            figures.append(
                Figure(
                    f"{size:,} entries",
                    f"{ours.seconds:.2f} s, {megabytes:.0f} MB",
                    f"`find` and `cat` of their JSON: {peer.seconds:.2f} s",
                    target=f"under {_MOST_MEGABYTES} MB",
                    met=megabytes < _MOST_MEGABYTES,
                )
            )
    growth = seconds[1] / seconds[0]
    linear = Figure(
        "10 times the entries",
        "",
        "",
        f"{growth:.1f} times the time",
        f"at most {_MOST_GROWTH}",
        growth <= _MOST_GROWTH,
    )
    return [*figures, linear]
