"""`abicheck repair --source`: bitsandbytes' library, built from a checkout with CMake."""

import os
import shutil
from dataclasses import replace

from abicheck.binary.model import Binary
from abicheck.diagnose.choosers import imported_folder
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Repair, Report
from abicheck.findings.actions import Remedy, Run
from abicheck.findings.shorthand import unset
from abicheck.kinds.bitsandbytes import choice as selection
from abicheck.kinds.bitsandbytes import chooser, cmake_build
from abicheck.kinds.bitsandbytes.chooser import Setup
from abicheck.knowledge import bitsandbytes as known
from abicheck.machine.disk import Disk
from abicheck.repair.caches import journal, obstacles, swap, verify
from abicheck.repair.caches.obstacles import Obstacle
from abicheck.repair.caches.options import Options, our_lock
from abicheck.repair.caches.undo import undo as undo_under
from abicheck.repair.caches.workspace import stand_in_for, work_folder
from abicheck.scanning import pipeline
from abicheck.scanning.advised import advised
from abicheck.system.errors import AbicheckError
from abicheck.system.text import minor_release

_ACTION = "rebuild"


def repair(checkout: str, scene: Scene, options: Options) -> Report:
    checkout = os.path.abspath(checkout)
    if not os.path.isfile(os.path.join(checkout, "CMakeLists.txt")):
        raise AbicheckError(
            f"{checkout}: no CMakeLists.txt there; --source takes a checkout of bitsandbytes "
            f"0.43 or newer, from {known.REPOSITORY}"
        )
    folder = _package_folder(scene)
    setup = chooser.Bitsandbytes().chooser(folder, scene)
    if not isinstance(setup, chooser.Setup):
        raise AbicheckError(
            f"cannot tell which library {folder} would load; that takes bitsandbytes 0.39 or "
            "newer, beside a CPU or CUDA torch"
        )
    why: tuple[Finding, ...] = ()
    try:
        with our_lock(folder, options):
            done = _rebuild(checkout, setup, scene, options)
    except (Obstacle, OSError) as error:
        finding = obstacles.finding_of(error, folder)
        failed = finding.code == "jit-cache/repair-failed"
        why = (replace(finding, code="bitsandbytes-setup/build-failed") if failed else finding,)
        done = Repair(folder, _ACTION, "failed" if failed else "skipped", finding.message)
    after = pipeline.judge([folder], scene.afresh())
    return advised(replace(after, findings=(*why, *after.findings), repairs=(done,)), scene)


def undo(scene: Scene, options: Options) -> Report:
    return undo_under([_package_folder(scene)], scene, options)


def _package_folder(scene: Scene) -> str:
    if folder := imported_folder("bitsandbytes", scene):
        return folder
    raise AbicheckError(f"bitsandbytes is not installed for {scene.runtime.python.executable}")


def _rebuild(checkout: str, setup: Setup, scene: Scene, options: Options) -> Repair:
    runtime, folder = scene.runtime, setup.folder
    _require_same_release(checkout, setup.version)
    obstacles.require_trusted_tree(checkout)
    if "gpu" not in runtime.assumed and runtime.torch and runtime.torch.cuda:
        obstacles.require_compute_node(["--source", checkout], runtime, "GPU")
    name = _name_to_build(setup)
    if not os.access(folder, os.W_OK):
        raise obstacles.failed(f"you cannot write to {folder}")
    build = cmake_build.prepare(name, runtime)
    detail = f"{name}, {build.purpose}"
    if options.dry_run:
        return Repair(folder, _ACTION, "planned", detail, build.commands)
    before = journal.digest(os.path.join(folder, name))

    def recheck() -> None:
        if journal.digest(os.path.join(folder, name)) != before:
            raise obstacles.failed(f"{name} was changed during the build, so it is left alone")

    options.say(f"building {detail}")
    with work_folder(folder) as work:
        made = cmake_build.run(build, checkout, work)
        built = shutil.copy2(made, os.path.join(stand_in_for(folder, work, {name}), name))
        _require_sound(built, setup, scene)
        swap.install(folder, {name: built}, _ACTION, name, journal.describe_runtime(scene), recheck)
    return Repair(folder, _ACTION, "done", detail, build.commands)


def _require_same_release(checkout: str, installed: str) -> None:
    """Refuse another release's checkout, whose library ctypes would load and call wrongly."""
    theirs = selection.version_in(os.path.join(checkout, "bitsandbytes"), Disk())
    if theirs and minor_release(theirs) != minor_release(installed):
        switch = Run(("git", "-C", checkout, "checkout", installed.partition("+")[0]))
        has_cmake = known.release_of(installed) >= known.FIRST_WITH_CMAKE
        way = Remedy("check out the installed release", (switch,))
        raise obstacles.failed(
            f"the checkout is of bitsandbytes {theirs}, but {installed} is installed",
            way=way if has_cmake else Remedy("install the checkout's release first"),
        )


def _name_to_build(setup: Setup) -> str:
    wanted, _, because, backend, override = setup.pick
    if backend == "rocm":
        raise obstacles.failed("only its CUDA and CPU libraries can be rebuilt, not ROCm's")
    if wanted is None or (backend == "cuda" and not selection.variant_of(wanted)):
        way = Remedy(f"clear {override}", (unset(override),)) if override else None
        raise obstacles.failed(f"no build would be loaded, because {because}", way=way)
    return wanted


def _require_sound(built: str, setup: Setup, scene: Scene) -> None:
    binary = scene.files.read(built)
    if isinstance(binary, Binary) and setup.pick.backend != "cpu":
        for finding in chooser.export_findings(binary, setup.calls):
            raise obstacles.failed(f"the rebuilt file is not fit: {finding.message}")
    verify.require_sound(built, scene)
