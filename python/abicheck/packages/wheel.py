"""Unpacks the parts of a wheel that a scan needs, to where an installer would put them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from abicheck.binary.walk import is_binary_name
from abicheck.machine.disk import Disk
from abicheck.packages.distribution import Site
from abicheck.system.paths import names_in
from abicheck.system.progress import Progress

if TYPE_CHECKING:
    from packaging.tags import Tag

_INSTALLED_AT_THE_ROOT = r"^[^/]+\.data/(?:platlib|purelib)/"
_METADATA = r"[^/]+\.dist-info/(?:METADATA|RECORD|WHEEL|top_level\.txt)"
# A tag has three parts. Each may list alternatives, which multiply, so at most 20 are accepted.
_TAGS_AT_THE_END = r"(?a)(?:^|[-/\\])([a-z]{2}\d\w*(?:\.[a-z]\w*){0,19}(?:-\w+(?:\.\w+){0,19}){2})$"


class Unpacked(NamedTuple):
    """A folder that stands for part of site-packages."""

    # This is the path of the wheel, or of the folder itself if there was no wheel.
    origin: str
    folder: str
    # This maps each binary that came out of the wheel's .data folder to its name in the wheel.
    moved: Mapping[str, str] = {}

    @property
    def tags(self) -> list[Tag]:
        """Return the tags in the file's name, which installers go by.

        A folder or a renamed wheel has none there, so the tags in its metadata are used.
        """
        named = [self.origin.removesuffix(".whl")] if self.origin != self.folder else []
        owners = Site(self.folder, Disk()).distributions
        recorded = (tag for owner in owners for tag in owner.headers("Tag", "WHEEL"))
        # A conda or hand-made folder may have no metadata, but the name of torch's extension module
        # shows the platform too.
        modules = " ".join(names_in(os.path.join(self.folder, "torch")))
        implied = [
            f"{abi}-{abi}-{os_}" for abi, os_ in re.findall(r"_C\.(cp\d+)-(win\w+)\.pyd", modules)
        ]
        return tags_in(named) or tags_in(recorded) or tags_in(implied)


def tags_in(texts: Iterable[str]) -> list[Tag]:
    """Expand the tags that end each text, in the order written. Other texts are passed over."""
    tags: list[Tag] = []
    for found in filter(None, (re.search(_TAGS_AT_THE_END, text.strip()) for text in texts)):
        from packaging.tags import parse_tag

        # packaging gives a set, but the first platform in a wheel's name is its main one.
        place = re.split("[.-]", found[1].lower()).index
        tags += sorted(parse_tag(found[1]), key=lambda tag: [*map(place, str(tag).split("-"))])
    return tags


def unpack(path: str, folder: str, progress: Progress | None = None) -> Unpacked:
    """Unpack only the binaries, the metadata and the Python files.

    The rest is not needed, and it is large: headers and import libraries are most of torch.
    """
    from abicheck.system import archive

    def report(name: str) -> None:
        if progress:
            progress.update(f"unpacked {os.path.basename(name)}")

    os.makedirs(folder)
    places, moved = {}, {}
    with archive.open_zip(path) as wheel:
        for name in wheel.namelist():
            if is_binary_name(name) or name.endswith(".py") or re.fullmatch(_METADATA, name):
                installed = re.sub(_INSTALLED_AT_THE_ROOT, "", name)
                places[name] = os.path.join(folder, *installed.lstrip("/").split("/"))
                if installed != name and is_binary_name(name):
                    moved[places[name]] = name
        archive.extract(wheel, places, report)
    return Unpacked(path, folder, moved)
