"""Where a package came from, if that was not an index."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from abicheck.packages.distribution import Distribution
from abicheck.packages.installed import Installed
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


def addresses_behind_logins(installed: Installed) -> Iterator[str]:
    """Yield the start of each origin that was fetched with a login which it now lacks."""
    for owner in installed.distributions:
        if isinstance(url := owner.direct_url.get("url"), str) and re.search(_LOGIN, url):
            yield _address(url).partition("?")[0]


def _address(url: str) -> str:
    """Return a URL without its login and fragment, as one word in which a query can be hidden."""
    plain = re.sub(_LOGIN, "", url, count=1).partition("#")[0]
    return quote(plain, safe="%/:?=&@+,;~$!*[]", errors="replace")


def is_url(source: str) -> bool:
    return "://" in source


def is_wheel(source: str) -> bool:
    return (urlsplit(source).path if is_url(source) else source).endswith(".whl")
