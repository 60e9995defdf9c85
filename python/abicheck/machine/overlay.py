"""Several folders seen as one site-packages, so that `$ORIGIN/../torch/lib` leads somewhere."""

import os
from collections.abc import Sequence

from abicheck.binary.model import BadBinary, Binary
from abicheck.machine.files import FileSystem, Layer
from abicheck.system.paths import is_within


class Overlay(Layer):
    def __init__(self, layers: Sequence[str], scanned: Sequence[str], files: FileSystem) -> None:
        """Take each package from the first of `layers` that has it. `scanned` ones keep theirs."""
        super().__init__(files)
        self._layers = layers
        self._scanned = scanned

    def read(self, path: str) -> Binary | BadBinary:
        return self._below.read(self._locate(path))

    def header(self, path: str) -> bytes:
        return self._below.header(self._locate(path))

    def is_folder(self, path: str) -> bool:
        return self._below.is_folder(self._locate(path))

    def _locate(self, path: str) -> str:
        plain = os.path.normpath(path)
        homes = [layer for layer in self._layers if is_within(plain, layer)]
        if not homes:
            return path
        home = max(homes, key=len)
        relative = plain[len(home) + 1 :]
        package = relative.partition(os.sep)[0]
        for layer in [home, *self._layers] if home in self._scanned else self._layers:
            candidate = os.path.join(layer, relative)
            if self.exists(candidate):
                return candidate
            # nvidia/ is shared by many wheels, though some of them give it an __init__.py.
            if package != "nvidia" and self.is_file(os.path.join(layer, package, "__init__.py")):
                return candidate
        return path
