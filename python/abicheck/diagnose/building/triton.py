"""An installed Triton, the tools that it would find, and their faults. None of it is run."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from abicheck.diagnose import driver
from abicheck.diagnose.building import tools
from abicheck.diagnose.building.toolchain import warning
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Install, SetVariable, Way, one_way
from abicheck.findings.needs import Reinstall
from abicheck.findings.shorthand import unset
from abicheck.knowledge import gpus
from abicheck.knowledge import triton as known
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.cuda_libraries import DRIVER_SONAME
from abicheck.knowledge.triton import Release
from abicheck.machine.runtime import Runtime
from abicheck.packages.distribution import Distribution
from abicheck.system.files import chunks
from abicheck.system.paths import names_in
from abicheck.system.text import numbers

DRIVER_LINK = "libcuda.so"  # what `-lcuda` asks the linker for
_BANNER = rb"Cuda compilation tools, release (\d\d?)\.(\d\d?),"
_TOOL_FOLDERS = (("backends", "nvidia", "bin"), ("third_party", "cuda", "bin"))
_CODE = "toolchain/triton-ptxas"


class PtxasChoice(NamedTuple):
    """Where Triton looks for the ptxas for one GPU: in a variable, and then among its own files."""

    variable: str
    own: str | None  # None in a build that ships none, as conda-forge's does not


class Triton(NamedTuple):
    distribution: Distribution
    runtime: Runtime

    def __str__(self) -> str:
        return f"Triton {self.distribution.version}"

    @property
    def release(self) -> Release:
        return numbers(self.distribution.version)[:2]

    def file(self, *names: str) -> str:
        return os.path.join(self.distribution.site, "triton", *names)

    def ptxas_choice(self, gpu: int) -> PtxasChoice:
        suffix = ".exe" if self.runtime.platform.system == "win32" else ""
        name = f"ptxas-blackwell{suffix}"
        if gpu < known.FIRST_BLACKWELL or not self._shipped(name):
            name = f"ptxas{suffix}"
        word = name.replace("-", "_") if self.release >= known.RESPELLS_VARIABLE else name
        return PtxasChoice(f"TRITON_{word.upper()}_PATH", self._shipped(name))

    def _shipped(self, name: str) -> str | None:
        """Return the path of a tool that it has, or that it had when it was installed."""
        paths = [self.file(*folder, name) for folder in _TOOL_FOLDERS]
        if present := next(filter(os.path.exists, paths), None):
            return present
        return next(filter(self.distribution.lists, paths), None)

    @property
    def linked_driver(self) -> str:
        """The file name that its launcher is linked with."""
        return DRIVER_SONAME if self.release >= known.LINKS_SONAME else DRIVER_LINK

    def driver_folders(self) -> list[str]:
        """Return the folders that it gives the linker for libcuda. With none, it gives up."""
        runtime, searches_on = self.runtime, self.release >= known.SEARCHES_BEYOND_LD_CACHE
        if searches_on and (named := runtime.environment.get("TRITON_LIBCUDA_PATH")):
            return [named]
        name = DRIVER_SONAME if self.release >= known.LOOKS_FOR_SONAME else DRIVER_LINK
        cached = (p for key in {name, DRIVER_SONAME} for p in runtime.search.cache.get(key, ()))
        folders = [os.path.dirname(path) for path in cached]
        if searches_on and not folders:
            folders = runtime.folders_in("LD_LIBRARY_PATH")
        return [folder for folder in folders if os.path.exists(os.path.join(folder, name))]


def ptxas_release(path: str) -> Release | None:
    """Read the release from the text that `ptxas --version` prints. A wrapper script has none."""
    for chunk in chunks(path, overlap=len(_BANNER)):
        if found := re.search(_BANNER, chunk):
            return int(found[1]), int(found[2])
    return None


def ptxas_faults(triton: Triton) -> Iterator[Finding]:
    """Check the ptxas for each GPU. Triton uses one of its own, whatever CUDA is installed."""
    for gpu in sorted(set(triton.runtime.nvidia_chips)):
        if triton.release < (first := known.first_triton_for(gpu.number)):
            message = f"{triton} cannot generate code for {gpu}"
            summary = f"upgrade torch to a release that goes with Triton {_dotted(first)} or newer"
            yield warning(_CODE, message, one_way(summary))
        else:
            yield from _for_gpu(triton, gpu)


def _for_gpu(triton: Triton, gpu: Sm) -> Iterator[Finding]:
    choice = triton.ptxas_choice(gpu.number)
    named = triton.runtime.environment.get(choice.variable, "")
    path = named if os.path.isfile(named) else choice.own
    if path is None:
        return
    evidence = Evidence(choice.variable if path == named else "ptxas", path)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        message = f"the ptxas that {triton} needs for {gpu} is gone, or cannot be run"
        again = (Reinstall(triton.distribution.subject),)
        advice = _other_ptxas(triton, gpu, choice) if path == named else again
        yield warning(_CODE, message, advice, evidence)
    elif (release := ptxas_release(path)) and (fault := _fault(triton, release, gpu)):
        message = f"{triton} uses the ptxas of CUDA {_dotted(release)}, {fault}"
        yield warning(_CODE, message, _other_ptxas(triton, gpu, choice), evidence)


def _fault(triton: Triton, ptxas: Release, gpu: Sm) -> str | None:
    if not known.cuda_knows(ptxas, gpu.number):
        return f"which does not know {gpu}"
    if not known.accepts_ptxas(triton.release, ptxas):
        return "which is too new for it"
    if least := _driver_needed(triton, ptxas):
        return f"whose code needs driver {least} or newer, not {triton.runtime.cuda_driver}"
    return None


def _driver_needed(triton: Triton, ptxas: Release) -> str | None:
    """Return the driver that code from this ptxas needs, if ours is older."""
    ours = triton.runtime.cuda_driver
    least = gpus.least_driver(ptxas[0], triton.runtime.platform.system)
    return least if ours and least and gpus.is_older(ours, least) else None


def _other_ptxas(triton: Triton, gpu: Sm, choice: PtxasChoice) -> tuple[Way, ...]:
    runtime = triton.runtime

    def suits(path: str) -> bool:
        release = ptxas_release(path) if os.access(path, os.X_OK) else None
        return release is not None and not _fault(triton, release, gpu)

    # In some releases the variable's name has a "-" or a ".", and a shell cannot set it.
    if re.fullmatch(r"\w+", choice.variable):
        if choice.own and suits(choice.own):
            return one_way("let Triton use its own", unset(choice.variable))
        if found := next(filter(suits, _on_this_machine(triton)), None):
            return one_way("use another on this machine", SetVariable(choice.variable, found))
        for release, (requirement, program) in known.PTXAS_WHEELS.items():
            if not _fault(triton, release, gpu):
                # A folder of its own keeps it from replacing a toolkit that a package pins.
                home = os.path.join(runtime.python.prefix, f"ptxas{release[0]}")
                return one_way(
                    f"install the ptxas of CUDA {_dotted(release)}, and use that",
                    Install((requirement,), target=home),
                    SetVariable(choice.variable, os.path.join(home, program)),
                )
    first = known.first_cuda_for(gpu.number)
    if first and (least := _driver_needed(triton, first)):
        return (driver.upgrade(least, runtime),)
    return one_way("upgrade torch, and Triton with it")


def _on_this_machine(triton: Triton) -> Iterator[str]:
    runtime = triton.runtime
    usual = (f"/usr/local/{name}" for name in names_in("/usr/local") if name.startswith("cuda"))
    homes = [runtime.torch and runtime.torch.root, tools.cuda_home(runtime), *usual]
    yield from (os.path.join(home, "bin", "ptxas") for home in homes if home)
    for program in dict.fromkeys(program for _, program in known.PTXAS_WHEELS.values()):
        yield os.path.join(triton.distribution.site, program)


def _dotted(release: Release) -> str:
    return ".".join(map(str, release))
