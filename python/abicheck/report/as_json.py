"""The report as JSON. schema.json, beside this file, describes it."""

import json

from abicheck.findings import Report


def render(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=2) + "\n"
