"""Regenerates knowledge/torch_facts.json from package indexes and from by_hand.py.

A published wheel never changes, so only the wheels that the file lacks are opened.
"""

# ruff: noqa: E402
import argparse
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

# Run as `python tools/torch_facts`, the package itself is not on the path.
sys.path[0] = str(Path(__file__).resolve().parent.parent)

from torch_index import registry

from abicheck.knowledge.cuda_libraries import LIBRARIES, build_label
from abicheck.knowledge.torch_facts import PATH
from abicheck.knowledge.torch_wheels import TORCH_INDEX
from abicheck.system.text import minor_release, numbers
from torch_facts import by_hand, published
from torch_facts.published import Wheel

OLDEST = Version("1.7")
Rows = dict[str, str]
Table = dict[str, Rows]


def _pythons(wheels: Iterable[Wheel]) -> str:
    return " ".join(sorted({wheel.python for wheel in wheels if wheel.python}, key=numbers))


def _torch_wheels(index: str) -> dict[tuple[str, Version], list[Wheel]]:
    """Return torch's wheels by platform and version."""
    found = defaultdict(list)
    for wheel in published.wheels(index, "torch"):
        if wheel.version >= OLDEST and wheel.python:
            found[wheel.platform, wheel.version].append(wheel)
    return found


def _what_it_brings(requirements: list[Requirement], cuda: str | None) -> Rows:
    """Return the Triton and NVIDIA's libraries that these requirements of torch install."""
    triton = [pin.version for r in requirements if r.name == "triton" for pin in r.specifier]
    projects = {re.sub(r"-cu\d+$", "", r.name) for r in requirements}
    extras = {extra for r in requirements if r.name == "cuda-toolkit" for extra in r.extras}
    if any(r.name == "nvidia-cusparse-cu12" for r in requirements):
        projects.add("nvidia-nvjitlink")  # That wheel requires it.
    stems = [
        library.stem
        for library in LIBRARIES
        if library.project in projects
        or extras & {library.stem, library.project.removeprefix("nvidia-")}
        if not library.dropped_in or numbers(cuda or "") < numbers(library.dropped_in)
    ]
    return {"triton": minor_release("".join(triton[:1])), "nvidia": " ".join(sorted(stems))}


def read_pypi(index: str, facts: dict[str, Table]) -> None:
    """Record the build that PyPI has of each release, with its Pythons and what it brings."""
    known, facts["pypi"] = facts["pypi"], defaultdict(dict)
    for (platform, version), wheels in _torch_wheels(index).items():
        build = next((b for b in known.get(platform, ()) if b.startswith(f"{version}+")), None)
        if not build:
            print(f"{platform}: reading torch {version}", file=sys.stderr)
            build = f"{version}+{build_label(published.cuda_of(wheels[0]))}"
        facts["pypi"][platform][build] = _pythons(wheels)
        if platform == "linux-x86_64" and str(version) not in facts["brings"]:
            wanted, cuda = published.requirements(wheels[0]), published.cuda_of(wheels[0])
            facts["brings"][str(version)] = _what_it_brings(wanted, cuda)


def read_torchs_index(index: str) -> Table:
    """Return the Pythons of each CPU and CUDA build on PyTorch's index."""
    table: Table = defaultdict(dict)
    for (platform, version), wheels in _torch_wheels(index).items():
        label = version.local or ""
        if label == "cpu" or label.removeprefix("cu").isdigit():
            table[platform][str(version)] = _pythons(wheels)
    return table


def read_declared_torch(index: str, package: str, known: Rows) -> Rows:
    """Return the specifier for torch that each release of a package declares."""
    wheels = published.wheels(index, package)
    one_each = {str(w.version): w for w in wheels if w.platform == "linux-x86_64"}
    for version in one_each.keys() - known.keys():
        print(f"reading {package} {version}", file=sys.stderr)
        wanted = published.requirements(one_each[version])
        known[version] = "".join(str(r.specifier) for r in wanted if r.name == "torch")
    return {version: known[version] for version in one_each}


def read_minor_releases(index: str, package: str) -> Rows:
    """Return the last version of each of a package's minor releases."""
    versions = sorted(wheel.version for wheel in published.wheels(index, package))
    return {minor_release(str(version)): str(version) for version in versions}


def gpus_of_builds(facts: dict[str, Table]) -> Table:
    """Return the architectures of each CUDA build. Exit if by_hand.py has none for one."""
    table: Table = defaultdict(dict)
    for platform, rows in (*facts["pypi"].items(), *facts["index"].items()):
        for version, label in (build.split("+") for build in rows if "+cpu" not in build):
            lists = [
                gpus
                for labels, first, gpus in by_hand.GPUS[platform]
                if label in labels.split() and numbers(version) >= numbers(first)
            ]
            if not lists:
                sys.exit(f"add the GPUs of torch {version}+{label} for {platform} to by_hand.py")
            table[platform][f"{minor_release(version)}+{label}"] = lists[-1]
    return table


def pairings(facts: dict[str, Table]) -> Table:
    """Return, for each package and torch, a specifier for the releases that go with that torch.

    A key such as "2.16.*" stands for the patch releases that the newest torch has yet to get.
    """
    newest = minor_release(max(facts["brings"], key=numbers))
    torches = {version: version for version in facts["brings"]} | {f"{newest}.*": f"{newest}.99"}
    table: Table = defaultdict(dict)
    for package in {*facts["declared"], *by_hand.TORCH_OF_RELEASES}:
        declared = facts["declared"].get(package, {}) | by_hand.TORCH_OF_RELEASES.get(package, {})
        for key, torch in torches.items():
            if found := _last_fitting(declared, torch):
                first, last = found[0], found[-1]
                table[package][key] = f"=={last}" if first == last else f">={first},<={last}"
    return table


def _last_fitting(declared: Mapping[str, str | None], torch: str) -> list[str]:
    """Return the last unbroken run of releases that accept this torch, oldest first.

    An earlier run is of releases that promised every later torch before that could be kept.
    """

    def accepts(release: str) -> bool:
        return bool(wanted := declared[release]) and torch in SpecifierSet(wanted)

    runs = [list(run) for fits, run in groupby(sorted(declared, key=_order), accepts) if fits]
    return runs[-1] if runs else []


def _order(key: str) -> tuple[tuple[int, ...], str]:
    return numbers(key), key


def _sorted(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: _sorted(value[key]) for key in sorted(value, key=_order)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/torch_facts", description=__doc__)
    parser.add_argument("--index", help="the URL of PyPI or a mirror (default: pip's index)")
    torchs = parser.add_mutually_exclusive_group()
    torchs.add_argument("--torch-index", default=TORCH_INDEX, help="the URL of PyTorch's index")
    torchs.add_argument("--no-torch-index", action="store_true", help="keep its rows as they are")
    parser.add_argument("--file", type=Path, default=Path(PATH), help="the file to update")
    arguments = parser.parse_args()
    index = arguments.index or registry.index_url()
    facts: dict[str, Table] = defaultdict(dict)
    if arguments.file.exists():
        facts.update(json.loads(arguments.file.read_text()))

    read_pypi(index, facts)
    for package in by_hand.DECLARE_THEIR_TORCH:
        known = facts["declared"].get(package, {})
        facts["declared"][package] = read_declared_torch(index, package, known)
    facts["ports"] = {"triton-windows": read_minor_releases(index, "triton-windows")}
    if not arguments.no_torch_index:
        try:
            facts["index"] = read_torchs_index(arguments.torch_index) or sys.exit(
                f"{arguments.torch_index} lists no build of torch"
            )
            facts["sources"]["index"] = {"every row": "its own listing"}
        except OSError as error:
            print(f"kept the rows of PyTorch's index, which gave: {error}", file=sys.stderr)
    facts["gpus"], facts["pairings"] = gpus_of_builds(facts), pairings(facts)
    arguments.file.write_text(json.dumps(_sorted(facts), indent=1) + "\n")


if __name__ == "__main__":
    main()
