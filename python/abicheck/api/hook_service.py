"""The other end of the hook: answers one request in a child of the job. See hook/child.py.

A rank that only waits on a lock should start little, so a task is imported when it is asked for.
"""

from __future__ import annotations

import io
import json
import pickle
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from abicheck.system.lifetime import expect_short_life

if TYPE_CHECKING:
    from abicheck.diagnose.scene import Scene
    from abicheck.findings import Report

Message = dict[str, Any]


def main() -> None:
    expect_short_life()
    request = json.load(sys.stdin.buffer)
    sys.stdout.buffer.write(pickle.dumps(_answer(request), protocol=4))


def _answer(request: Message) -> Message:
    if request["task"] == "holder":
        from abicheck.system.holders import holder_of

        return {"holder": holder_of(request["path"])}
    if request["task"] == "explain":
        return _explain(request)
    if request["task"] in ("installed", "death", "sharing"):
        from abicheck.api import hook_failures

        return hook_failures.TASKS[request["task"]](request)
    from abicheck.api import hook_caches

    return hook_caches.TASKS[request["task"]](request)


def report_text(report: Report) -> str:
    from abicheck.report import as_text

    text = io.StringIO()
    as_text.write(report, text, colour=False)
    return text.getvalue().rstrip()


def findings_text(report: Report) -> str:
    """Leave out the tally, which says nothing where a report is of one fault."""
    from abicheck.report.outline import HINT

    text = report_text(replace(report, caches=(), not_checked=())).rpartition("\n")[0]
    return text.removesuffix(HINT).rstrip()


def scene_of(request: Message) -> Scene:
    from abicheck.diagnose.scene import Scene
    from abicheck.kinds.table import KINDS
    from abicheck.machine.disk import this_machine
    from abicheck.sources.live.read import read_runtime

    runtime = read_runtime(request["python"])
    runtime = replace(runtime, loaded=(*request["loaded"], *runtime.loaded))
    return Scene(this_machine(runtime), KINDS)


def _explain(request: Message) -> Message:
    from abicheck.findings import Report
    from abicheck.kinds.table import KINDS
    from abicheck.scanning.of_log import explain_here

    report = explain_here([request["log"].encode(errors="replace")], request["python"], KINDS)
    if not report.findings or report.findings[0].code == "not-abi/python-exception":
        return {"diagnosis": ""}
    if request.get("after_a_report") and report.findings[0].code == "torch-abi/hidden-failure":
        return {"diagnosis": ""}  # The hook has already shown the failure that was hidden.
    # The traceback is just above, so neither a quotation from it nor a tally adds anything.
    cause = report.findings[0]
    evidence = tuple(item for item in cause.evidence if item.label != f"line {cause.line}")
    return {"diagnosis": findings_text(Report(None, findings=(replace(cause, evidence=evidence),)))}
