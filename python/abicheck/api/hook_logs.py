"""The hook's request for the cause of an error, from its traceback."""

from dataclasses import replace
from typing import Any

from abicheck.findings import Report
from abicheck.kinds.table import KINDS
from abicheck.report.as_text import render_findings
from abicheck.scanning.of_log import explain_here


def explain(request: dict[str, Any]) -> dict[str, str]:
    """Answer with the diagnosis and its code, or with an empty diagnosis if there is no news."""
    report = explain_here([request["log"].encode(errors="replace")], request["python"], KINDS)
    if not report.findings or report.findings[0].code == "not-abi/python-exception":
        return {"diagnosis": ""}
    cause = report.findings[0]
    if request.get("after_a_report") and cause.code == "torch-abi/hidden-failure":
        return {"diagnosis": ""}  # The hook has already shown the failure that was hidden.
    # The traceback is just above, so a quotation from it adds nothing.
    evidence = tuple(item for item in cause.evidence if item.label != f"line {cause.line}")
    alone = Report(None, findings=(replace(cause, evidence=evidence),))
    return {"diagnosis": render_findings(alone), "code": cause.code}
