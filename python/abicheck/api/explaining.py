"""`abicheck.explain(text)`. `abicheck/__init__.py` imports this on first use."""

from __future__ import annotations

from abicheck.explain import command
from abicheck.explain.source import BLOCK_BYTES
from abicheck.findings import Report
from abicheck.system.errors import AbicheckError


def explain(text: str) -> Report:
    """Name the cause of the failure in the text of a log or a traceback.

    Nothing on this machine is looked at, so the text may come from another one.
    Raises AbicheckError if the text is empty.
    """
    if not isinstance(text, str):
        raise TypeError(
            f"explain() takes the text of a log as a str, not {type(text).__name__}. "
            "Read a file first; for an exception, pass traceback.format_exc()"
        )
    log = text.replace("\0", "").encode(errors="replace")
    if not log.strip():
        raise AbicheckError("the text to explain is empty")
    blocks = (log[start : start + BLOCK_BYTES] for start in range(0, len(log), BLOCK_BYTES))
    return command.explain(blocks, local=False)
