"""What a user asks a scan for."""

from collections.abc import Sequence
from typing import NamedTuple


class Request(NamedTuple):
    """The options of `abicheck scan`."""

    paths: Sequence[str] = ()
    python: str | None = None
    snapshot: str | None = None
    also: Sequence[str] = ()
    torch: str | None = None
    gpus: Sequence[str] = ()
    driver: str | None = None
    confirm: bool = False
