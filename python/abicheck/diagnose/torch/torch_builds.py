"""The fix that swaps torch for a build that suits the GPUs and the driver."""

from __future__ import annotations

from abicheck.diagnose import local_plan, remedies
from abicheck.diagnose.scene import Scene
from abicheck.findings import Fix
from abicheck.findings.actions import Install
from abicheck.knowledge import gpus, torch_wheels
from abicheck.knowledge.packages import PAIRED_WITH_TORCH, paired_release
from abicheck.system.text import numbers


def suitable_torch(scene: Scene) -> Fix:
    runtime, owner = scene.runtime, scene.installed.distribution("torch")
    wanted = [chip.number for chip in runtime.nvidia_chips]
    python = numbers(runtime.python.version)[1]
    build = gpus.torch_build_for(wanted, runtime.cuda_driver, runtime.platform.system, python)
    if runtime.torch and torch_wheels.is_vendor_build(runtime.torch.version):
        return Fix("get a build for this machine from where this torch came; no index has it")
    if build is None or (runtime.torch and runtime.torch.version.endswith(build.label)):
        return Fix("build torch from source for this GPU, with a CUDA that the driver supports")
    if runtime.torch and "torch" in runtime.assumed:  # There is nothing to replace yet.
        if gpus.torch_build(build.label, runtime.torch.version):
            return Fix(f"take PyTorch's {build.label} build of that release, and not PyPI's")
        return Fix(f"choose a release of torch that has a {build.label} build")
    if owner and owner.installer == "conda":
        return Fix(f"install conda's build of pytorch for CUDA {build.cuda}")
    # Its release is left open, as an index may lack this one, unless a package pins it.
    pins = [p for d, p in local_plan.declared(scene, "torch") if d.name not in PAIRED_WITH_TORCH]
    clauses = {str(c).partition("+")[0] for pin in pins for c in pin.parsed.specifier}
    bounds = sorted(clause for clause in clauses if not clause.startswith(">"))
    exact = next((bound[2:] for bound in bounds if bound.startswith("==")), None)
    if exact and not gpus.torch_build(build.label, exact):
        lacking = f"the {build.label} index lacks torch {exact}"
        return Fix(f"upgrade the packages that pin torch, and then torch: {lacking}")
    limits = {"torchvision": "", "torchaudio": _torchaudio_for(exact, bounds)}
    names = ["torch" + ",".join(bounds)]
    names += (name + limit for name, limit in limits.items() if scene.installed.distribution(name))
    index = torch_wheels.index_for(f"+{build.label}")
    action = Install(tuple(names), origin=index, again=True, with_dependencies=True)
    summary = f"install PyTorch's {'' if bounds else 'newest '}{build.label} build"
    return remedies.change(scene, summary, action, owner)


def _torchaudio_for(exact: str | None, bounds: list[str]) -> str:
    """torchaudio 2.11 pins no torch, so an installer would put it beside an older one.

    Up to that release it has torch's numbers. torchvision always pins its torch.
    """
    paired = paired_release("torchaudio", exact) if exact else None
    return paired or ",".join(bound for bound in bounds if bound.startswith("<"))
