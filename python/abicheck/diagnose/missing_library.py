"""missing-library: a needed library that is not CUDA's is not found."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case
from abicheck.diagnose.copies import copies_of
from abicheck.diagnose.platform_diagnosis import diagnosis_of
from abicheck.findings import Evidence, Finding, Fix
from abicheck.knowledge.symbols import is_bundled_name, name_key
from abicheck.loader.process import MissingLibrary, Rejected
from abicheck.system.text import listed


def diagnose(case: Case) -> Iterator[Finding]:
    problems = case.claim(MissingLibrary)
    if not problems:
        return
    names = list(dict.fromkeys(problem.name for problem in problems))
    evidence, nearby = search(case, problems)
    fix = remedies.first_of(restore(case, names), nearby, _install(case, names))
    yield replace(not_found(names, fix), evidence=evidence, tried=tried(problems))


def not_found(names: Sequence[str], fix: Fix) -> Finding:
    message = f"needs {listed(names)}, which the loader does not find"
    return Finding("missing-library/not-found", message, fix=fix, library=names[0])


def tried(problems: Sequence[MissingLibrary]) -> tuple[str, ...]:
    paths = (os.path.normpath(attempt.path) for problem in problems for attempt in problem.tried)
    return tuple(dict.fromkeys(paths))


def search(
    case: Case, problems: Sequence[MissingLibrary]
) -> tuple[tuple[Evidence, ...], Fix | None]:
    """Where the loader looked and where a copy lies, with the fix if those copies would do."""
    evidence = list(case.needed_by(problems))
    for attempt in problems[0].tried:
        skipped = f"; it {attempt.skipped_because}" if attempt.skipped_because else ""
        evidence.append(
            Evidence("tried", f"{os.path.normpath(attempt.path)} ({attempt.route}{skipped})")
        )
    names = dict.fromkeys(problem.name for problem in problems)
    copies = [path for name in names if (path := next(copies_of(name, case), None))]
    evidence += [Evidence("a copy is", path) for path in copies]
    folders = list(dict.fromkeys(map(os.path.dirname, copies)))
    fix = diagnosis_of(case.scene).search_path_fix(case, problems, folders) if folders else None
    return tuple(dict.fromkeys(evidence)), fix


def restore(case: Case, names: Sequence[str]) -> Fix | None:
    """Reinstall the distribution whose records list a library that is gone."""
    scene, own = case.scene, case.target.distribution
    recorded = {path for name in names for path in scene.installed.named(name)}
    if own and own not in scene.installed.distributions:
        keys = set(map(name_key, names))
        recorded.update(p for p in own.binaries if name_key(os.path.basename(p)) in keys)
    lost = {path for path in recorded if not scene.files.is_file(path)}
    for owner in filter(None, (own, *scene.installed.distributions)) if lost else ():
        if path := next(filter(lost.__contains__, owner.binaries), None):
            fix = remedies.reinstall(scene, owner)
            return fix._replace(summary=f"{fix.summary}, which has lost {os.path.basename(path)}")
    return None


def _install(case: Case, names: list[str]) -> Fix:
    if any(map(is_bundled_name, names)):
        return remedies.fresh_copy(case)
    return diagnosis_of(case.scene).library_install_fix(case.runtime, names)


def hides_symbols(case: Case) -> bool:
    """Whether a library is absent, so that an undefined symbol may be one of its own."""
    return any(
        isinstance(p, MissingLibrary) or _is_unmapped(p, case) for p in case.resolution.problems
    )


def _is_unmapped(problem: object, case: Case) -> bool:
    return isinstance(problem, Rejected) and all(
        x.path != problem.path for x in case.resolution.closure
    )
