"""toolchain: which of Inductor, Triton, FlashInfer and tvm-ffi are used here, to check their tools.

Being installed is not being used: Triton comes with every CUDA build of torch. Every scan asks,
so the checks themselves are imported only for a compiler that is in use.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import caches
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.knowledge.jit_compilers import PROVIDERS
from abicheck.knowledge.packages import HABITS
from abicheck.packages.distribution import Distribution
from abicheck.system.paths import is_within, names_in


def diagnose(scene: Scene, paths: Sequence[str] = ()) -> list[Finding]:
    """Check the tools of each compiler in use, or of those whose caches `paths` cover.

    A fault that two compilers share is reported once.
    """
    found: list[Finding] = []
    for kind, providers in PROVIDERS.items():
        roots = filter(scene.files.is_folder, caches.kind(kind, scene).roots(scene.runtime))
        filled = [root for root in roots if _is_covered(root, paths) and _has_entries(root)]
        users = [] if paths else [name for name, h in HABITS.items() if kind in h.always_compiles]
        packages = ", ".join(filter(scene.installed.distribution, users))
        # A cache in the home folder may be the work of another environment.
        installed = filter(None, map(scene.installed.distribution, providers))
        if (filled or packages) and (provider := next(installed, None)):
            sign = Evidence("used by", packages) if packages else Evidence("its cache", filled[0])
            for finding in _faults(kind, scene, provider, filled):
                found += news([replace(finding, evidence=(*finding.evidence, sign))], known=found)
    return found


def news(findings: Sequence[Finding], known: Sequence[Finding]) -> list[Finding]:
    """Leave out the faults that another check has reported."""
    seen = {(finding.code, finding.advice) for finding in known}
    return [finding for finding in findings if (finding.code, finding.advice) not in seen]


def _is_covered(root: str, paths: Sequence[str]) -> bool:
    named = map(os.path.abspath, paths)
    return not paths or any(is_within(root, path) or is_within(path, root) for path in named)


def _has_entries(root: str) -> bool:
    """Return whether a cache has a filled subfolder. A mere import leaves files or empty ones."""
    return any(names_in(os.path.join(root, name)) for name in names_in(root))


def _faults(kind: str, scene: Scene, provider: Distribution, roots: list[str]) -> Iterator[Finding]:
    from abicheck.diagnose.building import cxx_builders, triton_toolchain

    if kind == "triton":
        return triton_toolchain.diagnose(scene, provider)
    return cxx_builders.CHECKS[kind](scene, roots)
