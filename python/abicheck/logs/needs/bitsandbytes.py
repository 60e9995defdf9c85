"""bitsandbytes has no working library for this torch's CUDA."""

from abicheck.findings.actions import Remedy, Way
from abicheck.findings.needs import BitsandbytesFor, TorchForGpu
from abicheck.findings.shorthand import unset
from abicheck.knowledge.bitsandbytes import REPOSITORY
from abicheck.logs.incident import Incident
from abicheck.logs.rules.fixes import NEWER_BITSANDBYTES

_UPGRADE = Remedy(
    "upgrade bitsandbytes: current releases take their CUDA version and libraries from torch, and "
    "have builds for more of them. This needs a CUDA build of torch 2.4 or later",
    (NEWER_BITSANDBYTES,),
)


def without_a_library(incident: Incident) -> tuple[Way, ...]:
    facts, setup = incident.facts, incident.setup
    if setup.system == "darwin":
        return (Remedy("upgrade bitsandbytes; only current releases run on macOS", _UPGRADE[1]),)
    if setup.is_on("rocm"):
        return (Remedy("upgrade bitsandbytes, whose wheels have ROCm from 0.49", _UPGRADE[1]),)
    if setup.is_cpu_only:
        return TorchForGpu(), _UPGRADE
    if setup.is_on("jetson"):
        return (Remedy(f"compile it for Jetson, which its wheels do not serve, from {REPOSITORY}"),)
    if facts.shows(r"BNB_CUDA_VERSION=\d+ environment variable detected"):
        dropped = Remedy("drop the override of its CUDA version", (unset("BNB_CUDA_VERSION"),))
        return dropped, _UPGRADE
    is_absent = incident.finding.code == "bitsandbytes-setup/no-library"
    return BitsandbytesFor(facts.first(r"libbitsandbytes_cuda(\d{3})"), is_absent), _UPGRADE
