"""What only a platform can say of a binary that does not load there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from abicheck.diagnose.case import Case
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.findings.actions import Remedy
from abicheck.loader.process import MissingLibrary


class PlatformDiagnosis(ABC):
    @abstractmethod
    def diagnose(self, case: Case) -> Iterator[Finding]:
        """Report the failures that only this platform has."""

    @abstractmethod
    def likely_copies(self, name: str, case: Case, packaged: Iterable[str]) -> Iterator[str]:
        """Yield the paths where a missing library may lie, the packages' own copies among them."""

    @abstractmethod
    def searching(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Remedy | None:
        """Return how to have these folders searched, if the model shows that this is a cure."""

    def annotated(self, finding: Finding, case: Case) -> Finding:  # noqa: ARG002
        """Add what the system itself would have said to the user."""
        return finding


def diagnosis_of(scene: Scene) -> PlatformDiagnosis:
    """Return the diagnosis of the scene's platform, which must be one that has a model."""
    found: PlatformDiagnosis = scene.kinds.platform_diagnoses[scene.runtime.platform.key]()
    return found
