"""`[tool.abicheck]`: what must be supported, and which findings to ignore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from abicheck.knowledge.architectures import Sm
from abicheck.system.errors import AbicheckError
from abicheck.system.files import open_regular
from abicheck.system.paths import ancestors
from abicheck.system.text import count, listed

if TYPE_CHECKING:  # It is read before the interpreter is started, so it imports little.
    from abicheck.findings import BinaryReport, Finding, Report, Status

_MOST_BYTES = 4 << 20
_NAME = r"(?:torch[-_])?abi[-_]?check"
# A header or a key, but not a mention among the dependencies.
_OUR_TABLE = rf"""(?im)tool["'\s]*[.=][{{"'\s]*{_NAME}|^\s*["']?abicheck["']?\s*(?:\.|=\s*{{)"""


class Config(NamedTuple):
    torch: tuple[str, ...] = ()
    gpus: tuple[Sm, ...] = ()
    ignore: tuple[str, ...] = ()
    path: str | None = None
    asked: tuple[str, ...] = ()  # those of `torch` and `gpus` that the command line gave


def load(path: str | None = None) -> Config:
    """Read that file, or else the nearest pyproject.toml at or above the current folder."""
    named = path is not None
    path = path if named else _nearest()
    if path is None:
        return Config()
    try:
        text = _text(path)
    except OSError as error:
        if not named:
            return Config()
        raise AbicheckError(f"{path}: {error.strerror or error}") from None
    if not named and not re.search(_OUR_TABLE, text):
        return Config()
    from abicheck.scanning.config_table import checked, table_in

    try:
        torch, gpus, ignore = checked(table_in(text, path, named, _NAME))
        return Config(tuple(map(release, torch)), gpus, ignore, path)
    except AbicheckError as error:
        raise AbicheckError(f"{path}: {error}") from None


def release(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){1,2}", text):
        raise AbicheckError(f"{text!r:.60} is not a torch release; give it like 2.9 or 2.9.1")
    return text


def applied(config: Config, report: Report) -> Report:
    """Return the report without the findings to be ignored. It says that there were some."""
    ignored = [f.code for f in report.all_findings() if f.code in config.ignore]
    if not ignored:
        return report

    def kept(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(finding for finding in findings if finding.code not in config.ignore)

    def without(binary: BinaryReport) -> BinaryReport:
        left = binary._replace(findings=kept(binary.findings))
        if (
            left == binary
            or left.status != "broken"
            or any(f.severity == "error" for f in left.findings)
        ):
            return left
        status: Status = "broken" if left.loads is False else "ok"
        return left._replace(status=status, reason="its errors are ignored by the configuration")

    said = f"{count(len(ignored), 'finding')} that {config.path} ignores: {listed(ignored)}"
    return replace(
        report,
        binaries=tuple(map(without, report.binaries)),
        findings=kept(report.findings),
        not_checked=(*report.not_checked, said),
    )


def _nearest() -> str | None:
    try:
        here = os.getcwd()
    except OSError:
        return None
    files = (os.path.join(folder, "pyproject.toml") for folder in (here, *ancestors(here)))
    return next(filter(os.path.isfile, files), None)


def _text(path: str) -> str:
    with open_regular(path) as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise OSError(f"it is over {_MOST_BYTES >> 20} MiB")
    # TOML is UTF-8, but PowerShell's `>` writes UTF-16 and Notepad a byte order mark.
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if wide else "utf-8-sig", "replace")
