"""The step from a scan's findings to their fixes."""

from abicheck.diagnose.scene import Scene
from abicheck.findings import Report


def advised(report: Report, scene: Scene) -> Report:
    """Return the report with a fix for each finding that has ways out and no fix yet.

    A healthy machine needs none, and importing the adviser would take longer than judging it.
    """
    if all(finding.fix or not finding.advice for finding in report.all_findings()):
        return report
    from abicheck.advice.adviser import adviser_for

    with_fix = adviser_for(scene)
    return report.with_findings(lambda finding: finding if finding.fix else with_fix(finding))
