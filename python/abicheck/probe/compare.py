"""Combines the ranks' reports into one, which groups similar ranks and names those that differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from abicheck.findings import Check, Evidence, Finding, Fix, Report
from abicheck.machine.runtime import Runtime
from abicheck.probe import verdicts
from abicheck.system.text import count, spans

# Ranks are compared on these traits. Each has the code to report if they differ.
_TRAITS = {
    "driver": "driver/ranks-differ",
    "GPU": "gpu-arch/ranks-differ",
    "torch": "torch-abi/ranks-differ",
    "libstdc++": "cxx-runtime/ranks-differ",
    "CPU features": "cpu-isa/ranks-differ",
}


class RankReport(NamedTuple):
    host: str
    traits: Mapping[str, str]
    report: Report


def traits_of(runtime: Runtime, facts: Mapping[str, Any]) -> dict[str, str]:
    """Describe this rank. Unknown traits are left out, so that they do not count as different."""
    traits = {
        "driver": runtime.driver or facts.get("driver_cuda") or "none",
        "GPU": ", ".join(sorted({gpu["name"] for gpu in facts.get("devices", ())})) or "none",
        "torch": runtime.torch.version if runtime.torch else "none",
        "CPU features": " ".join(runtime.platform.cpu_features),
    }
    if facts.get("libstdcxx"):
        traits["libstdc++"] = f"{facts['libstdcxx']} ({facts.get('glibcxx')})"
    return traits


def combine(ranks: Mapping[int, RankReport], silent: Mapping[int, str | None]) -> Report:
    """Merge the ranks' reports. `silent` has the host, where known, of each rank that gave none."""
    findings = [
        replace(finding, ranks=(rank,), hosts=(own.host,))
        for rank, own in sorted(ranks.items())
        for finding in own.report.findings
    ]
    lost = [_missing_ranks(silent)] if silent else []
    parts = (
        (f"rank {n}", check) for n, own in sorted(ranks.items()) for check in own.report.checks
    )
    return replace(
        ranks[0].report,
        findings=verdicts.merged([*lost, *findings, *_differences(ranks)]),
        checks=(*verdicts.summary(parts), _ranks_check(ranks, silent)),
    )


def _missing_ranks(silent: Mapping[int, str | None]) -> Finding:
    return Finding(
        "cuda-runtime/rank-lost",
        f"no report came from rank {spans(silent)}: it died, hangs or never started",
        fix=Fix("run `abicheck probe` alone on its machine, and read the launcher's log there"),
        ranks=tuple(silent),
        hosts=tuple(filter(None, silent.values())),
    )


def _groups(values: Mapping[int, object]) -> list[list[int]]:
    """Group the ranks by value, largest group first. Ties go to the group with the lowest rank."""
    groups: dict[object, list[int]] = {}
    for rank, value in sorted(values.items()):
        groups.setdefault(value, []).append(rank)
    return sorted(groups.values(), key=len, reverse=True)


def _differences(ranks: Mapping[int, RankReport]) -> Iterator[Finding]:
    for trait, code in _TRAITS.items():
        values = {rank: own.traits[trait] for rank, own in ranks.items() if trait in own.traits}
        groups = _groups(values)
        odd = sorted(rank for group in groups[1:] for rank in group)
        if odd:
            yield Finding(
                code,
                f"the {trait} on rank {spans(odd)} is not the others'",
                "warning",
                tuple(Evidence(f"rank {spans(group)}", values[group[0]]) for group in groups),
                Fix("make the machines alike, or give each kind a TORCH_EXTENSIONS_DIR of its own"),
                ranks=tuple(odd),
                hosts=tuple(ranks[rank].host for rank in odd),
            )


def _ranks_check(ranks: Mapping[int, RankReport], silent: Mapping[int, str | None]) -> Check:
    likeness = {
        rank: (*own.traits.items(), *(c.name for c in own.report.checks if c.result == "failed"))
        for rank, own in ranks.items()
    }
    groups = _groups(likeness)
    detail = (
        f"{len(ranks)} of {len(ranks) + len(silent)} reported, in {count(len(groups), 'group')}: "
    )
    return Check("ranks", "failed" if silent else "passed", detail + " | ".join(map(spans, groups)))
