"""`abicheck wheel`: runs every check on each wheel, and makes one report."""

import os
import tempfile
from collections.abc import Sequence

from abicheck.binary.model import BadBinary
from abicheck.diagnose.target import apart_from_torch
from abicheck.findings import BinaryReport, BuiltFor, Finding, Fix, Owner, Report, Status
from abicheck.packages.wheel import unpack
from abicheck.qa import build_claims, gpu_cover, libraries, platform_tag, python_tag, torch_claims
from abicheck.qa.contents import Contents, Member, not_checked_warning
from abicheck.qa.torch_fit import TorchFit
from abicheck.scanning.config import Config, applied
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_wheel, names_in
from abicheck.system.progress import Progress
from abicheck.system.text import listed

_NO_CODE = ("linker-script", "text", "not-a-binary")


def check_wheels(paths: Sequence[str], config: Config, progress: Progress | None = None) -> Report:
    outcomes = [_check(path, config, progress) for path in _wheels(paths)]
    reports = [report for report, _ in outcomes]
    # The configuration speaks for a whole project, whose other wheels may be checked elsewhere.
    unused = [x for x in config.asked if all(x in passed_over for _, passed_over in outcomes)]
    warnings = [not_checked_warning(f"{listed(unused)}, which no wheel here is for")] * bool(unused)
    merged = Report(
        None,
        binaries=tuple(binary for report in reports for binary in report.binaries),
        findings=(*(finding for report in reports for finding in report.findings), *warnings),
        not_checked=tuple(dict.fromkeys(x for report in reports for x in report.not_checked)),
        tables=tuple(table for report in reports for table in report.tables),
    )
    return applied(config, merged)


def _wheels(paths: Sequence[str]) -> list[str]:
    """Replace each folder by the wheels in it, as Windows' shells do not expand `dist/*.whl`."""
    found: list[str] = []
    for path in map(os.path.abspath, paths):
        inside = [os.path.join(path, name) for name in names_in(path)]
        if os.path.isdir(path) and not any(map(is_wheel, inside)):
            raise AbicheckError(f"{path} holds no wheel")
        found += filter(is_wheel, inside) if inside else [path]
    return list(dict.fromkeys(found))


def _check(path: str, config: Config, progress: Progress | None) -> tuple[Report, set[str]]:
    """Return a wheel's report, and the required releases and GPUs that it is not for."""
    with tempfile.TemporaryDirectory(prefix="abicheck-") as temporary:
        wheel = Contents(unpack(path, os.path.join(temporary, "wheel"), progress))
        try:
            return _judge(wheel, config), wheel.passed_over
        except BadBinary as bad:
            raise AbicheckError(f"{path}: one of its binaries {bad.detail}") from None


def _judge(wheel: Contents, config: Config) -> Report:
    promises = wheel.promises
    title = os.path.basename(promises.path)
    owner = Owner("distribution", promises.name, promises.version)
    if promises.machine is None and promises.platforms != ["any"]:
        wheel.passed_over.update(config.torch, map(str, config.gpus))
        return _other_system(wheel, title, owner)
    foreign = platform_tag.set_aside_foreign(wheel)
    fit = TorchFit(wheel)
    built = {member: _built_for(member, fit) for member in [*wheel.members, *foreign]}
    torch_claims.check(fit, config.torch)
    build_claims.check(wheel, built, fit)
    python_tag.check(wheel)
    platform_tag.check(wheel)
    libraries.check(wheel, fit)
    gpu_cover.check(wheel, config.gpus)
    if not built and not wheel.unreadable:
        wheel.not_checked.append("anything but its metadata: it holds no binaries")

    binaries = [_report_of(wheel, m, owner, built[m], is_foreign=m in foreign) for m in built]
    needed = {wheel.unread(name) for member in wheel.members for name in member.binary.needed}
    for path, bad in wheel.unreadable.items():
        status, finding = _unreadable(bad, has_others=bool(wheel.members), is_needed=path in needed)
        binaries.append(BinaryReport(wheel.shown(path), None, status, (finding,), owner))
    tables = [fit.table(title) if fit.fits else None, gpu_cover.table(wheel, config.gpus, title)]
    return Report(
        None,
        tuple(sorted(binaries, key=lambda binary: binary.path)),
        tuple(wheel.findings),
        not_checked=tuple(f"{promises.name} {promises.version}: {x}" for x in wheel.not_checked),
        tables=tuple(table for table in tables if table),
    )


def _report_of(
    wheel: Contents, member: Member, owner: Owner, built: BuiltFor, *, is_foreign: bool
) -> BinaryReport:
    otherwise, reason = member.verdict or ("unused" if is_foreign else "ok", None)
    status = _status(member.findings, otherwise)
    findings = tuple(sorted(member.findings, key=lambda finding: finding.severity != "error"))
    path = wheel.shown(member.binary.path)
    return BinaryReport(
        path, None, status, findings, owner, built, reason if status == otherwise else None
    )


def _built_for(member: Member, fit: TorchFit) -> BuiltFor:
    found = apart_from_torch(member.binary.path, member.binary)
    torch = fit.built_for(member) if member in fit.fits else None
    return found._replace(gpu=member.gpu.names, torch=torch)


def _status(findings: Sequence[Finding], otherwise: Status) -> Status:
    return "broken" if any(finding.severity == "error" for finding in findings) else otherwise


def _unreadable(bad: BadBinary, *, has_others: bool, is_needed: bool) -> tuple[Status, Finding]:
    message = f"the file {bad.detail}"
    if bad.defect == "too-large":
        return "unknown", Finding("packaging/not-judged", message, "note")
    if bad.defect == "mach-o":
        message = "is for macOS, which the wheel's tag is not"
        finding = Finding("packaging/platform-tag", message, "note" if has_others else "error")
        return _status([finding], "unused"), finding
    # Such a file is often a development link that zip has turned into text.
    harmless = bad.defect in _NO_CODE and not is_needed
    fix = Fix("rebuild it, or leave it out of the wheel")
    finding = Finding(
        "packaging/damaged-binary", message, "warning" if harmless else "error", fix=fix
    )
    return "unknown" if harmless else "broken", finding


def _other_system(wheel: Contents, title: str, owner: Owner) -> Report:
    finding = Finding("packaging/not-judged", "only Linux and Windows wheels are judged", "note")
    paths = sorted([*(member.binary.path for member in wheel.members), *wheel.unreadable])
    binaries = (BinaryReport(wheel.shown(p), None, "unknown", (finding,), owner) for p in paths)
    return Report(None, tuple(binaries), not_checked=(f"{title}: not for Linux or Windows",))
