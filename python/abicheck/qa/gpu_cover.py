"""Which GPUs a wheel has code for, with and without PTX."""

from collections.abc import Sequence

from abicheck.binary.fatbin import GpuCode
from abicheck.diagnose.gpu_fit import gap
from abicheck.findings import Evidence, Finding, Fix, Table
from abicheck.knowledge import gpus
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.cuda_libraries import cuda_library
from abicheck.qa.contents import Contents, Member

_SHOWN = tuple(map(Sm, (50, 60, 70, 75, 80, 86, 89, 90, 100, 103, 120)))
_NOT_FOR_NVIDIA = ("cpu", "rocm", "xpu")


def check(wheel: Contents, required: Sequence[Sm]) -> None:
    own = _own_gpu_binaries(wheel)
    for member in wheel.members:
        if member.gpu.damage:
            message = f"has damaged GPU code: {member.gpu.damage}"
            member.report("packaging/damaged-binary", message, "rebuild it")
    if required and not own:
        if not wheel.members or any(map(wheel.promises.mentions, _NOT_FOR_NVIDIA)):
            wheel.not_checked.append("the required GPUs: it is not a wheel for NVIDIA's")
            wheel.passed_over.update(map(str, required))
            return
        named = ", ".join(map(str, required))
        message = f"{named} must be supported, but the wheel has no GPU code"
        fix = "build it with CUDA; many projects need FORCE_CUDA=1 where there is no GPU"
        wheel.report("packaging/gpu-unsupported", message, fix)
    for member in own:
        variants = [other for other in wheel.variants(member) if other in own]
        lacking = [
            gpu for gpu in required if all(_support(other.gpu, gpu) == "-" for other in variants)
        ]
        if lacking:
            member.findings.append(_unsupported(member, lacking, own))


def _unsupported(member: Member, lacking: list[Sm], own: list[Member]) -> Finding:
    # A file with code for one chip alone, such as sm_90a, is only a fast path if another file
    # supports the GPU.
    is_extra = all(name[-1] in "af" for name in member.gpu.names) and all(
        any(_support(other.gpu, gpu) != "-" for other in own) for gpu in lacking
    )
    return Finding(
        "packaging/gpu-unsupported",
        f"has no code for {', '.join(map(str, lacking))}, which must be supported",
        "note" if is_extra else "error",
        evidence=(Evidence("has", ", ".join(member.gpu.names)),),
        fix=Fix(f"add {';'.join(gpu.capability for gpu in lacking)} to TORCH_CUDA_ARCH_LIST"),
    )


def table(wheel: Contents, required: Sequence[Sm], title: str) -> Table | None:
    own = _own_gpu_binaries(wheel)
    shown = sorted({*_SHOWN, *required})
    rows = tuple((member.name, *(_support(member.gpu, gpu) for gpu in shown)) for member in own)
    title += ": GPUs by compute capability (PTX: compiled by the driver at first use)"
    return Table(title, ("binary", *(gpu.capability for gpu in shown)), rows) if own else None


def _own_gpu_binaries(wheel: Contents) -> list[Member]:
    """Return the binaries that have GPU code.

    NVIDIA's bundled libraries are left out unless there are no others, because the wheel's
    maintainer cannot rebuild them.
    """
    found = [member for member in wheel.members if member.gpu.containers]
    return [member for member in found if not cuda_library(member.name)] or found


def _support(code: GpuCode, gpu: Sm) -> str:
    """Return the table's cell for one GPU: "yes", "PTX", "part", or "-" if no code runs on it."""
    missing = gap(code, gpu, None)
    if missing:
        return "-" if missing.fatal else "part"
    usable = ([form for form in forms if gpus.runs_on(form, gpu)] for forms in code.containers)
    native = [any(form.kind == "sm" for form in forms) for forms in usable if forms]
    return "yes" if all(native) else "PTX"
