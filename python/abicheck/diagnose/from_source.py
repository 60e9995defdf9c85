"""Where a package came from, and how a user builds it again against what is installed."""

from __future__ import annotations

import itertools
import os
import re
from urllib.parse import quote, urlsplit

from abicheck.binary.model import Binary
from abicheck.diagnose import commands
from abicheck.diagnose.scene import Scene
from abicheck.findings.actions import Install, set_variable
from abicheck.knowledge.recipes import Recipe, recipe_for
from abicheck.knowledge.symbols import accelerator_in
from abicheck.packages.distribution import Distribution
from abicheck.system import shell
from abicheck.system.text import LOGIN

SETUPTOOLS_OUTPUT = r"(temp|lib|bdist)\..+"  # The folders that setuptools makes in build/.
_LOGIN = rf"(?<=://)(?:{LOGIN})"


def origin_of(owner: Distribution) -> str | None:
    """Return the path, archive URL or git requirement that it was installed from.

    The name of a package that has one may be private, so it must never be sent to an index.
    """
    record = owner.direct_url
    url = record.get("url")
    # A conda package records a folder on the machine that built it.
    if not isinstance(url, str) or owner.installer == "conda":
        return None
    inside, vcs = record.get("subdirectory"), record.get("vcs_info")
    url = _address(url)
    fragments = [f"subdirectory={inside}"] if inside else []
    if isinstance(vcs, dict):
        url = f"{vcs.get('vcs')}+{url}@{vcs.get('commit_id')}"
    elif url.startswith("file:") and ("dir_info" in record or not inside):
        from urllib.request import url2pathname

        path = url2pathname(re.sub(r"^file:(//(localhost)?(?=/))?", "", url))
        return os.path.join(path, str(inside)) if inside else path
    elif isinstance(archive := record.get("archive_info"), dict) and archive.get("hash"):
        fragments.append(str(archive["hash"]))
    return url + ("#" + "&".join(fragments) if fragments else "")


def address_behind_login(owner: Distribution) -> str | None:
    """Return the start of its origin, if that was fetched with a login which it now lacks."""
    url = owner.direct_url.get("url")
    has_login = isinstance(url, str) and re.search(_LOGIN, url)
    return _address(str(url)).partition("?")[0] if has_login else None


def _address(url: str) -> str:
    """Return a URL without its login and fragment, as one word in which a query can be hidden."""
    plain = re.sub(_LOGIN, "", url, count=1).partition("#")[0]
    return quote(plain, safe="%/:?=&@+,;~$!*[]", errors="replace")


def is_url(source: str) -> bool:
    return "://" in source


def is_wheel(source: str) -> bool:
    return (urlsplit(source).path if is_url(source) else source).endswith(".whl")


def has_kernels(scene: Scene, name: str) -> bool:
    """Return whether the installed copy uses CUDA, and this torch lets a new build do so too."""
    owner, torch = scene.installed.distribution(name), scene.runtime.torch
    if owner is None or (torch and not torch.cuda):
        return False
    binaries = (b for b in map(scene.files.read, owner.binaries) if isinstance(b, Binary))
    return any(
        "cuda" in map(accelerator_in, binary.needed) or scene.gpu_code(binary.path).containers
        for binary in binaries
    )


def variables(scene: Scene, name: str) -> dict[str, str]:
    """Return the variables that make it compile, for the GPUs here. An empty one is unset."""
    recipe = recipe_for(name) or Recipe(name)
    wanted = [chip.number for chip in scene.runtime.nvidia_chips]
    return recipe.build_variables(has_kernels(scene, name), wanted)


def build_commands(scene: Scene, name: str, source: str) -> tuple[str, ...]:
    """`source` is the package's origin, or else `name==version` for a release's source."""
    runtime, owner = scene.runtime, scene.installed.distribution(name)
    recipe = recipe_for(name) or Recipe(name)
    is_editable = bool(owner and owner.editable_project and source == origin_of(owner))
    action = Install((source,), again=True, build="editable" if is_editable else "release")
    tools = ("setuptools", *recipe.build_requirements)
    # A bound in a recipe matters whatever is installed, and is not found as a name.
    lacking = tuple(tool for tool in tools if not scene.installed.distribution(tool))
    first = commands.install(runtime, Install(lacking, with_dependencies=True), owner)
    return (
        *(first if lacking else ()),
        *_without_old_objects(scene, source),
        *itertools.starmap(set_variable, variables(scene, name).items()),
        *commands.install(runtime, action, owner),
    )


def _without_old_objects(scene: Scene, source: str) -> tuple[str, ...]:
    """setuptools would find its last build up to date, and install the same binary again."""
    build = os.path.join(source, "build")
    if not any(re.fullmatch(SETUPTOOLS_OUTPUT, name) for name in scene.files.names_in(build)):
        return ()
    names = (f"{build}.old{number or ''}" for number in itertools.count())
    aside = next(name for name in names if not scene.files.exists(name))
    return (shell.command("mv" if shell.dialect() == "posix" else "move", build, aside),)
