"""A rebuilt library must pass the scan, and really load in the target interpreter."""

import os

from abicheck.binary.model import Binary
from abicheck.diagnose.caches import CacheEntry
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Finding
from abicheck.knowledge import gcc
from abicheck.packages import modules
from abicheck.repair.caches import obstacles
from abicheck.system import process

_TIME_LIMIT = 300
_LOAD = """
import sys
del sys.path[0]
import ctypes, importlib.util, os
path, module, supplier, *first = sys.argv[1:]
for library in first:
    ctypes.CDLL(library)
if importlib.util.find_spec("torch"):
    import torch
if supplier:
    ctypes.CDLL(supplier, ctypes.RTLD_GLOBAL)
if module:
    spec = importlib.util.spec_from_file_location(module, path)
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
else:
    ctypes.CDLL(path)
os._exit(0)  # tearing torch down takes a third as long as importing it
"""


def errors_in(path: str, scene: Scene, entry: CacheEntry | None = None) -> list[Finding]:
    fresh = scene.afresh(scene.installed)  # the file may have just been rewritten
    findings = Judge(fresh).verdict(Target(path, entry is None, entry)).findings
    return [finding for finding in findings if finding.severity == "error"]


def load(path: str, scene: Scene, supplier: str | None = None) -> process.Outcome:
    binary = scene.files.read(path)
    is_module = isinstance(binary, Binary) and modules.is_extension_module(path, binary)
    # A live job may hold another libstdc++ than a fresh interpreter would get.
    first = [
        p for p in scene.runtime.loaded if os.path.basename(p).startswith(gcc.RUNTIME_LIBRARIES)
    ]
    arguments = [path, modules.stem_of(path) if is_module else "", supplier or "", *first]
    return process.run(
        [scene.runtime.python.executable, "-B", "-c", _LOAD, *arguments],
        timeout=_TIME_LIMIT,
        env={**os.environ, "ABICHECK": "off"},
    )


def require_sound(path: str, scene: Scene, entry: CacheEntry | None = None) -> None:
    """Raise unless the file passes a scan and loads. With `entry`, load it as its owner would."""
    if errors := errors_in(path, scene, entry):
        raise obstacles.failed(f"the rebuilt file is broken too: {errors[0].message}")
    fresh = scene.afresh(scene.installed)
    if entry and not Target(path, entry=entry).load_in(fresh).resolution.loads:
        return  # It lacks something that the scan excuses, such as the driver on a login node.
    outcome = load(path, fresh, entry.supplier if entry else None)
    if not outcome.ok:
        raise obstacles.failed(
            f"the rebuilt file does not load: Python {outcome.ending}", outcome.stderr
        )
