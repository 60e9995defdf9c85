"""Leaves for -v whatever a person does not need in order to choose a fix and run it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.findings import Evidence, Finding, Fix
from abicheck.report.section import LIKEWISE, Section

_MOST_CAUSES_IN_FULL = 3
_MOST_BRIEF_EVIDENCE = 2
_MOST_ALTERNATIVES = 2
_MOST_PLACES = 4
_LONGEST_SIGNATURE = 100
_SIGNATURE = r"((?:\w+ )*[\w:~]+(?:\[abi:\w+\])?)[<(].*[>)](?: const)?"
_MANGLED = r"\b(_Z\w{48})\w{8,}"


def shortened(sections: Sequence[Section]) -> Iterator[Section]:
    """Yield each section cut down. Packages' warnings are brief, as are many errors together."""
    errors = sum(s.of_packages and s.severity == "error" for s in sections)
    spelt_out: set[str] = set()
    for section in sections:
        is_brief = section.of_packages and (
            errors > _MOST_CAUSES_IN_FULL or section.severity == "warning"
        )
        findings = tuple(_cut(finding, is_brief, spelt_out) for finding in section.findings)
        is_cut = findings != section.findings or len(section.owners) > 1 or bool(section.also)
        yield section._replace(findings=findings, is_brief=is_brief, is_cut=is_cut)


def _cut(finding: Finding, is_brief: bool, spelt_out: set[str]) -> Finding:
    evidence = _without_long_names(finding.evidence)
    tried = [index for index, item in enumerate(evidence) if item.label == "tried"]
    if len(tried) > _MOST_PLACES:
        hidden = tried[_MOST_PLACES - 1 :]
        evidence[hidden[0]] = Evidence("tried", f"{len(hidden)} more places")
        evidence = [item for index, item in enumerate(evidence) if index not in hidden[1:]]
    if is_brief:
        first = [e for e in evidence if e.label not in ("tried", LIKEWISE, "")]
        # Another wording may name another library, so it is not mere detail.
        evidence = [*first[:_MOST_BRIEF_EVIDENCE], *(e for e in evidence if e.label == LIKEWISE)]
    fix = finding.fix and _with_few_alternatives(finding.fix, spelt_out)
    return replace(finding, evidence=tuple(evidence), fix=fix)


def _with_few_alternatives(fix: Fix, spelt_out: set[str]) -> Fix:
    """Keep the first alternatives, but none of several steps that an earlier section has shown."""
    kept = [other for other in fix.alternatives if other.summary not in spelt_out]
    del kept[_MOST_ALTERNATIVES:]
    spelt_out.update(other.summary for other in kept if len(other.commands) > 1)
    return fix._replace(alternatives=tuple(kept))


def _without_long_names(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Drop the parameters of long C++ signatures, and the ends of long mangled names."""
    found, names = [], set[str | None]()
    for label, text in evidence:
        match = re.fullmatch(_SIGNATURE, text)
        name = match[1] if match else None
        if name and len(text) > _LONGEST_SIGNATURE:
            remark = ", with other parameters" if name in names else ""
            found.append(Evidence(label, f"{name}(…){remark}"))
        else:
            found.append(Evidence(label, re.sub(_MANGLED, r"\1…", text)))
        names.add(name)
    return found
