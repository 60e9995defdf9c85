"""A machine as a value: what is known of it, its files, and a way to run programs on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from abicheck.machine.files import FileSystem
    from abicheck.machine.runtime import Runtime
    from abicheck.system.process import Outcome


class Runner(Protocol):
    def __call__(
        self,
        arguments: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
    ) -> Outcome:
        """Run a program on the machine, to its end."""


class Machine(NamedTuple):
    runtime: Runtime
    files: FileSystem
    runner: Runner | None  # None where nothing can be run, as on a snapshot.
