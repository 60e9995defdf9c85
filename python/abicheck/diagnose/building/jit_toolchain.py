"""toolchain: which of Inductor, Triton, FlashInfer and tvm-ffi are used here, to check their tools.

Being installed is not being used: Triton comes with every CUDA build of torch. Every scan asks,
so the checks themselves are imported only for a compiler that is in use.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import caches
from abicheck.diagnose.building.use import Use
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.knowledge.jit_compilers import PROVIDERS
from abicheck.knowledge.packages import HABITS
from abicheck.system.paths import is_within, names_in


def diagnose(scene: Scene, paths: Sequence[str] = ()) -> Iterator[Finding]:
    """With `paths`, only a compiler whose cache they cover is checked.

    A fault that two compilers share is reported once.
    """
    seen = set()
    for use, findings in _checks(scene, uses(scene, paths)):
        for finding in findings:
            if (finding.code, finding.advice) not in seen:
                seen.add((finding.code, finding.advice))
                yield replace(finding, evidence=(*finding.evidence, use.evidence))


def news(findings: Sequence[Finding], known: Sequence[Finding]) -> list[Finding]:
    """Leave out the faults that another check has reported."""
    seen = {(finding.code, finding.advice) for finding in known}
    return [finding for finding in findings if (finding.code, finding.advice) not in seen]


def uses(scene: Scene, paths: Sequence[str] = ()) -> dict[str, Use]:
    roots, found = caches.roots_in_use(scene), {}
    for kind, providers in PROVIDERS.items():
        filled = [r for r in roots.get(kind, ()) if _is_covered(r, paths) and _has_entries(r)]
        users = [] if paths else [name for name, h in HABITS.items() if kind in h.always_compiles]
        packages = tuple(filter(scene.installed.distribution, users))
        # A cache in the home folder may be the work of another environment.
        installed = filter(None, map(scene.installed.distribution, providers))
        if (filled or packages) and (provider := next(installed, None)):
            found[kind] = Use(provider, packages, tuple(filled))
    return found


def _is_covered(root: str, paths: Sequence[str]) -> bool:
    named = map(os.path.abspath, paths)
    return not paths or any(is_within(root, path) or is_within(path, root) for path in named)


def _has_entries(root: str) -> bool:
    """A mere import makes Inductor's folder, and may put a library directly into tvm-ffi's."""
    return any(names_in(os.path.join(root, name)) for name in names_in(root))


def _checks(scene: Scene, used: dict[str, Use]) -> Iterator[tuple[Use, Iterator[Finding]]]:
    if not used:
        return
    from abicheck.diagnose.building import cxx_builders, triton_toolchain

    if use := used.get("triton"):
        yield use, triton_toolchain.diagnose(scene, use)
    if use := used.get("inductor"):
        yield use, cxx_builders.inductor(scene, use)
    if use := used.get("flashinfer"):
        yield use, cxx_builders.flashinfer(scene, use)
    if use := used.get("tvm_ffi"):
        yield use, cxx_builders.tvm_ffi(scene, use)
