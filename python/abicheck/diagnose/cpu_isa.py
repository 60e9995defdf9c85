"""cpu-isa: instructions that this CPU lacks. `-march=native` alone says nothing of which."""

from collections.abc import Iterator

from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Way
from abicheck.knowledge import cpu
from abicheck.loader.process import Rejected
from abicheck.system.text import listed


def diagnose(case: Case) -> Iterator[Finding]:
    for problem in case.claim(Rejected, lambda p: p.reason == "isa-level"):
        subject = "it" if problem.path == case.target.path else problem.path
        yield Finding(
            "cpu-isa/level", f"{subject} {problem.detail}", advice=(remedies.rebuild(case),)
        )
    if case.target.build.output == case.target.path:
        flags = list(case.target.build.compile_flags)
        marks = case.binary.exports_containing(cpu.REBUILT_WITHOUT) if case.binary else ()
        dropped = [mark.removeprefix(cpu.REBUILT_WITHOUT) for mark in marks]
        if found := cpu.unsupported_flags(flags, [*case.runtime.platform.cpu_features, *dropped]):
            lacking = listed(name for names in found.values() for name in names)
            yield Finding(
                "cpu-isa/flags",
                f"built for a CPU with {lacking}, which this one lacks, so it would die of SIGILL",
                evidence=(Evidence("built with", " ".join(found)),),
                advice=(remedies.rebuild(case),),
            )


def illegal_instruction(path: str | None, way: Way) -> Finding:
    message = "died of SIGILL: it was built for a CPU with instructions that this one lacks"
    return Finding("cpu-isa/illegal-instruction", message, path=path, advice=(way,))
