"""A package index on the loopback interface, and wheels to put in it."""

import base64
import contextlib
import csv
import hashlib
import html
import io
import json
import os
import re
import sysconfig
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from support.wheels import PYTHON

NATIVE_TAG = f"{PYTHON}-{PYTHON}-{re.sub('[-.]', '_', sysconfig.get_platform())}"
PURE_TAG = "py3-none-any"


def build_wheel(
    folder, name, version="1.0", files=None, *, requires=(), requires_python=None, tag=None
):
    """Write a wheel that pip and uv can install into `folder`, and return its path.

    `files` maps each member's name to its text, its bytes or a Path to copy. By default the wheel
    holds one package with a `__version__`. A wheel with a binary gets this Python's own tag.
    """
    stem = canonicalize_name(name).replace("-", "_")
    files = {f"{stem}/__init__.py": f"__version__ = {version!r}\n"} if files is None else files
    is_native = any(re.search(r"\.(so|pyd|dll)($|\.)", member) for member in files)
    tag = tag or (NATIVE_TAG if is_native else PURE_TAG)
    info = f"{stem}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Python: {requires_python}"] if requires_python else []
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    members = {member: _as_bytes(content) for member, content in files.items()}
    members[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    members[f"{info}/WHEEL"] = (
        "Wheel-Version: 1.0\nGenerator: abicheck-tests\n"
        f"Root-Is-Purelib: {str(not is_native).lower()}\nTag: {tag}\n"
    ).encode()
    record = io.StringIO()
    rows = [(member, _record_hash(data), len(data)) for member, data in members.items()]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    members[f"{info}/RECORD"] = record.getvalue().encode()
    path = Path(folder) / f"{stem}-{version}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        for member, data in members.items():
            wheel.writestr(member, data)
    return path


def _as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def _record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Request(NamedTuple):
    method: str
    path: str
    range: str | None
    authorization: str | None


class _File(NamedTuple):
    project: str
    path: Path
    sha256: str
    attributes: str
    metadata: bytes | None


class LocalIndex:
    """A PEP 503 index that serves inside a `with` block. Its switches can change at any time."""

    def __init__(
        self, *, ranges=True, login=None, wrong_hash=False, delay=0, tls=None, root="simple"
    ):
        self.root = root  # The path of the index on its server.
        self.ranges = ranges  # False: every answer is the whole file.
        self.login = login  # The user and the password that every request must bring.
        self.wrong_hash = wrong_hash  # The pages state a hash that the files do not have.
        self.delay = delay  # The seconds to wait before each answer.
        self.cut_after = None  # The connection is closed after this many bytes of a file.
        self.status = None  # Every answer has this HTTP status.
        self.requests = []
        self.bytes_sent = 0
        self._files, self._dates = {}, {}
        self._stopped = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        if tls:  # This is a server's ssl.SSLContext.
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/{root}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Take the index down, so that its port refuses connections."""
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def url_with_login(self):
        user, password = (quote(part, safe="") for part in self.login)
        return self.url.replace("://", f"://{user}:{password}@")

    def environment(self, url=None):
        """Return the variables that make this the only index of pip, uv and abicheck."""
        url = url or (self.url_with_login if self.login else self.url)
        return {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": url,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
            "PIP_CONSTRAINT": "",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_DEFAULT_INDEX": url,
            "UV_NO_CONFIG": "1",
            "no_proxy": "127.0.0.1",
        }

    def add(self, path, *, yanked=False, requires_python=None, metadata=False, date=None):
        """Offer a wheel or an sdist. With `metadata`, a wheel's is served as PEP 658 describes.

        A project whose files all have a `date` gets a page in JSON, which alone can state one.
        """
        path = Path(path)
        is_wheel = path.suffix == ".whl"
        name = path.name.partition("-")[0] if is_wheel else path.name.rpartition("-")[0]
        attributes, text = ' data-yanked=""' if yanked else "", None
        if requires_python:
            attributes += f' data-requires-python="{html.escape(requires_python)}"'
        if metadata:
            with zipfile.ZipFile(path) as wheel:
                text = wheel.read(next(n for n in wheel.namelist() if n.endswith("/METADATA")))
            attributes += f' data-core-metadata="sha256={hashlib.sha256(text).hexdigest()}"'
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self._files[path.name] = _File(canonicalize_name(name), path, digest, attributes, text)
        self._dates[path.name] = date
        return path

    def _dated_page(self, project):
        files = {name: file for name, file in self._files.items() if file.project == project}
        rows = [
            {
                "filename": name,
                "url": f"/files/{quote(name)}",
                "hashes": {"sha256": file.sha256},
                "upload-time": f"{self._dates[name]}T00:00:00Z",
            }
            for name, file in files.items()
        ]
        page = {"meta": {"api-version": "1.1"}, "name": project, "files": rows}
        return json.dumps(page) if files and all(map(self._dates.get, files)) else None

    def _page(self, project):
        links = [
            f'<a href="/files/{quote(name)}#sha256={"0" * 64 if self.wrong_hash else file.sha256}"'
            f"{file.attributes}>{name}</a>"
            for name, file in self._files.items()
            if file.project == project
        ]
        return f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>" if links else None


class _Server(ThreadingHTTPServer):
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Say nothing: `LocalIndex.requests` is the log."""

    def handle(self):
        with contextlib.suppress(OSError):  # A client may hang up once it has read enough.
            super().handle()

    def do_GET(self):
        index, path = self.server.index, unquote(self.path.partition("?")[0])
        given = self.headers["Authorization"]
        index.requests.append(Request(self.command, path, self.headers["Range"], given))
        wanted = (
            index.login and "Basic " + base64.b64encode(":".join(index.login).encode()).decode()
        )
        kind, _, name = path.strip("/").rpartition("/")
        file = index._files.get(name.removesuffix(".metadata")) if kind == "files" else None
        if index._stopped.wait(index.delay):
            self.close_connection = True
        elif index.status:
            self._answer(index.status)
        elif wanted and given != wanted:
            self._answer(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        elif kind == index.root and (page := index._dated_page(name)):
            self._answer(
                200, page.encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"}
            )
        elif kind == index.root and (page := index._page(name)):
            self._answer(200, page.encode(), {"Content-Type": "text/html"})
        elif file and not name.endswith(".metadata"):
            self._send_file(file.path)
        elif file and file.metadata:
            self._answer(200, file.metadata)
        else:
            self._answer(404)

    def do_HEAD(self):
        self.do_GET()

    def _send_file(self, path):
        index, size = self.server.index, path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        status, start, end = 200, 0, size
        headers = {"Content-Type": "application/octet-stream"}
        headers |= {"Accept-Ranges": "bytes"} if index.ranges else {}
        if asked and index.ranges:
            first, last = asked.groups()
            status, start = 206, int(first) if first else max(size - int(last), 0)
            end = min(int(last) + 1, size) if first and last else size
            if start >= end:
                self._answer(416)
                return
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        with path.open("rb") as file:
            file.seek(start)
            self._answer(status, file.read(end - start), headers, index.cut_after)

    def _answer(self, status, body=b"", headers=None, cut_after=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            sent = body[:cut_after]
            self.close_connection |= len(sent) < len(body)
            self.server.index.bytes_sent += len(sent)
            self.wfile.write(sent)
