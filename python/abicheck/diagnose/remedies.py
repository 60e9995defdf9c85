"""Fixes that several families share. Which one applies depends on who owns the binary."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from abicheck.diagnose import commands, from_source, local_plan
from abicheck.diagnose.case import Case
from abicheck.diagnose.commands import Where
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import (
    CurePackages,
    Install,
    Rebuild,
    SetAside,
    Unlock,
    actions_of,
    prepend_to_variable,
    set_variable,
    step,
)
from abicheck.knowledge import torch_wheels
from abicheck.knowledge.packages import NOT_BUILT_BY_PIP, paired_release
from abicheck.knowledge.recipes import recipe_for
from abicheck.loader.process import Loaded, Problem
from abicheck.machine.runtime import Runtime
from abicheck.packages.distribution import Distribution
from abicheck.packages.project import project_of
from abicheck.packages.requirement import Requirement
from abicheck.system.text import listed


def first_of(*fixes: Fix | None) -> Fix:
    """The first that applies, with the rest as its alternatives. The last must apply."""
    best, *others = (fix for fix in fixes if fix)
    rest = (f._replace(alternatives=()) for f in others if f.commands not in ((), best.commands))
    return best._replace(alternatives=(*best.alternatives, *rest))


def is_rebuild(fix: Fix) -> bool:
    return any(isinstance(action, Rebuild) for action in actions_of(fix))


def without(kind: type, finding: Finding) -> Finding:
    """Drop a fix with this kind of action, which would be a circle where it has just failed."""
    if not (finding.fix and any(isinstance(action, kind) for action in actions_of(finding.fix))):
        return finding
    best, *rest = finding.fix.alternatives or (None,)
    return replace(finding, fix=best and best._replace(alternatives=tuple(filter(None, rest))))


def repair(where: Where, action: Rebuild | SetAside | Unlock, summary: str, *options: str) -> Fix:
    """Have `abicheck repair` do it, with the GPUs and the driver that the user asked about."""
    words = [action.path, *options, *_asked_about(where)]
    return Fix(summary, (step(commands.abicheck(where, "repair", *words), action),))


def _asked_about(where: Where) -> list[str]:
    if not isinstance(where, Runtime):
        return []
    gpus = where.gpus if "gpu" in where.assumed else ()
    words = [word for gpu in gpus for word in ("--gpu", str(gpu.architecture))]
    return words + (["--driver", where.driver or ""] if "driver" in where.assumed else [])


def planned(case: Case, summary: str, *options: str) -> Fix:
    """Leave the choice to `repair --packages`, since only the index can tell what exists.

    There is no command for what that cannot change, such as a wheel that is not installed.
    """
    runtime, owner = case.runtime, case.target.distribution
    is_real = "torch" not in runtime.assumed and runtime.python.is_located
    is_installed = owner is not None and owner.site in runtime.python.path
    if not (is_real and is_installed) or runtime.python.externally_managed:
        return Fix(summary)
    words = ["--packages", *options, *_asked_about(runtime)]
    if case.scene.runner is None:  # The command is for that machine, where ours is not.
        words += ["--python", runtime.python.executable]
    where = commands.Elsewhere() if case.scene.runner is None else runtime
    return Fix(summary, (step(commands.abicheck(where, "repair", *words), CurePackages()),))


def change(
    scene: Scene, summary: str, action: Install, replacing: Distribution | None = None
) -> Fix:
    """Change versions, with a locked project's own tool, whose next run would undo any other's."""
    project = project_of(scene)
    wanted = [_as_for_pip(line) for line in action.requirements]
    if project is None or not project.locks(Requirement(wanted[0]).parsed.name):
        return Fix(summary, commands.install(scene.runtime, action, replacing))
    if action.again:  # Another build of the same version, which only another index has.
        index = action.origin or "PyPI"
        return Fix(f"{summary}: make {index} its source in the project in {project.folder}")
    if by_hand := project.obstacle(wanted):
        return Fix(f"{summary}: {by_hand}")
    return Fix(summary, project.commands(wanted))


def _as_for_pip(line: str) -> str:
    return re.sub(r"(?<=\w)=([\d.]+)$", r"==\1.*", re.sub(r"^pytorch(-gpu)?=", "torch=", line))


def rebuild_by_hand(where: Where, path: str) -> Fix:
    summary = f"rebuild it on the machine that is to run it, with {commands.python_of(where)}"
    return Fix(step(summary, Rebuild(path)))


def rebuild(case: Case) -> Fix:
    """Compile it again, here, against what is installed."""
    runtime, entry, owner = case.runtime, case.target.entry, case.target.distribution
    if entry and entry.foreign:
        return Fix(f"it belongs to {entry.foreign}; this torch builds its own copy on first use")
    if entry:
        return entry.rebuild_fix(case.scene, "rebuild it for this runtime")
    if owner is None:
        return rebuild_by_hand(runtime, case.target.path)
    if owner.name == "torch" or owner.name.startswith("nvidia-"):
        return Fix(f"install a build of {owner.name} that was made for this system")
    if owner.name in NOT_BUILT_BY_PIP:
        return Fix(NOT_BUILT_BY_PIP[owner.name])
    if origin := from_source.origin_of(owner):
        return _from_its_origin(case, owner, origin)
    fix = planned(case, f"install or build a {owner.name} that fits what is installed")
    recipe = recipe_for(owner.name)
    if not (recipe and recipe.has_sdist) or owner.installer == "conda":
        return fix
    release = f"{owner.name}=={owner.version.partition('+')[0]}"
    built = from_source.build_commands(case.scene, owner.name, release)
    return first_of(fix, Fix(f"build {owner.name} from source", built))


def _from_its_origin(case: Case, owner: Distribution, origin: str) -> Fix:
    is_here = from_source.is_url(origin) or case.scene.files.exists(origin)
    if from_source.is_wheel(origin) or (case.scene.files.is_complete and not is_here):
        recipe = recipe_for(owner.name)
        where = recipe.downloads if recipe and recipe.downloads else f"whoever made {origin}"
        return Fix(f"get a build of {owner.name} that fits what is installed, from {where}")
    built = from_source.build_commands(case.scene, owner.name, origin)
    fix = Fix(f"rebuild {owner.name} from {origin}, against what is installed", built)
    if owner.editable_project:
        return fix
    return first_of(fix, planned(case, "do that undoably, with its build requirements"))


def restore_torch(scene: Scene) -> Fix | None:
    """Go back to the torch that a package pins. Every binary that it cures gets this same fix."""
    version, owner = local_plan.torch_to_restore(scene), scene.installed.distribution("torch")
    if version is None:
        return None
    index = torch_wheels.index_for(f"+{local_plan.torch_label(scene)}")
    action = Install((f"torch=={version}",), origin=index, with_dependencies=True)
    if owner and owner.installer == "conda":
        action = Install((f"pytorch={version}",), "conda")
    pinning = listed(dict.fromkeys(found.name for found in local_plan.unmet_pins(scene)))
    return change(scene, f"install torch {version}, as required by {pinning}", action, owner)


def matching_build(case: Case) -> Fix:
    """Install the release that was made for this torch, where that is known; else rebuild."""
    torch, owner = case.runtime.torch, case.target.distribution
    if not (torch and owner) or from_source.origin_of(owner):
        return rebuild(case)
    release = paired_release(owner.name, torch.version)
    if not release or torch_wheels.is_vendor_build(torch.version):
        return rebuild(case)
    action = _paired(case, owner, release, torch.version.partition("+")[0])
    if action is None or not local_plan.is_admitted(case.scene, owner.name, release):
        return rebuild(case)
    summary = f"install the {owner.name} that was built for torch {torch.version}"
    fix = change(case.scene, summary, action, owner)
    if action.source == "conda" and owner.installer != "conda" and fix.commands:
        summary = f"replace this wheel with conda's {owner.name}, since torch is conda's"
        return Fix(summary, (*commands.uninstall(case.runtime, owner.name), *fix.commands))
    return fix


def _paired(case: Case, owner: Distribution, release: str, torch: str) -> Install | None:
    """Return None where the paired release is the very package that is installed."""
    scene, is_real = case.scene, "torch" not in case.runtime.assumed
    torchs = scene.installed.distribution("torch") if is_real else None
    is_same = Requirement(owner.name + release).admits(owner.version)
    if "conda" in (owner.installer, torchs and torchs.installer):
        spec = owner.name + release.replace("==", "=").removesuffix(".*")
        held = [f"pytorch={torch}"] if torchs and torchs.installer == "conda" else []
        return None if is_same and owner.installer == "conda" else Install((spec, *held), "conda")
    version = torchs.version if torchs else case.runtime.torch.version if case.runtime.torch else ""
    index = torch_wheels.index_for(version)
    if is_same and index == torch_wheels.index_for(owner.version):
        return None
    if is_same or not torchs:  # A reinstall with dependencies would reinstall torch too.
        return Install((owner.name + release,), origin=index, again=is_same)
    # Naming the installed torch lets the dependencies come, and keeps torch as it is.
    return Install((owner.name + release, f"torch=={torch}"), origin=index, with_dependencies=True)


def fresh_copy(case: Case, path: str | None = None) -> Fix:
    """Get a damaged, missing or misplaced file again from wherever it came."""
    owner = case.target.distribution
    if path is not None and path != case.target.path:
        owner = case.scene.installed.package_of(os.path.normpath(path)).distribution
        if owner is None:
            return Fix(f"replace or remove {path}")
    if owner is None:
        return rebuild(case)
    if (origin := from_source.origin_of(owner)) and not from_source.is_wheel(origin):
        return _from_its_origin(case, owner, origin)
    return reinstall(case.scene, owner)


def reinstall(scene: Scene, owner: Distribution) -> Fix:
    runtime = scene.runtime
    summary = f"reinstall {owner.name}"
    if owner.installer == "conda":
        name = "pytorch" if owner.name == "torch" else owner.name
        return Fix(summary, commands.install(runtime, Install((name,), "conda", again=True)))
    if origin := from_source.origin_of(owner):
        if scene.files.is_complete and not (
            from_source.is_url(origin) or scene.files.exists(origin)
        ):
            return Fix(f"{summary} from where it came; {origin} is no longer there")
        action = Install((origin,), again=True)
        if not from_source.is_wheel(origin):
            action = action._replace(build="editable" if owner.editable_project else "release")
        return Fix(f"{summary} from {origin}", commands.install(runtime, action, owner))
    index = torch_wheels.index_for(owner.version) if owner.name.startswith("torch") else None
    vendors = (
        owner.name == "torch"
        and runtime.torch
        and torch_wheels.is_vendor_build(runtime.torch.version)
    )
    if vendors or ("+" in owner.version and not index):
        return Fix(f"{summary} {owner.version} from where it came; PyPI does not have that build")
    action = Install((f"{owner.name}=={owner.version}",), origin=index, again=True)
    return Fix(summary, commands.install(runtime, action, owner))


def without_folder(case: Case, problems: Sequence[Problem], *found: Loaded | None) -> Fix | None:
    """Stop the environment from forcing these libraries in, if that is a cure."""
    for variable in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        forced = [loaded for loaded in found if loaded and loaded.route == variable]
        value = value_without(case.scene, variable, forced)
        if forced and case.is_cured_by(problems, variable, value):
            what = forced[0].path if variable == "LD_PRELOAD" else os.path.dirname(forced[0].path)
            return Fix(f"take {what} out of {variable}", (set_variable(variable, value),))
    return None


def value_without(scene: Scene, variable: str, libraries: Sequence[Loaded]) -> str:
    unwanted = [path for x in libraries for path in (x.path, os.path.dirname(x.path))]
    names = {os.path.basename(loaded.path) for loaded in libraries}
    entries = scene.runtime.folders_in(variable)
    if variable == "LD_PRELOAD":
        entries = [word for entry in entries for word in entry.split()]
    kept = (
        e
        for e in entries
        if e not in names and not any(scene.files.same_file(e, u) for u in unwanted)
    )
    return os.pathsep.join(kept)


def with_first(case: Case, problems: Sequence[Problem], variable: str, entry: str) -> str | None:
    """The command that puts `entry` first in a variable, if that is a cure."""
    value = os.pathsep.join([entry, *case.runtime.folders_in(variable)])
    return (
        prepend_to_variable(variable, entry)
        if case.is_cured_by(problems, variable, value)
        else None
    )
