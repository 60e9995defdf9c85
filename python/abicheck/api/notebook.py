"""`%load_ext abicheck`: the hook, and an explanation below the traceback of a cell that fails.

IPython reports the error itself and calls us afterwards, so the exception is never in our hands
while it is being raised, and other extensions may replace the traceback's printer as they like.
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from typing import TYPE_CHECKING

from abicheck.hook import IncompatibleError, install
from abicheck.hook.diagnoses import is_in_the_log
from abicheck.hook.errors import mode, say_once
from abicheck.hook.holding import begin_cell, end_cell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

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
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=end_cell)  # A forked worker never sees the cell end.
    shell.events.register("pre_run_cell", _before_cell)
    shell.events.register("post_run_cell", _after_cell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    shell.events.unregister("pre_run_cell", _before_cell)
    shell.events.unregister("post_run_cell", _after_cell)
    _after_cell(None)


def _before_cell(_: object) -> None:
    begin_cell()


def _after_cell(result: ExecutionResult | None) -> None:
    """Print what the hook found during the cell, and the cause of any other error that ended it.

    `result` is None where the kernel was interrupted before the cell could give one.
    """
    held, error = end_cell(), result.error_in_exec if result else None
    try:
        if isinstance(error, IncompatibleError):  # Its message holds a diagnosis already.
            held = [message for message in held if message.partition("\n")[2] not in str(error)]
        elif isinstance(error, Exception) and mode() != "off":
            is_explained = held and is_in_the_log(error)
            if diagnosis := "" if is_explained else _diagnosis(error, bool(held)):
                held.append(f"about the error above\n{diagnosis}")
    except KeyboardInterrupt:
        return
    except Exception as fault:  # noqa: BLE001 - a traceback of ours would bury the cell's own
        say_once("notebook", f"could not explain the error above ({fault!r})")
    if held:
        sys.stderr.write("\n".join(f"abicheck: {message}\n" for message in held))
        sys.stderr.flush()


def _without_source(part: str) -> str:
    is_a_cells_frame = re.match(r'  File "[^"]*(ipykernel_|<ipython-input-)', part)
    return part.partition("\n")[0] + "\n" if is_a_cells_frame else part


def _diagnosis(error: Exception, after_a_report: bool) -> str:
    from abicheck.api.explaining import explain
    from abicheck.hook.child import ask

    # A traceback quotes the cell's source, which may itself quote an error.
    log = "".join(map(_without_source, traceback.format_exception(error)))[-_MOST_CHARACTERS:]
    # Most errors are ordinary ones, and reading the text here rules them out without a wait.
    findings = explain(log).findings
    if not findings or findings[0].code in _SELF_EVIDENT:
        return ""
    # The files that the error names are scanned in a child, which cannot harm the kernel.
    return str(ask("explain", log=log, after_a_report=after_a_report)["diagnosis"])
