"""From an entry's findings to the cheapest sound repair."""

import os
from typing import Literal, NamedTuple

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Report
from abicheck.findings.codes import CODES
from abicheck.kinds.caches.shared.build_file import FILE_NAME, NINJA_DEPS
from abicheck.kinds.caches.torch_extensions.entries import Entry
from abicheck.repair.caches.swap import NINJA_LOG
from abicheck.system.paths import modified, names_in

Action = Literal["relink", "recompile", "clear"]


class Plan(NamedTuple):
    action: Action
    causes: tuple[Finding, ...]
    leftovers: tuple[str, ...] = ()  # what "clear" removes


def calls_for_rebuild(finding: Finding) -> bool:
    only_a_warning = finding.severity != "error" and finding.family != "jit-cache"
    return CODES[finding.code].cure is not None and not only_a_warning


def plans_for(entry: Entry, report: Report, scene: Scene) -> list[Plan]:
    """Return the repairs that an entry needs, given a scan that covers it."""
    if entry.build is None or entry.output is None:
        return []  # nothing says how it was built, so nothing would replace what we removed
    listed = (binary for binary in report.binaries if binary.path in entry.binaries)
    by_file = {b.path: tuple(filter(calls_for_rebuild, b.findings)) for b in listed}
    own = tuple(f for f in report.findings if f.path in (entry.folder, entry.output))
    causes = (*by_file.pop(entry.output or "", ()), *filter(calls_for_rebuild, own))
    plans = []
    # torch builds a NAME_v1.so, or NAME.so after one, again before it loads it.
    if earlier := {path: found for path, found in by_file.items() if found}:
        plans.append(
            Plan("clear", next(iter(earlier.values())), tuple(map(os.path.basename, earlier)))
        )
    if not causes:
        return plans
    on_windows = scene.runtime.uses_msvc
    if on_windows or (entry.half_built and not all(map(os.path.exists, entry.build.sources))):
        outputs = [os.path.basename(step.output) for step in entry.build.steps]
        made = {*outputs, *(f"{name}.d" for name in outputs), FILE_NAME, NINJA_DEPS, NINJA_LOG}
        products = tuple(name for name in names_in(entry.folder) if name in made)
        return [*plans, Plan("clear", causes, products)]
    only_the_runtime = all(CODES[cause.code].cure == "relink" for cause in causes)
    relink = only_the_runtime and not _has_stale_objects(entry, scene)
    return [*plans, Plan("relink" if relink else "recompile", causes)]


def _has_stale_objects(entry: Entry, scene: Scene) -> bool:
    torch, link = scene.runtime.torch, entry.build.link if entry.build else None
    dates = (modified(os.path.join(entry.folder, name)) for name in (link.inputs if link else ()))
    return any(date is None or date < ((torch and torch.installed_at) or 0) for date in dates)
