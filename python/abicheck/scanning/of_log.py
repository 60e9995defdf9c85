"""Explains a log, then scans the files that it names, where they and their Python are here."""

import os
from collections.abc import Iterable

from abicheck.diagnose.kinds import Kinds
from abicheck.findings import Report
from abicheck.logs.command import explanation


def explain_here(blocks: Iterable[bytes], python: str | None, kinds: Kinds) -> Report:
    """Return the log's causes. A scan of a file that it names can make the first one certain."""
    told = explanation(blocks)
    # A relative path would be taken from wherever this command happens to run.
    here = [path for path in told.files if os.path.isabs(path) and os.path.isfile(path)]
    if not here:
        return told.report
    from abicheck.scanning.log_files import with_their_scan  # Most logs need none of the scan.

    return with_their_scan(told, here, python, kinds)
