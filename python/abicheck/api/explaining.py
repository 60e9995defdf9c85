"""`abicheck.explain(text)`. `abicheck/__init__.py` imports this on first use."""

import os

from abicheck.findings import Report
from abicheck.logs import command
from abicheck.logs.source import BLOCK_BYTES
from abicheck.system.errors import AbicheckError


def explain(text: str) -> Report:
    """Name the cause of the failure in the text of a log or a traceback.

    Nothing on this machine is judged, so the text may come from another one.
    Raises AbicheckError if the text is empty, or is only the path of a file.
    """
    if not isinstance(text, str):
        raise TypeError(
            f"explain() takes the text of a log as a str, not {type(text).__name__}. "
            "Read a file first; for an exception, pass traceback.format_exc()"
        )
    if "\n" not in text and os.path.isfile(text):
        raise AbicheckError(f"explain() takes the text of a log, so read the file {text} first")
    log = text.replace("\0", "").encode(errors="replace")
    if not log.strip():
        raise AbicheckError("the text to explain is empty")
    blocks = (log[start : start + BLOCK_BYTES] for start in range(0, len(log), BLOCK_BYTES))
    return command.explain(blocks)
