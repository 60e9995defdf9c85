"""The state that the checks of one probe share, and the way that they run a child."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.probe import child
from abicheck.probe.child import Result
from abicheck.probe.devices import Device, skipped_if_busy
from abicheck.probe.team import Ranks


@dataclass(frozen=True)
class Settings:
    timeout: float = 60
    require_gpu: bool = False
    say: Callable[[str], None] = lambda _: None


class Session:
    """Runs checks in child processes, and keeps what they have found so far."""

    def __init__(self, scene: Scene, settings: Settings, team: Ranks | None = None) -> None:
        self.facts: dict[str, Any] = {}
        self.scene = scene
        self.settings = settings
        self.team = team
        self.devices: list[Device] = []
        self.results: list[Result] = []
        self.findings: list[Finding] = []
        # These checks failed for a reason that `findings` already gives, so they get no finding of
        # their own.
        self.explained: set[str] = set()
        self.why_skipped = "the probe was stopped first"

    def ask(
        self,
        module: str,
        check: str,
        variables: Mapping[str, str] | None = None,
        /,
        **arguments: object,
    ) -> list[Result]:
        """Run a child and return its results. An early death counts as a failure of `check`."""
        answer = child.ask(
            self.scene.runtime.python.executable,
            module,
            arguments,
            name=check,
            timeout=self.settings.timeout,
            variables=variables,
        )
        self.facts.update(answer.facts)
        return [skipped_if_busy(result, self.devices) for result in answer.results]

    def record(self, module: str, check: str, /, **arguments: object) -> None:
        """Run a child and keep its results."""
        self.results.extend(self.ask(module, check, **arguments))

    def passed(self, name: str, device: int | None = None) -> bool:
        return any((r.name, r.device, r.result) == (name, device, "passed") for r in self.results)

    def all_agree(self, topic: str, yes: bool) -> bool:
        """Wait for the other ranks, if there are any. Return whether all of them say yes."""
        return self.team.all_agree(topic, yes) if self.team else yes
