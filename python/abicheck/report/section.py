"""One block of a report for people: a cause, what suffers from it, and its one fix."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from abicheck.findings import SEVERITIES, Finding, Fix, Owner
from abicheck.system.text import count, listed

LIKEWISE = "likewise"  # This labels the evidence that gives another wording of the same fault.
_MOST_NAMES_IN_A_NOTE = 6


class Section(NamedTuple):
    owners: tuple[Owner, ...]
    paths: tuple[str, ...]
    findings: tuple[Finding, ...]  # The first is the cause, and its fix cures them all.
    remark: str | None = None
    also: tuple[tuple[str, Finding], ...] = ()  # These get a line each, after their labels.
    is_brief: bool = False  # It has little evidence, and no empty lines.
    is_cut: bool = False  # Something was left for -v.

    @property
    def of_packages(self) -> bool:
        return any(owner.kind == "distribution" for owner in self.owners)

    @property
    def title(self) -> str:
        names = {" ".join(filter(None, (o.name, o.version))): None for o in self.owners}
        if len(names) > 1 and not self.of_packages:
            return count(len(self.owners), "cache entry", "cache entries")
        most = _MOST_NAMES_IN_A_NOTE if self.severity == "note" else len(names)
        return listed(names, most) or os.path.basename(next(iter(self.paths), ""))

    @property
    def fix(self) -> Fix | None:
        return self.findings[0].fix if self.findings else None

    @property
    def severity(self) -> str:
        return worst_severity(self.findings)


def worst_severity(findings: Iterable[Finding]) -> str:
    return min((f.severity for f in findings), key=SEVERITIES.index, default="note")
