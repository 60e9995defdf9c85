"""An assertion for test suites. It needs no pytest, and imports neither torch nor the package."""

import os
import sys
from importlib import metadata, util

from abicheck.api import scanning
from abicheck.binary.walk import is_binary_name
from abicheck.findings import Report
from abicheck.qa.command import check_wheels
from abicheck.report import as_text
from abicheck.scanning import config as configuration
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_wheel

__all__ = ["assert_compatible"]


def assert_compatible(
    path: scanning.AnyPath, *, strict: bool = False, config: scanning.AnyPath | None = None
) -> Report:
    """Fail with the text report unless this wheel, folder, file or installed package passes.

    A wheel is held to its promises, as by `abicheck wheel`. The rest is scanned against the
    running interpreter. `strict` fails on warnings too; `config` stands in for pyproject.toml.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    name = os.fspath(path)
    wanted = configuration.load(None if config is None else os.fspath(config))
    if is_wheel(name):
        report = check_wheels([name], wanted)
    else:
        # A name means the installed package, even in a checkout with a folder of that name.
        paths = (_installed(name) if isinstance(path, str) else None) or [name]
        if not os.path.exists(paths[0]):
            raise AbicheckError(f"{name} is neither a path nor an installed package")
        scanned = scanning.scan(*paths, python=sys.executable, gpu=[*map(str, wanted.gpus)])
        report = configuration.applied(wanted, scanned)
    if not report.binaries:
        raise AssertionError(f"{name} holds no binaries, so nothing was checked")
    if report.exit_status(strict):
        raise AssertionError(f"{name} is not compatible:\n\n{as_text.render(report)}")
    return report


def _installed(name: str) -> list[str]:
    """Where the package of this import name or distribution name lies."""
    if not name.replace("-", "_").isidentifier():
        return []
    if name.isidentifier() and (spec := util.find_spec(name)):
        folders = list(spec.submodule_search_locations or ())
        return folders or ([spec.origin] if spec.origin and spec.has_location else [])
    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return []
    # Folders rather than files: a file that is named is never taken for an unused variant.
    tops = (file.parts[0] for file in found.files or () if is_binary_name(file.name))
    places = [str(found.locate_file(top)) for top in dict.fromkeys(tops) if top != ".."]
    editable = (found.read_text("top_level.txt") or "").split()
    return places or [p for top in editable if top != name for p in _installed(top)]
