"""`%load_ext abicheck`: the hook, and an explanation below the traceback of a cell that fails.

IPython reports the error itself and calls us afterwards, so the exception is never in our hands
while it is being raised, and other extensions may replace the traceback's printer as they like.
"""

from __future__ import annotations

import re
import sys
import traceback
from typing import TYPE_CHECKING

from abicheck.hook import IncompatibleError, install
from abicheck.hook.errors import mode, say_once

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

_EVENT = "post_run_cell"
_MOST_CHARACTERS = 1 << 20
# These are the everyday errors of someone writing code, and their own messages say enough.
_SELF_EVIDENT = frozenset(
    {
        "not-abi/device",
        "not-abi/dtype",
        "not-abi/missing-module",
        "not-abi/python-exception",
        "not-abi/shape",
    }
)


def load_ipython_extension(shell: InteractiveShell) -> None:
    install()
    shell.events.register(_EVENT, _after_cell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    shell.events.unregister(_EVENT, _after_cell)


def _after_cell(result: ExecutionResult | None) -> None:
    """`result` is None where the kernel was interrupted before the cell could give one."""
    error = result.error_in_exec if result else None
    # The message of an IncompatibleError is a diagnosis already.
    if not isinstance(error, Exception) or isinstance(error, IncompatibleError) or mode() == "off":
        return
    try:
        if diagnosis := _diagnosis(error):
            sys.stderr.write(f"abicheck: about the error above\n{diagnosis}\n")
            sys.stderr.flush()
    except KeyboardInterrupt:
        return
    except Exception as fault:  # noqa: BLE001 - a traceback of ours would bury the cell's own
        say_once("notebook", f"could not explain the error above ({fault!r})")


def _without_source(part: str) -> str:
    is_a_cells_frame = re.match(r'  File "[^"]*(ipykernel_|<ipython-input-)', part)
    return part.partition("\n")[0] + "\n" if is_a_cells_frame else part


def _diagnosis(error: Exception) -> str:
    from abicheck.api.explaining import explain
    from abicheck.hook.child import ask

    # A traceback quotes the cell's source, which may itself quote an error.
    log = "".join(map(_without_source, traceback.format_exception(error)))[-_MOST_CHARACTERS:]
    # Most errors are ordinary ones, and reading the text here rules them out without a wait.
    findings = explain(log).findings
    if not findings or findings[0].code in _SELF_EVIDENT:
        return ""
    # The files that the error names are scanned in a child, which cannot harm the kernel.
    return str(ask("explain", log=log)["diagnosis"])
