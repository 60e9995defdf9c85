"""From a PE file to a `Binary`."""

import os

from abicheck.binary.model import BadBinary, BadPe, Binary
from abicheck.binary.pe_image import DELAY_IMPORTS, IMPORTS, Image, mapped, read_layout
from abicheck.binary.pe_symbols import Dependency, PeSymbols, dependencies


def read_pe(path: str) -> Binary:
    with mapped(path) as data:
        try:
            image = Image(data, read_layout(data))
            needed, delayed = dependencies(image, IMPORTS), dependencies(image, DELAY_IMPORTS)
        except BadBinary as bad:
            raise BadPe(bad.defect, bad.detail) from None
    layout = image.layout
    return Binary(
        path,
        PeSymbols(path, layout, needed, delayed),
        layout.machine,
        kind="library" if layout.is_dll else "program",
        format="pe",
        soname=os.path.basename(path),  # Windows knows a loaded DLL by its file's name
        needed=_names(needed),
        delay_loaded=_names(delayed),
        linker=layout.linker,
    )


def _names(dlls: tuple[Dependency, ...]) -> tuple[str, ...]:
    return tuple({dll.name.lower(): dll.name for dll in dlls}.values())
