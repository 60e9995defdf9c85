"""The user's package index: which releases it has, what they need, and their files."""

from __future__ import annotations

import contextlib
import email.parser
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property, partial

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from unearth.evaluator import Package
from unearth.link import Link

from abicheck.index import remote_wheel
from abicheck.index.connection import Connection, Refused, Response, shown
from abicheck.index.constraints import allowed_versions
from abicheck.index.listing import Listings
from abicheck.index.remote_wheel import NeedsWhole, RemoteWheel
from abicheck.index.settings import Settings, settings_of
from abicheck.machine.runtime import Runtime
from abicheck.packages import wheel
from abicheck.repair.packages.model import Impossible, Release, Say
from abicheck.system import archive
from abicheck.system.errors import AbicheckError
from abicheck.system.folders import TEMPORARY_PREFIX

WHOLE_UP_TO = 8_000_000  # A smaller wheel arrives sooner in one request than in parts.
_AS_STORED = {"Accept-Encoding": "identity"}
_PROGRESS_SECONDS = 2


class Index:
    """Use it in a `with` block, which closes its connections and removes its temporary files."""

    def __init__(self, runtime: Runtime, say: Say, settings: Settings | None = None) -> None:
        self.settings = settings or settings_of(runtime)
        self._markers, self._say = runtime.markers(), say
        self._cleanup = contextlib.ExitStack()
        self._connection = Connection(self.settings)
        self._cleanup.callback(self._connection.client.close)
        self._listings = Listings(self._connection, self.settings, runtime.python, say)
        # The key of each of these is a release's URL.
        self._links: dict[str, Link] = {}  # A link keeps the query, which may hold a token.
        self._sizes: dict[str, int | None] = {}
        self._files: dict[str, str] = {}
        self._remote: dict[str, RemoteWheel] = {}
        self._requirements: dict[str, list[str]] = {}

    def __enter__(self) -> Index:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def bytes_read(self) -> int:
        """The bytes of every page and file read so far, local ones included."""
        return self._connection.bytes_read

    def releases(
        self, name: str, origin: str | None = None, page: str | None = None, *, pre: bool = False
    ) -> list[Release]:
        """Return the best file of each final version that the user allows, newest first.

        `origin` is the URL of an index to ask instead of the user's, and `page` a page of links.
        With `pre`, pre-releases count too.
        """
        best: dict[Version, Package] = {}
        for file in self._offered(name, origin, page):
            best.setdefault(Version(file.version or ""), file)
        allowed = self._constraints.get(canonicalize_name(name), SpecifierSet())
        wanted = (v for v in best if (pre or not v.is_prerelease) and allowed.contains(v, True))
        return [self._release(best[v], is_public=bool(page)) for v in sorted(wanted, reverse=True)]

    def source_of(self, name: str, version: str) -> Release | None:
        """Return the sdist. A local part of the version, such as +cu128, names only a build."""
        try:
            wanted = (Version(version), Version(Version(version).public))
        except InvalidVersion:
            return None
        sources = (file for file in self._offered(name, None) if not file.link.is_wheel)
        return next((self._release(f) for f in sources if Version(f.version or "") in wanted), None)

    def size_of(self, release: Release) -> int | None:
        if release.url not in self._sizes:
            self._sizes[release.url] = release.size or self._ask_size(self._link(release))
        return self._sizes[release.url]

    def requirements(self, release: Release) -> list[str]:
        """Return its Requires-Dist. An sdist gives none unless the index serves its metadata."""
        if release.url not in self._requirements:
            with _failing_clearly(release):
                text = self._metadata(release).decode("utf-8", "replace")
            found = email.parser.HeaderParser().parsestr(text).get_all("Requires-Dist", [])
            self._requirements[release.url] = [" ".join(line.split()) for line in found]
        return list(self._requirements[release.url])

    def download(self, release: Release, folder: str) -> str:
        """Put the file into `folder` and return its path. It appears only whole and checked."""
        path = os.path.join(folder, release.filename)
        with _failing_clearly(release):
            os.makedirs(folder, exist_ok=True)
            if not (known := self._downloaded(release)):
                save = partial(self._save, release, path)
                self._connection.request(self._link(release).url_without_fragment, save, _AS_STORED)
            elif os.path.realpath(known) != os.path.realpath(path):
                with _appearing_whole(path) as unfinished:
                    shutil.copyfile(known, unfinished)
        return path

    def preview(self, release: Release, folder: str) -> bool:
        """Unpack enough of a wheel into a new or empty folder to scan it. Return True if all.

        Otherwise large libraries hold only their symbol tables. That shows whether they load, but
        not their GPU code or which NumPy they were built for.
        """
        if not release.is_wheel:
            raise Impossible(f"{release.filename} is not a wheel, so it has no binaries to judge")
        with _failing_clearly(release):
            if os.path.isdir(folder):
                os.rmdir(folder)
            if remote := self._in_parts(release, WHOLE_UP_TO):
                self._say(f"reading the symbol tables of {release.filename}")
                with contextlib.suppress(NeedsWhole):
                    remote.unpack_preview(folder)
                    return False
            wheel.unpack(self._whole(release), folder)
        return True

    @cached_property
    def _constraints(self) -> dict[str, SpecifierSet]:
        def read(file: str) -> str:
            data = self._connection.request(self._connection.location(file), self._connection.body)
            is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # PowerShell writes UTF-16.
            return data.decode("utf-16" if is_wide else "utf-8-sig", "replace")

        try:
            return allowed_versions(self.settings, self._markers, read)
        except (Refused, OSError) as error:
            raise AbicheckError(f"cannot read your constraints: {error}") from None

    @cached_property
    def _temporary(self) -> str:
        return self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX))

    def _scratch_path(self, release: Release) -> str:
        """Two indexes may hold different files of one name, so each gets a folder."""
        return os.path.join(tempfile.mkdtemp(dir=self._temporary), release.filename)

    def _offered(self, name: str, origin: str | None, page: str | None = None) -> list[Package]:
        if not re.fullmatch(r"(?a)\w[\w.-]*", name):
            return []
        try:
            return self._listings.files_of(canonicalize_name(name), origin, page)
        except OSError as error:
            raise AbicheckError(f"{error.filename}: {error.strerror}") from None

    def _release(self, file: Package, *, is_public: bool = False) -> Release:
        link, url = file.link, shown(file.link.url, is_public=is_public)
        self._links[url] = link
        sha256 = (link.hash_option or {}).get("sha256", [None])[0]
        version = str(Version(file.version or ""))
        size = self._ask_size(link) if link.is_file else None
        return Release(file.name, version, link.filename, url, link.is_wheel, size, sha256)

    def _link(self, release: Release) -> Link:
        link = self._links.get(release.url) or Link(release.url)
        url = self._connection.location(link.url)
        return Link(url, dist_info_metadata=link.dist_info_metadata, hashes=link.hashes)

    def _ask_size(self, link: Link) -> int | None:
        if link.is_file:
            return link.file_path.stat().st_size if link.file_path.is_file() else None
        url = link.url_without_fragment
        # Storage that signs its URLs for GET refuses HEAD, but answers a request for one byte.
        for method, headers in (("HEAD", {}), ("GET", {"Range": "bytes=0-0"})):
            with contextlib.suppress(Refused):
                if size := self._connection.request(url, _size, _AS_STORED | headers, method):
                    return size
        return None

    def _metadata(self, release: Release) -> bytes:
        link = self._link(release)
        if link.dist_info_metadata and not self._downloaded(release):
            url = link.parsed._replace(path=link.parsed.path + ".metadata", fragment="").geturl()
            with contextlib.suppress(Refused):  # Some mirrors copy the page but not these files.
                text = self._connection.request(url, self._connection.body)
                hashes = link.dist_info_metadata
                stated = hashes.get("sha256") if isinstance(hashes, dict) else None
                _check_hash(shown(url), "sha256", stated, hashlib.sha256(text).hexdigest())
                return text
        if not release.is_wheel:
            return b""
        if remote := self._in_parts(release, remote_wheel.FIRST_READ):
            with contextlib.suppress(NeedsWhole):
                return remote.metadata()
        with archive.open_zip(self._whole(release)) as contents:
            return contents.read(remote_wheel.metadata_member(contents, release.url))

    def _downloaded(self, release: Release) -> str | None:
        path = self._files.get(release.url)
        return path if path and os.path.isfile(path) else None

    def _whole(self, release: Release) -> str:
        known = self._downloaded(release)
        return known or self.download(release, os.path.dirname(self._scratch_path(release)))

    def _in_parts(self, release: Release, larger_than: int) -> RemoteWheel | None:
        if self._downloaded(release) or (size := self.size_of(release) or 0) <= larger_than:
            return None
        if release.url not in self._remote:
            read = partial(self._read_range, release)
            path = self._scratch_path(release)
            self._remote[release.url] = RemoteWheel(release.url, size, read, path)
        return self._remote[release.url]

    def _read_range(self, release: Release, start: int, end: int) -> bytes:
        link = self._link(release)
        if link.is_file:
            self._connection.count(end - start)
            with link.file_path.open("rb") as file:
                file.seek(start)
                return file.read(end - start)

        def use(response: Response) -> bytes:
            if response.status_code != 206:  # The server ignores ranges, and is sending it all.
                self._save(release, self._scratch_path(release), response)
                raise NeedsWhole
            if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                raise NeedsWhole
            return self._connection.body(response)

        headers = {**_AS_STORED, "Range": f"bytes={start}-{end - 1}"}
        try:
            return self._connection.request(link.url_without_fragment, use, headers)
        except Refused as error:
            if error.status in (400, 405, 416, 501):
                raise NeedsWhole from None
            raise

    def _save(self, release: Release, path: str, response: Response) -> None:
        stated = {"sha256": [release.sha256]} if release.sha256 else self._link(release).hash_option
        method = max(hashlib.algorithms_guaranteed & (stated or {}).keys(), default="sha256")
        digest, total = hashlib.new(method, usedforsecurity=False), _size(response)
        of_total = f" of {total / 1e6:.1f}" if total else ""
        with _appearing_whole(path) as unfinished:
            with open(unfinished, "wb") as file:
                self._say(f"downloading {release.filename}")
                said_at = time.monotonic()
                for block in self._connection.blocks(response):
                    file.write(block)
                    digest.update(block)
                    if time.monotonic() - said_at > _PROGRESS_SECONDS:
                        done, said_at = file.tell() / 1e6, time.monotonic()
                        self._say(f"downloading {release.filename}: {done:.1f}{of_total} MB")
            expected = (stated or {}).get(method, [None])[0]
            _check_hash(release.url, method, expected, digest.hexdigest())
            if release.is_wheel:
                _check_wheel(unfinished, release.url, every_member=not expected)
        self._files[release.url], self._sizes[release.url] = path, os.path.getsize(path)


def _size(response: Response) -> int | None:
    header = "Content-Range" if response.status_code == 206 else "Content-Length"
    text = response.headers.get(header, "").rpartition("/")[2]
    return int(text) if re.fullmatch(r"[0-9]{1,15}", text) else None


def _check_hash(url: str, method: str, stated: str | None, actual: str) -> None:
    if stated and stated.lower() != actual:
        raise AbicheckError(
            f"{url} has the wrong hash, so it was damaged or replaced: "
            f"the index states {method} {stated}, but the file has {actual}"
        )


def _check_wheel(path: str, url: str, *, every_member: bool) -> None:
    """Where the index states no hash, the zip's own checksums are the only check there is."""
    with remote_wheel.named_as(url, path), archive.open_zip(path) as contents:
        remote_wheel.metadata_member(contents, url)
        if every_member and (member := contents.testzip()):
            raise AbicheckError(f"{url} is damaged: {member} does not match its checksum")


@contextlib.contextmanager
def _appearing_whole(path: str) -> Iterator[str]:
    unfinished = f"{path}.part"
    try:
        yield unfinished
        os.replace(unfinished, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(unfinished)


@contextlib.contextmanager
def _failing_clearly(release: Release) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise AbicheckError(f"cannot fetch {release.filename}: {error.strerror}{where}") from None
