"""Reads what package indexes publish about torch and its companions."""

import re
import tempfile
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from torch_index import registry

_PLATFORMS = {
    "linux-x86_64": r"(many)?linux\w*_x86_64",
    "linux-aarch64": r"(many)?linux\w*_aarch64",
    "win32-x86_64": "win_amd64",
}


class Wheel(NamedTuple):
    version: Version
    platform: str
    python: str | None  # such as "3.11", or None for a wheel that suits several
    url: str


def wheels(index: str, project: str) -> Iterator[Wheel]:
    """Yield the wheels of final releases. A pure wheel counts as one for each platform."""
    for name, url in registry.files_of(index, project).items():
        try:
            _, version, _, tags = parse_wheel_filename(name)
        except InvalidWheelFilename:
            continue
        for tag in () if version.is_prerelease else tags:
            python = re.fullmatch(r"cp3(\d+)m?", tag.abi)
            for platform, pattern in _PLATFORMS.items():
                if re.fullmatch(f"{pattern}|any", tag.platform):
                    yield Wheel(version, platform, python and f"3.{python[1]}", url)


def _text_of(wheel: Wheel, member: str) -> str:
    """Return the text of the member whose name matches this pattern."""
    with tempfile.TemporaryDirectory() as folder:
        registry.fetch_members(wheel.url, re.compile(member).fullmatch, Path(folder))
        (path,) = (path for path in Path(folder).rglob("*") if path.is_file())
        return path.read_text(encoding="utf-8")


def requirements(wheel: Wheel) -> list[Requirement]:
    """Return what a wheel requires, leaving out its extras."""
    metadata = HeaderParser().parsestr(_text_of(wheel, r"[^/]+\.dist-info/METADATA"))
    found = map(Requirement, metadata.get_all("Requires-Dist", []))
    return [wanted for wanted in found if "extra" not in str(wanted.marker)]


def cuda_of(torch: Wheel) -> str | None:
    found = re.search(r"(?m)^cuda\b.*= *'(.+)'", _text_of(torch, r"torch/version\.py"))
    return found and found[1]
