"""driver: NVIDIA's driver is too old, at odds with its own parts, or returns an error."""

import os
from collections.abc import Iterator

from abicheck.diagnose.case import Case
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Remedy, SetVariable, Way, one_way, ways
from abicheck.findings.needs import TorchForGpu
from abicheck.findings.shorthand import run
from abicheck.knowledge import gpus
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.cuda_errors import CudaError
from abicheck.knowledge.cuda_libraries import cuda_library, cuda_major_of
from abicheck.machine.runtime import MISMATCH, Runtime
from abicheck.system.text import numbers


def diagnose(case: Case) -> Iterator[Finding]:
    if case.binary is None or case.runtime.driver is None or cuda_library(case.target.path):
        return
    cuda = next(filter(None, map(cuda_major_of, case.binary.needed)), None)
    told_of_torch = cuda == torchs_cuda(case.runtime) and not case.target.named
    if cuda and not told_of_torch and (finding := _too_old("it", cuda, case.runtime)):
        yield finding


def of_machine(scene: Scene) -> Iterator[Finding]:
    runtime = scene.runtime
    if runtime.driver_fault == MISMATCH:
        reboot = "reboot, so that the updated kernel module loads; in a container, restart it"
        message = f"the NVIDIA driver does not work: {MISMATCH}, as after an update"
        yield Finding("driver/mismatched-parts", message, advice=one_way(reboot))
    elif runtime.driver_fault:
        message = f"the NVIDIA driver did not describe its GPUs: {runtime.driver_fault}"
        advice = one_way("see what the driver says; `--gpu` judges without it", run("nvidia-smi"))
        yield Finding("driver/no-answer", message, "warning", advice=advice)
    yield from _stray_library(scene)
    cuda = torchs_cuda(runtime)
    # No build of torch helps while the driver is older than the GPU.
    other = None if gpus.is_older(runtime.driver or "0", _first_driver(runtime)) else TorchForGpu()
    if cuda and (finding := _too_old("torch", cuda, runtime, other)):
        yield finding


def _first_driver(runtime: Runtime) -> str:
    """Return the first driver branch that knows all of the GPUs."""
    chips = (gpu.architecture for gpu in runtime.gpus if isinstance(gpu.architecture, Sm))
    return max(map(gpus.first_driver_for, chips), key=numbers, default="0")


def upgrade(least: str, runtime: Runtime) -> Remedy:
    """Return the way to a driver of at least this version, that also knows the GPUs."""
    least = max(least, _first_driver(runtime), key=numbers)
    if runtime.is_windows:  # It has no forward-compatibility package.
        return Remedy(f"upgrade the driver to {least} or newer")
    return Remedy(
        f"have the driver upgraded to {least} or newer; on a data-centre GPU, "
        "NVIDIA's cuda-compat package on LD_LIBRARY_PATH does as well"
    )


def evidence(runtime: Runtime) -> tuple[Evidence, ...]:
    is_forward = runtime.cuda_driver != runtime.driver
    return (Evidence("loads", runtime.libcuda or ""),) if is_forward else ()


def torchs_cuda(runtime: Runtime) -> int | None:
    """Return the major release of torch's CUDA, if there is a torch that has one."""
    return next(iter(numbers(runtime.torch.cuda or "")), None) if runtime.torch else None


def _too_old(subject: str, cuda: int, runtime: Runtime, other: Way | None = None) -> Finding | None:
    least, driver = gpus.least_driver(cuda, runtime.platform.system), runtime.cuda_driver
    if not (least and driver and gpus.is_older(driver, least)):
        return None
    return Finding(
        "driver/too-old-for-runtime",
        f"{subject} is built for CUDA {cuda}, which needs driver {least} or newer, not {driver}",
        evidence=evidence(runtime),
        advice=ways(other, upgrade(least, runtime)),
    )


def _stray_library(scene: Scene) -> Iterator[Finding]:
    """Report a libcuda of another branch. Only a newer one works, and never on a GeForce."""
    runtime = scene.runtime
    library, driver = runtime.libcuda_version, runtime.driver
    if not (library and driver) or numbers(library)[0] == numbers(driver)[0]:
        return
    folder = os.path.dirname(runtime.libcuda or "")
    entries = runtime.folders_in("LD_LIBRARY_PATH")
    kept = [entry for entry in entries if not scene.files.same_file(entry, folder)]
    drop = [SetVariable("LD_LIBRARY_PATH", os.pathsep.join(kept))] if kept != entries else []
    advice = one_way(f"let the driver's own libcuda load, not the one in {folder}", *drop)
    loads = (Evidence("loads", runtime.libcuda or ""),)
    if gpus.is_older(library, driver):
        # Containers leave their package off the path where the host's driver is the newer.
        if "driver" not in runtime.assumed:
            message = f"the libcuda that loads is {library}, older than the driver, {driver}"
            yield Finding("driver/mismatched-parts", message, evidence=loads, advice=advice)
    elif name := next((gpu.name for gpu in runtime.gpus if "GeForce" in gpu.name), None):
        message = f"libcuda {library} on driver {driver} needs a data-centre GPU, not a {name}"
        yield Finding("driver/forward-compatibility", message, evidence=loads, advice=advice)


def cuda_error(error: CudaError, *evidence: Evidence) -> Finding:
    """Return the finding for a CUDA error that a probe met or a log shows, with its usual cause."""
    message = f"{error.cause} (CUDA error {error.number}, {error.text})"
    return Finding(error.code, message, evidence=evidence, advice=error.advice)
