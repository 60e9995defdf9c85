"""Applies the log rules to an import that failed on this machine, where the facts are known."""

from __future__ import annotations

from dataclasses import replace

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix
from abicheck.logs.command import read, with_its_cure
from abicheck.logs.facts import Facts
from abicheck.packages.distribution import canonical
from abicheck.system import shell

_SAYS_NOTHING = "not-abi/python-exception"


class _KnownFacts(Facts):
    """Answers from the environment itself what a log could only hint at."""

    def __init__(self, log: str, scene: Scene) -> None:
        super().__init__(log)
        self._scene, runtime = scene, scene.runtime
        self.interpreter = runtime.python.executable
        self.is_conda = runtime.python.is_conda
        self.driver = runtime.driver
        self.torch = runtime.torch.version if runtime.torch else None
        self.cuda = runtime.torch.cuda if runtime.torch else None

    def version_of(self, package: str) -> str | None:
        found = self._scene.installed.distribution(canonical(package))
        return found.version if found else None

    def is_on(self, platform: str) -> bool:
        if platform == "uv":
            return not self._scene.runtime.python.has_pip
        return super().is_on(platform)


def cause_of(log: str, scene: Scene) -> Finding | None:
    """Return the cause that the rules see in a traceback, with a fix for this environment."""
    reader, dialect = read([log.encode(errors="replace")]), shell.dialect()
    with shell.writing_for("posix"):
        incident = next(iter(reader.incidents()), None)
        if incident is None:
            return None
        finding = with_its_cure(replace(incident, facts=_KnownFacts(log, scene)), dialect)
    if finding.code == _SAYS_NOTHING:
        return None
    return replace(finding, fix=finding.fix and _without_our_commands(finding.fix))


def _without_our_commands(fix: Fix) -> Fix | None:
    """Drop the advice to run abicheck, which is what the user has just done."""
    ways = [
        way._replace(alternatives=())
        for way in (fix, *fix.alternatives)
        if not any(command.startswith("abicheck ") for command in way.commands)
    ]
    return ways[0]._replace(alternatives=tuple(ways[1:])) if ways else None
