"""Makes one fix out of those that several packages have for the same cause."""

import itertools
import re
from collections.abc import Mapping, Sequence

from abicheck.findings import Fix


def joined(fixes: Mapping[str, Fix]) -> Fix | None:
    """Return a fix that does what each named package's does, or None if they differ in kind."""
    first, *others = fixes.values()
    if all(fix == first for fix in others):
        return first
    summaries = {fix.summary for fix in fixes.values()}
    if len(summaries) > 1:
        summaries = {
            re.sub(rf"(?<![\w./-]){re.escape(name)}(?![\w./-])", "each package", fix.summary)
            for name, fix in fixes.items()
        }
    if len(summaries) > 1:
        return None
    summary = re.sub(r"\b(?:an?|the) each package\b", "a release of each package", summaries.pop())
    rows = zip(*(fix.alternatives for fix in fixes.values()), strict=False)
    alternatives = (joined(dict(zip(fixes, row, strict=True))) for row in rows)
    commands = _commands([fix.commands for fix in fixes.values()])
    return Fix(summary, commands, tuple(filter(None, alternatives)))


def _commands(recipes: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the first steps that all the recipes share, then the rest of each recipe in turn."""
    steps = itertools.takewhile(lambda step: len(set(step)) == 1, zip(*recipes, strict=False))
    shared = [step[0] for step in steps]
    return (*shared, *(step for each in dict.fromkeys(recipes) for step in each[len(shared) :]))
