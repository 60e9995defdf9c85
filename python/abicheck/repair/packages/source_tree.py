"""A scratch copy of a package's source, with nothing in it from an earlier build."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from unearth import Link, PackageFinder

from abicheck.binary.model import Binary
from abicheck.binary.walk import is_binary_name
from abicheck.index.installer import StepFailed
from abicheck.machine.disk import Disk
from abicheck.packages import modules
from abicheck.packages.origin import SETUPTOOLS_OUTPUT, is_url
from abicheck.system.paths import is_within, names_in

_BUILD_OUTPUT = r".*\.(o|egg-info|pyd|abi3\.so|cpython-[^.]+\.so)|__pycache__|\.eggs"
# A folder that holds one of these is a build tree or an environment.
_NOT_SOURCE = ("CMakeCache.txt", "build.ninja", "pyvenv.cfg", "conda-meta")
_LARGEST_COPIED = 32 << 20  # Anything larger is data, such as a checkpoint, and is linked to.
_LEVELS_ABOVE = 2  # How far up a build may reach for the other folders of its repository.


def prepare(source: str, scratch: str) -> str:
    """Put the source under `scratch`, and return the project's folder there."""
    if not is_url(source) and os.path.isdir(source):
        try:
            return _copy(Path(source).resolve(), Path(scratch, "source"))
        except OSError as error:
            raise StepFailed(f"{source} could not be copied: {error}") from None
    link = Link(source) if is_url(source) else Link.from_path(source)
    try:
        return str(PackageFinder().download_and_unpack(link, os.path.join(scratch, "source")))
    except Exception as error:  # git, HTTP and each archive format raise their own kinds.
        raise StepFailed(f"{source} could not be fetched and unpacked: {error}") from error


def _copy(project: Path, copy: Path) -> str:
    scratch = str(copy.parent.resolve())

    def ignored(folder: str, names: list[str]) -> list[str]:
        paths = {name: os.path.join(folder, name) for name in names}
        return [n for n, path in paths.items() if is_within(path, scratch) or _is_leftover(path)]

    for toward in reversed([project, *project.parents][:-1][:_LEVELS_ABOVE]):
        copy.mkdir()
        for name in set(names_in(str(toward.parent))) - {toward.name, ".git"}:
            with contextlib.suppress(OSError):  # Windows lets few users make links.
                (copy / name).symlink_to(toward.parent / name)
        copy /= toward.name
    shutil.copytree(project, copy, symlinks=True, ignore=ignored, copy_function=_copy_file)
    for folder, _, _ in os.walk(copy):  # The original may be read-only.
        os.chmod(folder, 0o700)
    return str(copy)


def _copy_file(original: str, copy: str) -> None:
    if os.path.getsize(original) > _LARGEST_COPIED:
        with contextlib.suppress(OSError):
            return os.symlink(original, copy)
    if os.path.isfile(original):  # A socket or a pipe is no source.
        shutil.copy2(original, copy)
        os.chmod(copy, os.stat(copy).st_mode | 0o200)
    return None


def _is_leftover(path: str) -> bool:
    folder, name = os.path.split(path)
    if re.fullmatch(_BUILD_OUTPUT, name) or (name == "build" and os.path.islink(path)):
        return True
    if os.path.isdir(path):
        is_output = os.path.basename(folder) == "build" and re.fullmatch(SETUPTOOLS_OUTPUT, name)
        return bool(is_output) or any(os.path.exists(os.path.join(path, n)) for n in _NOT_SOURCE)
    # Other libraries may be vendored, but one that links to torch was built for the old torch.
    binary = Disk().read(path) if is_binary_name(name) else None
    return isinstance(binary, Binary) and modules.links_torch(binary)
