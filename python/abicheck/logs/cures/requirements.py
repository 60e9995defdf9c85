"""Keeps a fix that installs torch on the log's build, and torchaudio at that torch's release."""

from __future__ import annotations

import re
import shlex

from abicheck.findings import Fix
from abicheck.findings.actions import reworded
from abicheck.knowledge import gpus
from abicheck.knowledge.torch_wheels import TORCH_INDEX
from abicheck.logs.cures import steps, torch_builds
from abicheck.logs.facts import Facts
from abicheck.logs.spelling import joined
from abicheck.logs.variables import build_of

_TORCH_FAMILY = r"(torch|torchvision|torchaudio)([<>=].*)?"
_KEEP_THE_BUILD = (
    ". On Windows PyPI's torch has no CUDA, so add the --index-url that yours came from, such as "
    f"{TORCH_INDEX}cu128"
)


def fitted(fix: Fix, facts: Facts) -> Fix:
    summary, commands = fix.summary, []
    for command in map(_with_its_torchaudio, fix.commands):
        is_plain = command.startswith(steps.install()) and not re.search(r"://|\$", command)
        words = shlex.split(command)[4:] if is_plain else []
        label = _index_label(words, facts) if _changes_torch(words) else ""
        if label is None and facts.system == "win32":
            summary += _KEEP_THE_BUILD
        commands.append(f"{command} --index-url {TORCH_INDEX}{label}" if label else command)
    others = tuple(fitted(other, facts) for other in fix.alternatives)
    return Fix(reworded(fix.summary, summary), tuple(commands), others)


def _with_its_torchaudio(command: str) -> str:
    """torchaudio 2.11 pins no torch, so installers put it beside older ones, where it fails."""
    words = shlex.split(command) if command.startswith(steps.install()) else []
    pins = (re.fullmatch(r"torch(?:==|(<=?))([\w.${}]+?)(\.\*)?", word) for word in words)
    pin = next(filter(None, pins), None)
    if pin is None or [word for word in words if word.startswith("torchaudio")] != ["torchaudio"]:
        return command
    bound = f"torchaudio{pin[1] or '<='}{pin[2]}{'.99' if pin[3] else ''}"
    return joined([bound if word == "torchaudio" else word for word in words])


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
