"""Checks that binaries have the CUDA release and C++ string ABI that the wheel's name states."""

from collections.abc import Mapping

from abicheck.findings import BuiltFor
from abicheck.knowledge.cuda_libraries import cuda_major_of
from abicheck.qa.contents import Contents, Member
from abicheck.qa.suppliers import is_declared
from abicheck.qa.torch_fit import TorchFit
from abicheck.system.text import listed, numbers

_RENAME = "correct the name, or the build"


def check(wheel: Contents, built: Mapping[Member, BuiltFor], fit: TorchFit) -> None:
    promises = wheel.promises
    for member in wheel.members:
        variants = [built[other] for other in wheel.variants(member)]
        cuda, abi = built[member].cuda, built[member].cxx11abi
        if cuda and promises.cuda and all(other.cuda != str(promises.cuda) for other in variants):
            message = f"needs CUDA {cuda}, but the wheel's name says CUDA {promises.cuda}"
            member.report("packaging/cuda-in-name", message, _RENAME)
        elif "cpu" in promises.label and all(other.cuda for other in variants):
            message = f"needs CUDA {cuda}, but the wheel's name says cpu"
            member.report("packaging/cuda-in-name", message, _RENAME)
        elif cuda and not promises.cuda and len(variants) == 1:
            _check_torchs_cuda(wheel, member, cuda, fit)
        if None not in (abi, promises.cxx11abi) and all(
            other.cxx11abi != promises.cxx11abi for other in variants
        ):
            message = f"has _GLIBCXX_USE_CXX11_ABI={abi:d}, but the wheel's name says otherwise"
            member.report("packaging/cxx11abi-in-name", message, _RENAME)


def _check_torchs_cuda(wheel: Contents, member: Member, cuda: str, fit: TorchFit) -> None:
    """Warn if a binary relies on torch's CUDA libraries, but PyPI's torch has another major."""
    borrowed = [
        name
        for name in member.binary.needed
        if cuda_major_of(name) and not wheel.holds(name) and not is_declared(wheel, name)
    ]
    others = [
        release.minor
        for release in fit.admitted
        if borrowed
        and release.cuda
        and numbers(release.cuda)[0] != int(cuda)
        and fit.supports(release)
    ]
    if others:
        libraries = f"CUDA {cuda}'s {listed(borrowed)}"
        message = f"needs {libraries}, which PyPI's torch {listed(others)} does not bring"
        fix = "depend on NVIDIA's wheel for it, or state the CUDA release in the name"
        member.report("packaging/torch-other-cuda", message, fix, "warning", library=borrowed[0])
