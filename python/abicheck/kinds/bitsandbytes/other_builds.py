"""Other builds of bitsandbytes: a release that ships the right one, or one made from source."""

from dataclasses import replace

from abicheck.binary.fatbin import Code
from abicheck.diagnose.scene import Scene
from abicheck.findings.actions import Install, Remedy, Run
from abicheck.findings.shorthand import unset
from abicheck.kinds.bitsandbytes import choice as selection
from abicheck.knowledge import bitsandbytes as known
from abicheck.knowledge import gpus
from abicheck.machine.runtime import Runtime
from abicheck.system.text import numbers

_OVERRIDES = ("BNB_CUDA_VERSION", "BNB_ROCM_VERSION")
_CHECKOUT = "bitsandbytes-source"


def with_setting(runtime: Runtime, variable: str, value: str | None) -> Runtime:
    others = {name: text for name, text in runtime.environment.items() if name != variable}
    return replace(runtime, environment=others if value is None else {**others, variable: value})


def release(version: str, scene: Scene) -> Remedy | None:
    """Return the way to the newest release that suits, and whose rule picks a fitting library."""
    runtime = scene.runtime
    if runtime.platform.machine != "x86_64":
        return None
    overrides = [name for name in _OVERRIDES if name in runtime.environment]
    for name in overrides:
        runtime = with_setting(runtime, name, None)
    others = (candidate for candidate in known.RELEASES if candidate.version != version)
    serving = [(c.version, pick) for c in others if (pick := _serving(c, runtime, scene))]
    if not serving:
        return None
    # The very build for this CUDA is surer than one that a release settles for.
    best, pick = min(serving, key=lambda pair: pair[1].loaded != pair[1].wanted)
    summary = f"install bitsandbytes {best}, which ships {pick.loaded}"
    return Remedy(summary, (*map(unset, overrides), Install((f"bitsandbytes=={best}",))))


def _serving(candidate: known.Release, runtime: Runtime, scene: Scene) -> selection.Pick | None:
    system, suffix = runtime.platform.system, selection.suffix_for(candidate.version, runtime)
    torch = numbers(runtime.torch.version) if runtime.torch else ()
    if numbers(runtime.python.version) < candidate.python or torch < candidate.torch:
        return None
    if scene.platform.binary_format == "pe" and suffix != ".dll":
        return None
    variants = ["cpu", *(f"cuda{digits}" for digits in candidate.cuda)]
    variants += [f"rocm{digits}" for digits in candidate.rocm.get(system, ())]
    names = [f"{selection.PREFIX}{variant}{suffix}" for variant in variants]
    pick = selection.pick(candidate.version, names, runtime, scene.installed)
    if pick is None or pick.loaded is None:
        return None
    variant = selection.variant_of(pick.loaded)
    if variant is None or variant.backend == "rocm":
        return pick if pick.backend != "cuda" else None
    code = [Code("sm", chip) for chip in candidate.cuda[variant.digits]]
    chips = runtime.nvidia_chips
    return pick if all(any(gpus.runs_on(c, chip) for c in code) for chip in chips) else None


def source(version: str, runtime: Runtime) -> Remedy | None:
    """Return the way to build this release's library, if it has a build that we can run."""
    if known.release_of(version) < known.FIRST_WITH_CMAKE:
        return None
    tag = ".".join(map(str, numbers(version)))
    clone = Run(("git", "clone", "--branch", tag, known.REPOSITORY, _CHECKOUT))
    asked = [("--gpu", str(gpu.architecture)) for gpu in runtime.gpus if "gpu" in runtime.assumed]
    words = ["--source", _CHECKOUT, *(word for pair in asked for word in pair)]
    build = Run(("abicheck", "repair", *words))
    return Remedy("build its library for this CUDA and GPU", (clone, build))
