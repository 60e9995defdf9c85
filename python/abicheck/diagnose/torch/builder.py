"""Works out which torch release built a binary, from the file and from what is recorded of it.

A binary that uses torch's C++ ABI is safe only with the minor release that built it. A class can
change its layout and keep its name, so symbols that resolve prove nothing.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from abicheck.binary.model import Binary
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.torch import torch_release
from abicheck.findings import BinaryReport, Severity
from abicheck.knowledge import torch_wheels
from abicheck.knowledge.symbols import is_bundled_name, is_torch_library
from abicheck.knowledge.torch_index import assert_index
from abicheck.packages import modules
from abicheck.packages.distribution import Distribution
from abicheck.packages.inventory import conda_packages
from abicheck.system.paths import is_within
from abicheck.system.text import listed, minor_release, numbers

_LARGEST_RECORD = 64 << 20


class Clue(NamedTuple):
    text: str
    minors: Sequence[str]  # the releases that it leaves possible
    severity: Severity | None = None  # of running on another; None if it only narrows the choice


class Builder(NamedTuple):
    minors: tuple[str, ...]  # the releases that can have built it; empty if nothing tells
    objection: Clue | None = None  # the first reason to think that the runtime's torch did not


def is_tied_to_a_release(path: str, binary: Binary, scene: Scene) -> bool:
    """Return whether a binary uses the C++ ABI of the runtime's torch, and is no part of that."""
    torch = scene.runtime.torch
    if not (torch and modules.links_torch(binary)):
        return False
    if is_within(path, torch.root) or is_torch_library(path):
        return False
    if all(map(is_bundled_name, filter(is_torch_library, binary.needed))):  # It has its own torch.
        return False
    owner = scene.installed.package_of(path).distribution
    is_torchs = owner is not None and owner.name == "torch"
    return not is_torchs and torch_release.uses_cxx_abi(torch_release.torch_imports(binary))


def builder_of(target: Target, binary: Binary, scene: Scene) -> Builder:
    """Narrow the releases down clue by clue. A clue that contradicts the earlier ones is dropped.

    Most binaries show the installed release by their symbols, and then nothing more is read.
    """
    version = scene.runtime.torch.version if scene.runtime.torch else ""
    ours = minor_release(version)
    found: tuple[str, ...] = ()
    objection = None
    for clue in _clues(target, binary, scene, version):
        left = tuple(minor for minor in found or clue.minors if minor in clue.minors)
        if left and clue.severity and ours not in clue.minors:
            objection = objection or clue
        found = left or found
        if found == (ours,):
            break
    return Builder(found, objection)


def not_checked(binaries: Sequence[BinaryReport], scene: Scene) -> Iterator[str]:
    """Name what passed on its symbols alone, since nothing shows that this torch built it."""
    ours = minor_release(scene.runtime.torch.version) if scene.runtime.torch else ""
    unsure: dict[str, None] = {}
    for report in binaries:
        built, owner = report.built_for, report.owner
        name = owner.name if owner else os.path.basename(report.path)
        if report.status != "ok" or built.torch == (ours,) or name in unsure:
            continue
        if built.torch is None and built.cxx11abi is None:
            continue
        # A cache entry's date shows whether the installed torch built it.
        if owner and owner.kind == "cache-entry" and "torch" not in scene.runtime.assumed:
            continue
        binary = scene.files.read(report.path)
        if isinstance(binary, Binary) and is_tied_to_a_release(report.path, binary, scene):
            target = Target(report.path, package=scene.installed.package_of(report.path))
            if builder_of(target, binary, scene).minors != (ours,):
                unsure[name] = None
    if unsure:
        yield f"that torch {ours} built {listed(unsure)} (its C++ ABI holds for one release only)"


def _clues(target: Target, binary: Binary, scene: Scene, version: str) -> Iterator[Clue]:
    """Yield what is known of the release that built a binary, the most direct first."""
    owner = target.distribution
    by_symbols = torch_release.with_its_symbols(binary, torch_release.torch_imports(binary))
    yield Clue("its symbols", _with_look_alike(by_symbols or (), version))
    by_headers = _with_look_alike(torch_release.by_assertions(binary), version)
    yield Clue("the lines of torch's headers that its assertions name", by_headers, "error")
    if owner:
        named = torch_wheels.release_in_path(os.path.relpath(target.path, owner.site))
        yield Clue("its path", [named] if named else (), "error")
        labelled = torch_wheels.releases_in_label(owner.version.partition("+")[2])
        ours = [minor for minor in labelled if minor == minor_release(version)]
        yield Clue(f"the version {owner.version}", ours or labelled, "error")
        yield Clue(f"conda's record of {owner.name}", _linked_by_conda(owner, scene), "error")
        pins = owner.requirements_on("torch")
        pinned = _admitted(lambda release: all(pin.admits(release) for pin in pins), version)
        yield Clue("its requirements", pinned if pins else ())
        yield Clue("the rest of its package", _with_look_alike(_of_package(owner, scene), version))
    if "torch" in scene.runtime.assumed and (installed := scene.installed.distribution("torch")):
        # A file that lies apart may be meant for another environment, and a wheel for any.
        is_beside = target.entry or (owner and owner.site == installed.site)
        if is_beside or owner is None:
            text = f"torch {installed.version}, which is installed and has its symbols"
            severity: Severity = "error" if is_beside else "warning"
            yield Clue(text, [minor_release(installed.version)], severity)


def _with_look_alike(minors: Sequence[str], version: str) -> tuple[str, ...]:
    """Add the runtime's own release if it is not indexed, and may look like one of these.

    A nightly or a vendor's build lies between its release and the one before.
    """
    ours, known = minor_release(version), assert_index().minors
    if ours in minors or (ours in known and not torch_wheels.is_vendor_build(version)):
        return tuple(minors)
    earlier = [minor for minor in known if numbers(minor) < numbers(ours)]
    nearest = earlier[-1] if earlier else known[0]
    return tuple(sorted((*minors, ours), key=numbers) if nearest in minors else minors)


def _admitted(admits: Callable[[str], bool], version: str) -> list[str]:
    minors = dict.fromkeys([*assert_index().minors, minor_release(version)])
    return [minor for minor in minors if any(map(admits, torch_wheels.patches_of(minor)))]


def _of_package(owner: Distribution, scene: Scene) -> list[str]:
    """Return the releases that can have built all of a package's binaries."""
    binaries = torch_release.users_of_torch(scene.files, owner.binaries)
    each = [torch_release.by_contents(b, torch_release.torch_imports(b)) for b in binaries]
    return [m for m in assert_index().minors if each and all(m in found for found in each if found)]


def _linked_by_conda(owner: Distribution, scene: Scene) -> list[str]:
    """Return the release that conda's build was linked to, which it records as a dependency."""
    files, prefix = scene.files, scene.runtime.python.prefix
    for package in conda_packages(files, prefix).values() if owner.installer == "conda" else ():
        if package.version == owner.version.partition("+")[0]:
            text = files.text(package.record, _LARGEST_RECORD)
            if os.path.basename(owner.folder) in text:
                return _exact_minors_in(text)
    return []


def _exact_minors_in(record: str) -> list[str]:
    """Read a dependency such as "pytorch >=2.5.1,<2.6.0a0" or "pytorch 2.5.*"."""
    try:
        depends = "\n".join(json.loads(record)["depends"])
    except (KeyError, RecursionError, TypeError, ValueError):
        return []
    pattern = r"(?m)^(?:py|lib)torch (>=|=*)(\d)\.(\d{1,3})(?:[.\d*]*,<\2\.(\d{1,3})[.0a]*(?: |$))?"
    return [
        f"{major}.{minor}"
        for operator, major, minor, below in re.findall(pattern, depends)
        if operator != ">=" or below == str(int(minor) + 1)
    ][:1]
