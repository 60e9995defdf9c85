"""`[tool.abicheck]`: what must be supported, and which findings to ignore."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from abicheck.knowledge.architectures import Sm
from abicheck.system.errors import AbicheckError
from abicheck.system.files import open_regular
from abicheck.system.paths import ancestors
from abicheck.system.text import count, listed

if TYPE_CHECKING:  # It is read before the interpreter is started, so it imports little.
    from abicheck.findings import BinaryReport, Finding, Report, Status

FORMAT = 1
_KEYS = ("version", "torch", "gpus", "ignore")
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
    """From that file, or else from the nearest pyproject.toml at or above the current folder."""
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
    try:
        return _checked(_table(text, path, named))._replace(path=path)
    except AbicheckError as error:
        raise AbicheckError(f"{path}: {error}") from None


def release(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){1,2}", text):
        raise AbicheckError(f"{text!r:.60} is not a torch release; give it like 2.9 or 2.9.1")
    return text


def applied(config: Config, report: Report) -> Report:
    """Without the findings that are to be ignored. The report says that there were some."""
    ignored = [f.code for f in report.all_findings() if f.code in config.ignore]
    if not ignored:
        return report
    from dataclasses import replace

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


def _table(text: str, path: str, named: bool) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        # Python's own words for a number that is too long advise a change to the interpreter.
        cause = str(error).partition("; use sys.")[0]
        raise AbicheckError(f"it is not valid TOML: {cause}") from None
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    if "abicheck" in tools:
        if not isinstance(tools["abicheck"], dict):
            raise AbicheckError("tool.abicheck must be a table")
        return dict(tools["abicheck"])
    if near := next((name for name in tools if re.fullmatch(_NAME, name.lower())), None):
        raise AbicheckError(f"[tool.{near}] is not read; did you mean [tool.abicheck]?")
    if named and (tools or os.path.basename(path) == "pyproject.toml"):
        raise AbicheckError("it has no [tool.abicheck] table")
    return document if named else {}


def _checked(table: dict[str, Any]) -> Config:
    version = table.get("version", FORMAT)
    if type(version) is not int or not 0 < version < 1000:
        raise AbicheckError(f"version is this format's: write version = {FORMAT}, with no quotes")
    if version > FORMAT:
        raise AbicheckError(f"it is in format {version}, and this abicheck reads {FORMAT}; upgrade")
    for key in table:
        if key not in _KEYS:
            raise _unknown("key", key, _KEYS, f"the keys are {listed(_KEYS)}")
    from abicheck.findings.codes import CODES
    from abicheck.sources.live.gpus import architecture

    ignore = _strings(table, "ignore", "packaging/build-rpath")
    for code in ignore:
        if code not in CODES:
            raise _unknown("code", code, CODES, "a report shows each finding's code")
    return Config(
        tuple(map(release, _strings(table, "torch", "2.10"))),
        tuple(map(architecture, _strings(table, "gpus", "sm_90"))),
        ignore,
    )


def _strings(table: dict[str, Any], key: str, example: str) -> tuple[str, ...]:
    """Never numbers: TOML would read 2.10 as 2.1."""
    value = table.get(key, [])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise AbicheckError(f'{key} must be a list of quoted strings, like ["{example}"]')
    return tuple(dict.fromkeys(item.strip() for item in items))


def _unknown(kind: str, word: str, known: Iterable[str], otherwise: str) -> AbicheckError:
    from difflib import get_close_matches

    close = get_close_matches(word.lower(), sorted(known), 1)
    hint = f"did you mean {close[0]!r}?" if close else otherwise
    return AbicheckError(f"unknown {kind} {word!r}; {hint}")
