"""Installing wheels that are at hand, first aside and then into place.

pip or uv installs into a folder of ours, and never into the environment. So every file that will
change is known before the first one does, and no link or setting can lead them to any other.
"""

import os
import re
import shutil
from collections.abc import Sequence

from abicheck.diagnose.scene import Scene
from abicheck.index import installer
from abicheck.index.installer import StepFailed
from abicheck.machine.runtime import Python
from abicheck.repair.packages import journal, places, restore
from abicheck.system.archive import open_zip

_INSTALL_SECONDS = 3600


def stage(scene: Scene, wheels: Sequence[str]) -> dict[str, str]:
    """Install exactly these files aside, with no network. Map each file's place to where it is."""
    python = scene.runtime.python
    # On the environment's own disk, the files can be renamed into place.
    scratch = _scratch(python)
    shutil.rmtree(scratch, ignore_errors=True)
    if not wheels:
        return {}
    journal.require_room(places.journal_of(python), sum(map(unpacked_size, wheels)))
    os.makedirs(os.path.join(scratch, "wheels"))
    # A wheel that is asked for by its path is recorded as coming from that path, which would then
    # be in `pip freeze` and keep later repairs from the index. So each is asked for by its name.
    words = [*installer.command(scene.runtime), "--no-deps", "--no-index", "--find-links=wheels"]
    for wheel in map(os.path.abspath, wheels):
        offered = os.path.join(scratch, "wheels", _true_name(wheel))
        (shutil.copyfile if os.name == "nt" else os.symlink)(wheel, offered)
        words.append("==".join(installer.release_of(os.path.basename(offered))))
    # The user's settings chose these files. From here on they could only misplace or refuse them.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "TMPDIR": scratch, "PYTHONDONTWRITEBYTECODE": "1"}
    name = installer.tool(scene.runtime)
    if name == "uv":
        words += ["--offline", "--no-config", "--cache-dir=cache", "--prefix", _staged_root(python)]
    else:
        words += ["--ignore-installed", "--no-cache-dir", "--no-warn-script-location"]
        words += ["--no-user", "--root", os.path.join(scratch, "root")]
    installer.run(name, words, variables, _INSTALL_SECONDS, scratch)
    staged = _staged(python)
    sites = {os.path.dirname(os.path.dirname(p)) for p in staged if os.path.basename(p) == "RECORD"}
    if not any(places.is_own(python, site) for site in sites):
        raise StepFailed(f"{name} would install outside the folders that {python.executable} reads")
    return staged


def install(scene: Scene, wheels: Sequence[str]) -> None:
    """Move the files of these wheels into the environment. The transaction has staged them."""
    python = scene.runtime.python
    offered = restore.names_in(os.path.join(_scratch(python), "wheels"))
    if offered != sorted(map(_true_name, wheels)):
        raise StepFailed("the wheels to install are not those that the change has recorded")
    staged = _staged(python)
    for path in restore.in_order_of_arrival(staged):
        restore.move(staged[path], path)


def _scratch(python: Python) -> str:
    return os.path.join(places.journal_of(python), restore.SCRATCH)


def _staged_root(python: Python) -> str:
    """Return the folder that stands for the prefix, where pip's `--root` puts it."""
    inner = os.path.splitdrive(python.prefix)[1].lstrip(os.sep)
    return os.path.join(_scratch(python), "root", inner)


def _staged(python: Python) -> dict[str, str]:
    folder, root = _staged_root(python), places.root_of(python)
    found = {os.path.relpath(path, folder): path for path in restore.files_under(folder)}
    return {os.path.join(root, inner): path for inner, path in found.items() if inner != ".lock"}


def _true_name(wheel: str) -> str:
    """Return a wheel's file name with the version of its metadata, since pip refuses any other.

    flash-attn and others add a label such as +cu12torch2.8 to the name after the build.
    """
    installer.release_of(os.path.basename(wheel))
    name, version, *tags = os.path.basename(wheel).split("-")
    with open_zip(wheel) as archive:
        found = (
            re.fullmatch(r"[^/-]+-([^/-]+)\.dist-info/METADATA", n) for n in archive.namelist()
        )
        return "-".join([name, next((match[1] for match in found if match), version), *tags])


def unpacked_size(wheel: str) -> int:
    """Return the size of a wheel's files. One that names a file outside its place is refused."""
    if not os.path.isfile(wheel):
        raise StepFailed(f"{wheel}: no such file")
    with open_zip(wheel) as archive:
        for name in archive.namelist():
            if os.path.isabs(name) or {os.pardir, restore.FOLDER} & {*re.split(r"[/\\]", name)}:
                raise StepFailed(f"{wheel}: it would write {name}, outside the place for its files")
        return sum(member.file_size for member in archive.infolist())
