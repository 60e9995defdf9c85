"""The report as JSON. schema.json, beside this file, describes it."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import cache

from abicheck.findings import BinaryReport, Report

_NO_BINARIES = '\n  "binaries": []'


def render(report: Report) -> str:
    """Return `report.to_dict()` as indented JSON.

    Python indents slowly, and most binaries differ only in their paths. So a kind is written once.
    """
    text = json.dumps(replace(report, binaries=()).to_dict(), indent=2) + "\n"

    @cache
    def around_its_path(binary: BinaryReport) -> tuple[str, str]:
        [plain] = Report(None, (binary,)).to_dict()["binaries"]
        start, _, end = json.dumps(plain, indent=2).replace("\n", "\n    ").partition('""')
        return start, end

    rows = (json.dumps(b.path).join(around_its_path(b._replace(path=""))) for b in report.binaries)
    listing = ",\n    ".join(rows)
    return (
        text.replace(_NO_BINARIES, f'\n  "binaries": [\n    {listing}\n  ]', 1) if listing else text
    )
