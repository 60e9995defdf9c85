"""bitsandbytes has no working library for this torch's CUDA."""

from __future__ import annotations

from abicheck.findings import Fix
from abicheck.knowledge.bitsandbytes import RELEASES, REPOSITORY
from abicheck.logs.cures import torch_builds
from abicheck.logs.cures.steps import either, export, fix, install
from abicheck.logs.incident import Incident
from abicheck.system.text import numbers

_UPGRADE = fix(
    "upgrade bitsandbytes: current releases take their CUDA version and libraries from torch, and "
    "have builds for more of them. This needs a CUDA build of torch 2.4 or later",
    install("--upgrade", "--no-deps", "bitsandbytes"),
)


def cure(incident: Incident) -> Fix | None:
    facts = incident.facts
    if facts.system == "darwin":
        return _UPGRADE._replace(summary="upgrade bitsandbytes; only current releases run on macOS")
    if facts.is_on("rocm"):
        return _UPGRADE._replace(summary="upgrade bitsandbytes, whose wheels have ROCm from 0.49")
    if "+cpu" in (facts.torch or ""):
        return either(torch_builds.with_cuda(incident), _UPGRADE)
    if facts.is_on("jetson"):
        return Fix(f"compile it for Jetson, which its wheels do not serve, from {REPOSITORY}")
    wanted = facts.first(r"libbitsandbytes_cuda(\d{3})") or (facts.cuda or "").replace(".", "")
    if facts.shows(r"BNB_CUDA_VERSION=\d+ environment variable detected"):
        return either(
            fix("drop the override of its CUDA version", "unset BNB_CUDA_VERSION"), _UPGRADE
        )
    if not wanted or incident.finding.code != "bitsandbytes-setup/no-library":
        return _release_with(incident, wanted) or _UPGRADE
    return either(_release_with(incident, wanted), _override(wanted), _UPGRADE)


def _release_with(incident: Incident, variant: str) -> Fix | None:
    facts = incident.facts
    for release in RELEASES:
        fits_python = numbers(facts.python or "4") >= release.python
        fits_torch = numbers(facts.torch or "9") >= release.torch
        if variant in release.cuda and fits_python and fits_torch:
            return fix(
                f"install bitsandbytes {release.version}, which has a library for CUDA "
                f"{variant[:-1]}.{variant[-1]}",
                install("--no-deps", f"bitsandbytes=={release.version}"),
            )
    return None


def _override(variant: str) -> Fix | None:
    """A library for an earlier minor release of the same CUDA runs on torch's own libraries."""
    known = {built for release in RELEASES for built in release.cuda}
    nearest = max((built for built in known if variant[:2] <= built < variant), default=None)
    if nearest is None:
        return None
    summary = f"have it load its library for CUDA {nearest[:-1]}.{nearest[-1]}, which runs here too"
    return fix(summary, export("BNB_CUDA_VERSION", nearest))
