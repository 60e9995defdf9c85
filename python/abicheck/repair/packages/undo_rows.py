"""Putting into words what an undo or a rollback did, and what it left."""

import re
from collections.abc import Iterable

from abicheck.findings import Repair
from abicheck.repair.packages import restore
from abicheck.repair.packages.model import Say
from abicheck.system.text import listed

_LINK_SCRIPT = re.compile(r"[/\\]\.([^/\\]+)-(?:pre|post)-link\.(?:sh|bat)$")


def rows_for(
    record: restore.Record, outcome: restore.Outcome, result: str, ending: str
) -> list[Repair]:
    """Return a row for each package, and one for each thing that going back leaves different."""
    rows = []
    for name, old, new in record.changes:
        if old is None or new is None:
            what = f"installation of {new}" if old is None else f"removal of {old}"
        else:
            what = f"reinstallation of {old}" if old == new else f"change from {old} to {new}"
        if name in outcome.superseded:
            end = ("skipped", "was interrupted, and the copy that has been installed since stays")
        elif outcome.stays:
            why = "packages have been installed on top of it"
            why += "" if outcome.superseded else ". Another --undo tries to take it back"
            end = ("skipped", f"was interrupted once it was installed, and stays, since {why}")
        else:
            end = (result, ending)
        rows.append(Repair(name, "undo", end[0], f"the {what} {end[1]}"))
    if outcome.saved:
        detail = "files that were written since the change stood in the way, and were moved here"
        rows.append(Repair(outcome.saved, "undo", "skipped", detail))
    if not outcome.stays and (
        scripts := link_scripts([*record.created, *(row[0] for row in record.kept)])
    ):
        rows.append(Repair("conda", "undo", "skipped", scripts))
    return rows


def remarks(rows: list[Repair]) -> list[str]:
    return [f"{row.path}: {row.detail}" for row in rows if row.result == "skipped"]


def tell(rows: list[Repair], say: Say) -> list[Repair]:
    """Say what going back leaves different, since a report only counts such rows. Return them."""
    for remark in remarks(rows):
        say(remark)
    return rows


def link_scripts(paths: Iterable[str]) -> str:
    """Return a sentence on the scripts among these files that conda runs, if there are any."""
    names = sorted(match[1] for match in map(_LINK_SCRIPT.search, paths) if match)
    if not names:
        return ""
    return (
        f"conda runs a script when it links {listed(names)}. What that wrote beyond the package's "
        "own files is not recorded, and is not undone"
    )
