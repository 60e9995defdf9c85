"""Asks a user at a terminal before a change that they may not want."""

from collections.abc import Callable, Sequence

from abicheck.repair.packages.model import Change
from abicheck.system.text import listed

Ask = Callable[[str], bool]  # Shows a question, and returns whether the answer is yes.

MOST_BYTES_UNASKED = 10**9


class Declined(Exception):
    """The user said no. The message says to what."""

    def __init__(self, what: str, package: str | None = None) -> None:
        super().__init__(f"you chose not to {what}")
        self.package = package  # The one to leave alone, where another plan may do.


class Consent:
    """Asks each question once. With nobody to ask, everything is allowed."""

    def __init__(self, ask: Ask | None = None) -> None:
        self._ask = ask
        self._agreed: set[str] = set()
        self._sizes: dict[tuple[str, str | None], int] = {}

    def require(self, change: Change) -> None:
        """Raise `Declined` unless this change, and all that was fetched before it, may be made."""
        if change.name in ("torch", "pytorch") and change.old and change.old != change.new:
            what = f"replace torch {change.old} with {change.new}"
            self._require(what, what, f"{change.why}.", change.name)
        self._sizes[change.name, change.new] = change.size or 0
        if (total := sum(self._sizes.values())) > MOST_BYTES_UNASKED:
            names = listed(name for name, _ in self._sizes)
            what = f"download {total / 1e9:.1f} GB or more"
            self._require("size", what, f"That is for {names}.")

    def vouches(self, name: str) -> bool:
        """Return whether the user says that the index's package of this name is the one meant."""
        question = f"Install {name} from the index? Only the error names it, so anyone may own it."
        return bool(self._ask and self._ask(question))

    def require_despite(self, processes: Sequence[str]) -> None:
        """Raise `Declined` unless the packages may be changed under these running programs."""
        if processes:
            why = f"They are in use by {listed(processes)}, which may then crash."
            self._require("in use", "change the packages now", why)

    def _require(self, topic: str, what: str, why: str, package: str | None = None) -> None:
        if self._ask and topic not in self._agreed:
            if not self._ask(f"{what[0].upper()}{what[1:]}? {why}"):
                raise Declined(what, package)
            self._agreed.add(topic)
