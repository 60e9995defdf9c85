"""Fills in the values that a fix's commands need, such as torch's version.

A command names such a value as `${TORCH}`, or asks Python for it in place. If the log gives the
value it is written in, and otherwise a line that asks the machine is put in front.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from abicheck.findings import Fix
from abicheck.findings.actions import reworded
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.knowledge.recipes import RECIPES
from abicheck.knowledge.torch_wheels import index_for
from abicheck.logs.facts import Facts
from abicheck.system.text import minor_release, numbers


class _Variable(NamedTuple):
    told: Callable[[Facts], str | None]
    module: str
    expression: str

    @property
    def question(self) -> str:
        return f"$(python -c 'import {self.module}; print({self.expression})')"


def build_of(facts: Facts) -> str | None:
    """Return the name of PyTorch's index for the log's torch, such as "cu126"."""
    if facts.torch and index_for(facts.torch):
        return facts.torch.partition("+")[2]
    return "cpu" if facts.system == "darwin" else facts.cuda and build_label(facts.cuda)


def _public(version: str | None) -> str | None:
    return version and version.partition("+")[0]


def _triton_for(torch: str | None) -> str | None:
    """Triton 3.1 goes with torch 2.5. It kept pace up to torch 2.10, and half of it since."""
    if not torch or len(release := numbers(torch)) < 2:
        return None
    return f"3.{max(1, min(release[1] - 4, release[1] // 2 + 1))}"


_TORCHCODEC = next(recipe for recipe in RECIPES if recipe.name == "torchcodec")
_BUILD = (
    '"cu" + torch.version.cuda.replace(".", "") if torch.version.cuda '
    'else torch.__version__.partition("+")[2] or "cpu"'
)
_VARIABLES = {
    "TORCH": _Variable(lambda f: _public(f.torch), "torch", 'torch.__version__.split("+")[0]'),
    "TORCH_IN_FULL": _Variable(lambda f: f.torch, "torch", "torch.__version__"),
    "TORCH_MINOR": _Variable(
        lambda f: minor_release(f.torch or ""),
        "torch",
        '".".join(torch.__version__.split(".")[:2])',
    ),
    "BUILD": _Variable(build_of, "torch", _BUILD),
    # This is the path of torch's index, which differs from its build's name for a nightly.
    "INDEX": _Variable(
        lambda f: (build := build_of(f)) and "nightly/" * ("dev" in (f.torch or "")) + build,
        "torch",
        f'"nightly/" * ("dev" in torch.__version__) + ({_BUILD})',
    ),
    "CUDA": _Variable(lambda f: f.cuda, "torch", "torch.version.cuda"),
    "CUDA_DASHED": _Variable(
        lambda f: f.cuda and f.cuda.replace(".", "-"),
        "torch",
        'torch.version.cuda.replace(".", "-")',
    ),
    "TRITON": _Variable(
        lambda f: _triton_for(f.torch),
        "torch",
        '"3." + str(max(1, min((n := int(torch.__version__.split(".")[1])) - 4, n // 2 + 1)))',
    ),
    # This is a whole specifier, such as "==0.9.*". TorchCodec's wheels do not name their torch.
    "TORCHCODEC": _Variable(
        lambda f: _TORCHCODEC.release_for(f.torch or ""),
        "torch",
        f"dict({json.dumps([*_TORCHCODEC.releases.items()])})"
        f'.get(min(int(torch.__version__.split(".")[1]), {max(_TORCHCODEC.releases)}), "")',
    ),
    "CAPABILITY": _Variable(
        lambda f: (f.named_gpu and str(f.named_gpu / 10)) or None,
        "torch",
        '".".join(map(str, torch.cuda.get_device_capability()))',
    ),
    # A wheel's files that belong to no package, such as MKL's libraries, are installed under this.
    "DATA": _Variable(lambda f: f.prefix, "sysconfig", 'sysconfig.get_path("data")'),
    "SITE": _Variable(lambda f: f.site, "sysconfig", 'sysconfig.get_path("platlib")'),
}


def release_of(package: str) -> str:
    """Return the variable that stands for a package's installed release."""
    return f"${{{package.upper().replace('-', '_')}_RELEASE}}"


def _variable(name: str) -> _Variable | None:
    if not name.endswith("_RELEASE"):
        return _VARIABLES.get(name)
    package = name.removesuffix("_RELEASE").lower().replace("_", "-")
    return _Variable(
        lambda f: _public(f.torch if package == "torch" else f.version_of(package)),
        "importlib.metadata as m",
        f'm.version("{package}").split("+")[0]',
    )


def is_ours(name: str) -> bool:
    """Return whether a variable is one that we fill in, and not one of the environment."""
    return _variable(name) is not None


def filled(fix: Fix, facts: Facts) -> Fix:
    questions: dict[str, None] = {}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if name == "CONDA_PREFIX" and facts.is_conda and facts.prefix:
            return facts.prefix
        variable = _variable(name) if found[1] else None
        if variable and (told := variable.told(facts)):
            return told
        if variable:
            questions[f"{name}={variable.question}"] = None
        return found[0]

    def written(command: str) -> str:
        text = command
        for name, variable in _VARIABLES.items():
            text = text.replace(variable.question, f"${{{name}}}")
        return reworded(command, re.sub(r"\$\{(\w+)\}|\$(CONDA_PREFIX)\b", value, text))

    commands = tuple(map(written, fix.commands))
    others = tuple(filled(other, facts) for other in fix.alternatives)
    return Fix(fix.summary, (*questions, *commands), others)
