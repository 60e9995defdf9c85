"""Finds wheels on the configured package index, and fetches only the members that are wanted."""

import html
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path

_TAIL_BYTES = 8 << 20  # holds torch's table of contents several times over
_SMALL_GAP = 1 << 20
_TIME_LIMIT = 300


def index_url() -> str:
    """pip's help shows the default that its configuration and the environment come to."""
    asked = [sys.executable, "-m", "pip", "download", "--help"]
    wide = {**os.environ, "COLUMNS": "1000"}
    found = re.search(
        r"--index-url .*?default (\S+?)\)", subprocess.check_output(asked, text=True, env=wide)
    )
    return found[1] if found else sys.exit("pip names no package index")


def wheels_of(project: str, platform: str) -> dict[str, str]:
    """A URL for each final release that has a wheel whose platform tag matches the pattern."""
    page = f"{index_url().rstrip('/')}/{project}/"
    with urllib.request.urlopen(page, timeout=_TIME_LIMIT) as response:
        links = re.findall(r'href="([^"#]+\.whl)', response.read().decode())
        base = response.url
    name = rf"{project}-(\d+\.\d+\.\d+)(?:-\d+)?-cp3(\d+)-cp3\d+-{platform}\.whl"
    found = [(m[1], m[2] == "11", link) for link in links if (m := re.search(name, link))]
    # One Python throughout, where there is a choice, so that releases differ by nothing else.
    return {v: urllib.parse.urljoin(base, html.unescape(link)) for v, _, link in sorted(found)}


def fetch_members(url: str, wanted: Callable[[str], bool], folder: Path) -> None:
    """Fills in just those parts of a sparse copy of the wheel, then unpacks them."""
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD")) as response:
        size = int(response.headers["Content-Length"])
    copy = folder / "sparse.whl"
    copy.touch()
    os.truncate(copy, size)
    _fetch(url, copy, max(0, size - _TAIL_BYTES), size)
    with zipfile.ZipFile(copy) as wheel:
        members = sorted(wheel.infolist(), key=lambda member: member.header_offset)
    ends = [member.header_offset for member in members[1:]] + [size]
    chosen = [(m, end) for m, end in zip(members, ends, strict=True) if wanted(m.filename)]
    for start, end in _merged([(member.header_offset, end) for member, end in chosen]):
        _fetch(url, copy, start, end)
    with zipfile.ZipFile(copy) as wheel:
        wheel.extractall(folder, [member.filename for member, _ in chosen])
    copy.unlink()


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join ranges that lie close together, so that hundreds of headers take a few requests."""
    merged: list[tuple[int, int]] = []
    for start, end in ranges:
        if merged and start - merged[-1][1] < _SMALL_GAP:
            merged[-1] = merged[-1][0], end
        else:
            merged.append((start, end))
    return merged


def _fetch(url: str, copy: Path, start: int, end: int) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-{end - 1}"})
    with (
        urllib.request.urlopen(request, timeout=_TIME_LIMIT) as response,
        open(copy, "r+b") as file,
    ):
        file.seek(start if response.status == 206 else 0)  # a server may ignore the range
        shutil.copyfileobj(response, file, 1 << 20)
