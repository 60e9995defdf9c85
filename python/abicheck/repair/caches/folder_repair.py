"""The base of each cache's repair: it takes the lock, keeps the journal and reports the result."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Repair
from abicheck.repair.caches import journal, obstacles, swap
from abicheck.repair.caches.options import Options, Outcome, our_lock
from abicheck.system.errors import AbicheckError


class FolderRepair(ABC):
    def __init__(self, folder: str, scene: Scene, options: Options) -> None:
        self._folder = folder
        self._scene = scene.afresh()
        self._runtime = scene.runtime
        self._options = options
        self._outcome = Outcome()
        self._action = "repair"  # The journal and the report give this name to the current step.

    def run(self) -> Outcome:
        """Repair the folder. A failure becomes a finding, so that other repairs can go on."""
        try:
            with our_lock(self._folder, self._options):
                self._repair()
        except obstacles.Obstacle as obstacle:
            self._give_up(obstacle.finding)
        except (AbicheckError, OSError) as error:  # a full disk, a read-only cache
            self._give_up(obstacles.failed(f"the repair could not go on: {error}").finding)
        return self._outcome

    @abstractmethod
    def _repair(self) -> None:
        """Read the entry again, now that the lock is held, and mend it or raise an `Obstacle`."""

    @abstractmethod
    def _recheck(self) -> None:
        """Raise an `Obstacle` if a job has touched the entry. This runs just before files move."""

    def _install(self, files: swap.Files, library: str | None = None) -> None:
        """Replace or remove files undoably, unless this is a dry run."""
        if not self._options.dry_run:
            runtime = self._describe_runtime()
            swap.install(self._folder, files, self._action, library, runtime, self._recheck)

    def _describe_runtime(self) -> dict[str, Any]:
        return journal.describe_runtime(self._scene)

    def _note(self, detail: str, commands: tuple[str, ...] = ()) -> None:
        result = "planned" if self._options.dry_run else "done"
        self._outcome.repairs.append(Repair(self._folder, self._action, result, detail, commands))

    def _give_up(self, finding: Finding) -> None:
        self._outcome.findings.append(replace(finding, path=self._folder))
        result = "failed" if finding.code == "jit-cache/repair-failed" else "skipped"
        self._outcome.repairs.append(Repair(self._folder, self._action, result, finding.message))
