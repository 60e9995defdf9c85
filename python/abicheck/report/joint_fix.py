"""Makes one fix out of those that several packages have for the same cause."""

from __future__ import annotations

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
    summary = re.sub(r"\ban? each package\b", "a release of each package", summaries.pop())
    rows = zip(*(fix.alternatives for fix in fixes.values()), strict=False)
    alternatives = (joined(dict(zip(fixes, row, strict=True))) for row in rows)
    return Fix(summary, _commands(fixes), tuple(filter(None, alternatives)))


def _commands(fixes: Mapping[str, Fix]) -> tuple[str, ...]:
    """Take each step once for all the packages where that is possible, and else in turn."""
    recipes = [fix.commands for fix in fixes.values()]
    if len(set(map(len, recipes))) == 1:
        steps = [_one_command(list(fixes), step) for step in zip(*recipes, strict=True)]
        if all(steps):
            return tuple(steps)
    return tuple(command for recipe in dict.fromkeys(recipes) for command in recipe)


def _one_command(names: Sequence[str], commands: Sequence[str]) -> str:
    """Installers take many names at once. Return "" if the commands differ in anything else."""
    if len(set(commands)) == 1:
        return commands[0]
    start = commands[0].rpartition(" ")[0]
    if "install" in start.split() and list(commands) == [f"{start} {name}" for name in names]:
        return " ".join([start, *names])
    return ""
