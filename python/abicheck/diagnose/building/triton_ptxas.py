"""toolchain: Triton assembles each kernel with a ptxas of its own, whatever CUDA is installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from abicheck.diagnose import driver
from abicheck.diagnose.building import tools
from abicheck.diagnose.building.toolchain import warning
from abicheck.diagnose.building.triton import PtxasChoice, Triton, ptxas_release
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Install, SetVariable, Way, one_way
from abicheck.findings.needs import Reinstall
from abicheck.findings.shorthand import unset
from abicheck.knowledge import gpus
from abicheck.knowledge import triton as known
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.triton import Release
from abicheck.system.paths import names_in

_CODE = "toolchain/triton-ptxas"


def diagnose(scene: Scene, triton: Triton) -> Iterator[Finding]:
    for gpu in sorted(set(scene.runtime.nvidia_chips)):
        if triton.release < (first := known.first_triton_for(gpu.number)):
            message = f"{triton} cannot generate code for {gpu}"
            summary = f"upgrade torch to a release that goes with Triton {_dotted(first)} or newer"
            yield warning(_CODE, message, one_way(summary))
        else:
            yield from _for_gpu(scene, triton, gpu)


def _for_gpu(scene: Scene, triton: Triton, gpu: Sm) -> Iterator[Finding]:
    choice = triton.ptxas_choice(gpu.number)
    named = scene.runtime.environment.get(choice.variable, "")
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
