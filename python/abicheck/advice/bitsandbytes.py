"""Chooses a release of bitsandbytes that has a library for the CUDA in use."""

from collections.abc import Iterator

from abicheck.advice.setup import Setup
from abicheck.findings.actions import Install, Remedy, SetVariable
from abicheck.findings.needs import BitsandbytesFor
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.bitsandbytes import RELEASES, Release
from abicheck.system.text import numbers


def candidates(setup: Setup) -> list[Release]:
    """Return the releases that accept this Python and torch, newest first."""
    python, torch = numbers(setup.python or "4"), numbers(setup.torch or "9")
    return [release for release in RELEASES if python >= release.python and torch >= release.torch]


def serves(release: Release, variant: str, setup: Setup) -> bool:
    """Return whether a release has this CUDA variant, such as "128", with code for the GPUs."""
    built = release.cuda.get(variant)
    return bool(built) and all(any(Sm(n).runs_on(g) for n in built or ()) for g in setup.gpus)


def for_cuda(need: BitsandbytesFor, setup: Setup) -> Iterator[Remedy]:
    variant = need.variant or (setup.cuda or "").replace(".", "")
    if release := next((r for r in candidates(setup) if serves(r, variant, setup)), None):
        summary = (
            f"install bitsandbytes {release.version}, which has a library for {_cuda(variant)}"
        )
        yield Remedy(summary, (Install((f"bitsandbytes=={release.version}",)),))
    # A library for an earlier minor release of the same CUDA runs on torch's own libraries.
    earlier = (built for r in RELEASES for built in r.cuda if variant[:2] <= built < variant)
    if need.may_override and (nearest := max(earlier, default=None)):
        summary = f"have it load its library for {_cuda(nearest)}, which runs here too"
        yield Remedy(summary, (SetVariable("BNB_CUDA_VERSION", nearest),))


def _cuda(variant: str) -> str:
    return f"CUDA {variant[:-1]}.{variant[-1]}"
