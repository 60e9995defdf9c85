"""Plain Python errors that stand for a popular package being absent, or its binary not loading."""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.knowledge.packages import PAIRED_WITH_TORCH
from abicheck.knowledge.recipes import recipe_for
from abicheck.logs.cures import packages, steps
from abicheck.logs.cures.steps import either, fix, install
from abicheck.logs.incident import Incident

# A package that catches the failure of its own import leaves a name unset, or sets it to None.
_LEFT_BEHIND = (
    r"name '\w*(?:_C|_ext|_cuda|_kernels|_fn|_func)' is not defined|"
    r"'NoneType' object (?:is not callable|has no attribute '\w*(?:fwd|bwd|forward|cuda))"
)


def missing_module(incident: Incident) -> Fix | None:
    facts, own = incident.facts, incident.finding.fix
    absent = re.search(r"No module named '?(\w+)(?![\w.])", incident.line)
    module = absent[1] if absent else ""
    package = recipe_for(module)
    if package is None or (own and own.commands) or module not in package.modules[:1]:
        return None
    if package.on_windows and facts.system == "win32":
        return Fix(f"{package.name} has no wheel of its own for Windows: {package.on_windows}")
    if package.name in PAIRED_WITH_TORCH or package.releases:
        return packages.paired(facts, package)
    if package.pinned_by or not package.links_torch:
        wanted = package.pinned_by or package.for_cuda.get(facts.cuda_major or 12, package.name)
        return fix(f"install {package.name}", install(wanted))
    if package.name.startswith("mmcv"):
        return fix("install mmcv for your torch", install("openmim"), "mim install mmcv")
    built = packages.from_source(incident, package, is_installed=False)
    wheel = packages.from_its_page(facts, package)
    summary = f"install {package.name} from its makers' wheels for {steps.your_torch(facts)}"
    return either(wheel and wheel._replace(summary=summary), built)


def python_exception(incident: Incident) -> Finding | None:
    if not re.search(_LEFT_BEHIND, incident.line):
        return None
    package = incident.package
    if package is None or not package.links_torch or package.pinned_by:
        return None
    return replace(
        incident.finding,
        code="toolchain/not-built",
        message=f"{package.name} probably goes on without a compiled module that did not import",
        fix=packages.matching_build(incident, package),
        confidence="possible",
    )
