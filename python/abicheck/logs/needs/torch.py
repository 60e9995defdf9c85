"""torch itself is the wrong build, or is not whole."""

from abicheck.findings.actions import Remedy, Way
from abicheck.findings.needs import Package, Reinstall, TorchForGpu
from abicheck.findings.shorthand import unset
from abicheck.logs.facts import DRIVERS_CUDA
from abicheck.logs.incident import Incident

_OLDEST_CUDA_OF_TORCH_2 = 11


def reinstall(because: str) -> Reinstall:
    return Reinstall(Package("torch"), because)


def with_cuda(incident: Incident) -> tuple[Way, ...]:
    if incident.setup.system == "darwin":
        summary = 'macOS has no CUDA: change the program\'s device from "cuda" to "mps" or "cpu"'
        return (Remedy(summary),)
    if incident.setup.is_on("rocm"):
        return (Remedy("install torch's build for your ROCm, from pytorch.org"),)
    return TorchForGpu(), Remedy('without an NVIDIA GPU, have the program use the device "cpu"')


def for_the_driver(incident: Incident) -> tuple[Way, ...]:
    told = incident.near(DRIVERS_CUDA)
    if told and int(told[1]) < _OLDEST_CUDA_OF_TORCH_2:
        cuda = f"{told[1]}.{told[2]}"
        summary = f"update the NVIDIA driver, which serves CUDA {cuda} at most; or install a torch"
        return (Remedy(f"{summary} 1 that was built for that CUDA (conda's cudatoolkit={cuda})"),)
    if not incident.setup.cuda_driver:
        return ()
    update = "update the NVIDIA driver: CUDA 12 needs release 525 or later, and CUDA 13 needs 580"
    return TorchForGpu(), Remedy(update)


def made_whole(incident: Incident) -> tuple[Way, ...]:
    if not incident.finding.symbols:  # One of its files is gone.
        return (reinstall("with the Python that runs it"),)
    return (
        Remedy(
            "stop another torch's libraries from being loaded first", (unset("LD_LIBRARY_PATH"),)
        ),
        reinstall("if two of its builds were mixed in one folder"),
        Remedy("remove any libc10.so and libtorch*.so that a source build left in /usr/local/lib"),
    )
