"""What if this runtime had another torch release? Nothing is installed or downloaded."""

import os
import re
from dataclasses import replace

from abicheck.diagnose.scene import Scene
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.knowledge.torch_facts import KNOWN_UP_TO
from abicheck.knowledge.torch_index import Release, index_for
from abicheck.machine.runtime import Runtime, Torch
from abicheck.sources.indexed import IndexedTorch
from abicheck.system.errors import AbicheckError
from abicheck.system.text import numbers


def with_torch(scene: Scene, version: str) -> Scene:
    """Return the scene with PyPI's build of that release. If it is not indexed, none is judged."""
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}(?!\d)[\w.]{0,60}(\+[\w.]{1,60})?", version):
        raise AbicheckError(f"{version!r:.60} is not a torch version; give it like 2.9 or 2.9.1")
    runtime = scene.runtime
    index = index_for(runtime.platform.system, runtime.platform.machine)
    public, _, label = version.partition("+")
    release = index.release(public) if index else None
    site = next(iter(runtime.python.site_folders), os.path.abspath(os.sep + "site-packages"))
    root = runtime.torch.root if runtime.torch else os.path.join(site, "torch")
    assumed = (*runtime.assumed, "torch")
    if index is None or release is None or not _is_that_build(release, label, runtime):
        asked = replace(runtime, torch=Torch(version, root, None), assumed=assumed)
        unknown = Scene(scene.machine._replace(runtime=asked), scene.kinds)
        unknown.obstacle = f"abicheck has no table of torch {version}'s symbols for this machine"
        if numbers(public)[:2] > numbers(KNOWN_UP_TO):
            unknown.obstacle = (
                f"torch {version} is newer than {KNOWN_UP_TO}, the last that abicheck knows"
            )
        if index and release:
            unknown.obstacle = (
                f"only PyPI's {build_label(release.cuda)} build of torch {public} is indexed"
            )
        return unknown
    runtime = replace(runtime, torch=Torch(release.version, root, release.cuda), assumed=assumed)
    files = IndexedTorch(scene, root, index, release)
    return Scene(scene.machine._replace(runtime=runtime, files=files), scene.kinds, scene.installed)


def _is_that_build(release: Release, label: str, runtime: Runtime) -> bool:
    if label:
        return label == build_label(release.cuda)
    # With no label the user means their own kind, and PyPI's may not have its libraries.
    ours = runtime.torch
    return not (ours and (ours.hip or ours.is_xpu or (ours.cuda and not release.cuda)))
