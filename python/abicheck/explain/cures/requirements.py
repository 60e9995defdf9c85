"""Fits the plain `pip install` commands of any fix to the torch that the log shows."""

from __future__ import annotations

import re
import shlex

from abicheck.explain.cures import steps, torch_builds
from abicheck.explain.facts import Facts
from abicheck.explain.variables import build_of
from abicheck.findings import Fix
from abicheck.findings.actions import reworded
from abicheck.knowledge import gpus
from abicheck.knowledge.recipes import recipe_for

_TORCH_FAMILY = r"(torch|torchvision|torchaudio)([<>=].*)?"
_KEEP_THE_BUILD = (
    ". On Windows PyPI's torch has no CUDA, so add the --index-url that yours came from, such as "
    f"{steps.TORCH_INDEX}cu128"
)


def fitted(fix: Fix, facts: Facts) -> Fix:
    summary, commands = fix.summary, []
    for command in fix.commands:
        is_plain = command.startswith(steps.install()) and not re.search(r"://|\$", command)
        words = shlex.split(command)[4:] if is_plain else []
        better = [_paired(word, facts) for word in words]
        if _changes_torch(words):
            label = _index_label(words, facts)
            better += ["--index-url", steps.TORCH_INDEX + label] if label else []
            summary += _KEEP_THE_BUILD if facts.system == "win32" and not label else ""
        commands.append(command if better == words else steps.install(*better))
    others = tuple(fitted(other, facts) for other in fix.alternatives)
    return Fix(reworded(fix.summary, summary), tuple(commands), others)


def _paired(word: str, facts: Facts) -> str:
    recipe = recipe_for(word)
    release = recipe.release_for(facts.torch or "") if recipe and recipe.name == word else None
    return word + (release or "")


def _changes_torch(words: list[str]) -> bool:
    wanted = [re.fullmatch(_TORCH_FAMILY, word) for word in words if not word.startswith("-")]
    return all(wanted) and any(found and found[1] == "torch" for found in wanted)


def _index_label(words: list[str], facts: Facts) -> str | None:
    """Return the index that keeps torch on its accelerator, or None where PyPI's does."""
    label = build_of(facts) if "+" in (facts.torch or "") else None
    if label is None or not label.startswith("cu"):
        return label
    pin = re.search(r"torch==([\d.]*\d)", " ".join(words))
    if pin is None:  # An old CUDA's index has no newer torch.
        return (
            label
            if label >= "cu126" and not facts.gpu
            else torch_builds.label_for(facts, facts.gpu)
        )
    labels = (label, "cu128", "cu126", "cu121", "cu118")
    return next((known for known in labels if gpus.torch_build(known, pin[1])), label)
