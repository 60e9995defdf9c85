"""`abicheck explain` on an ordinary log and on huge ones, beside `grep`."""

import argparse
import itertools
import random
import string
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmark.measure import Figure, Job, race

_FAILURE = "ImportError: /env/pkg/_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi\n"
_BLOCK_LINES = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the huge logs")


def _training(rng: random.Random) -> Iterator[str]:
    for step in itertools.count():
        yield f"[rank{step % 8}]: [INFO] step {step} loss {rng.random():.4f} memory {step * 7}\n"


def _progress_bar(_: random.Random) -> Iterator[str]:
    for step in itertools.count():
        yield f"\r{step % 100}%|#####     | {step}/9999999 [00:{step % 60}<10:00, 3.2it/s]"


def _prose(rng: random.Random) -> Iterator[str]:
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    while True:
        yield " ".join(rng.choices(words, k=14)) + "\n"


_KINDS = {
    "a training run": _training,
    "one endless line": _progress_bar,
    "no two lines alike": _prose,
}


def _write(path: Path, lines: Iterator[str], size: int, block_lines: int = _BLOCK_LINES) -> None:
    with open(path, "w") as file:
        for half in (1, 2):
            while file.tell() < size * half // 2:
                file.write("".join(itertools.islice(lines, block_lines)))
            file.write(f"\n{_FAILURE}" if half == 1 else "")


def run(arguments: argparse.Namespace) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        ours = Job([[sys.executable, "-m", "abicheck", "explain", str(log)]], statuses=(1,))
        grep = Job([["grep", "-ciE", "error|undefined symbol|not found", str(log)]])
        _write(log, _training(random.Random(0)), 100_000, block_lines=10)
        (cost,) = race([ours], arguments.repeat)
        figures = [
            Figure(
                "a 100 kB log",
                f"{cost.seconds:.2f} s",
                target="under 0.3 s",
                met=cost.seconds < 0.3,
            )
        ]
        for kind, lines in _KINDS.items():
            _write(log, lines(random.Random(0)), arguments.megabytes * 10**6)
            cost, peer = race([ours, grep], arguments.repeat)
            speed = arguments.megabytes / cost.seconds
            figures.append(
                Figure(
                    f"{arguments.megabytes} MB, {kind}",
                    f"{speed:.0f} MB/s, {cost.megabytes:.0f} MB",
                    f"grep: {arguments.megabytes / peer.seconds:.0f} MB/s, {peer.megabytes:.0f} MB",
                    target="50 MB/s",
                    met=speed >= 50,
                )
            )
    return figures
