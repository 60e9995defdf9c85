"""Reports a binary whose symbols resolve, although it was made for another torch release."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck.diagnose.case import Case
from abicheck.diagnose.torch import builder, made_for, torch_release
from abicheck.findings import Evidence, Finding
from abicheck.findings.needs import TorchMismatch
from abicheck.packages import modules
from abicheck.system.text import minor_release


def diagnose(case: Case) -> Iterator[Finding]:
    torch, binary, owner = case.runtime.torch, case.binary, case.target.distribution
    if not (torch and binary and case.resolution.loads and modules.links_torch(binary)):
        return
    if builder.is_tied_to_a_release(case.target.path, binary, case.scene):
        minors, objection = builder.builder_of(case.target, binary, case.scene)
        if objection:
            yield Finding(
                "torch-abi/pin-mismatch",
                f"built for torch {torch_release.named(minors)}; you have "
                f"{minor_release(torch.version)}. It loads, but can crash or give wrong results",
                objection.severity or "warning",
                (Evidence("going by", objection.text),),
                advice=(made_for.way_out(case),),
                confidence="likely",
            )
            return
    pins = owner.requirements_on("torch") if owner else ()
    if owner and (pin := next((pin for pin in pins if not pin.admits(torch.version)), None)):
        yield Finding(
            "torch-abi/pin-mismatch",
            f"its symbols resolve, but {owner.name} requires {pin} and you have {torch.version}",
            "warning",
            advice=(TorchMismatch(owner.subject),),
        )
