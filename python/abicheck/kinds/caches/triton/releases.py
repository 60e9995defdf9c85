"""How each release of Triton treats its cache, from `runtime/cache.py` and `runtime/build.py`."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.shared.entry import package_folder
from abicheck.system.text import numbers

# The first release that spells a key with this many characters, newest first.
_KEY_LENGTHS = {(3, 3): 52, (3, 2): 43, (3, 0): 64}


class Release(NamedTuple):
    version: str

    def _is_from(self, *first: int) -> bool:
        return numbers(self.version) >= first

    @property
    def key_length(self) -> int | None:
        return next((n for first, n in _KEY_LENGTHS.items() if self._is_from(*first)), None)

    @property
    def records_its_version(self) -> bool:
        return self._is_from(3, 3)

    @property
    def mends_launchers(self) -> bool:
        """It builds a launcher again if the import raises, and tags its name with the Python."""
        return self._is_from(3, 4)

    @property
    def mends_group_files(self) -> bool:
        return self._is_from(3, 7)

    @property
    def mends_incomplete_groups(self) -> bool:
        """Earlier releases compile again only if the member that is gone is the metadata."""
        return self._is_from(3, 8)


def installed(scene: Scene) -> Release | None:
    """Return the release that the package itself names, since several distributions provide it."""
    package = package_folder("triton", scene)
    source = scene.files.text(os.path.join(package, "__init__.py")) if package else ""
    found = re.search(r"""(?m)^__version__ = ['"](\d[^'"]{0,40})""", source)
    return Release(found[1]) if found else None
