"""HTTP with the user's settings. Each failure becomes a message that holds no credential."""

import base64
import contextlib
import itertools
import json
import logging
import netrc
import os
import re
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
from unearth.fetchers import PyPIClient
from unearth.utils import url_to_path

from abicheck.index.settings import Settings
from abicheck.system import process
from abicheck.system.errors import AbicheckError

T = TypeVar("T")
Response = httpx2.Response

MOST_PAGE_BYTES = 256 << 20  # The longest pages on PyPI have some tens of megabytes.
SLOWEST_RATE = 1 << 10  # Bytes a second. Below it, an answer that trickles in is given up.
_PAUSES = (0, 0.5)  # The seconds to wait before each further try.
_PASSING_STATUSES = (429, 500, 502, 503, 504)

# Without a handler, Python prints unearth's warnings, which may quote a URL.
logging.getLogger("unearth").addHandler(logging.NullHandler())


class Refused(AbicheckError):
    """The server answered with an error."""

    def __init__(self, url: str, status: int) -> None:
        self.status = status
        cause = f"answered with HTTP status {status}"
        if status in (401, 403):
            cause = (
                f"refused the login (HTTP status {status}): check the user and the password "
                "in the index's URL, in your netrc file or in `uv auth login`"
            )
        super().__init__(f"{shown(url)} {cause}")


def shown(url: str, *, is_public: bool = False) -> str:
    """Return a URL without what may hold a token: its login, its query and any long folder.

    A public page needs no token, and its folders may be named after commits.
    """
    if url.startswith("http") and not is_public:
        url = re.sub(r"(?<=[^/]/)(?=[\w=+~-]*\d)[\w=+~-]{16,}(?=/.)", "...", url)
    return re.split("[?#]", re.sub("://[^/]*@", "://", url, count=1))[0]


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.bytes_read = 0
        self._timeout, self._is_offline = settings.timeout, settings.is_offline
        self._lock = threading.Lock()
        self._logins: dict[str, tuple[str, str]] = {}
        self._stored_login = cache(partial(_from_uv, settings.uv))
        proxy = settings.proxy and _with_scheme(settings.proxy)
        try:
            self.client = PyPIClient(
                trusted_hosts=settings.trusted_hosts,
                verify=_tls_context(settings),
                timeout=settings.timeout,
                proxy=proxy,
                mounts=dict(_to_trusted_hosts(settings.trusted_hosts, proxy)),
                follow_redirects=True,
            )
        except (ImportError, ValueError, httpx2.InvalidURL):  # The first is for a SOCKS proxy.
            raise AbicheckError(
                "the proxy or a trusted host in your settings is unusable"
            ) from None

    def location(self, text: str) -> str:
        """Turn a setting's path or URL into a URL without a login, which is kept for requests."""
        if "://" not in text and not text.startswith("file:"):
            return Path(os.path.abspath(os.path.expanduser(text))).as_uri()
        try:
            parts = urlsplit(text)
            is_valid = parts.scheme == "file" or (parts.hostname and parts.port != 0)
        except ValueError:
            is_valid = False
        if not is_valid or parts.scheme not in ("file", "http", "https"):
            # No part is quoted: in a malformed URL, there is no telling which is the password.
            raise AbicheckError(
                "an index, find-links or constraints URL in your settings is not valid. "
                "Special characters in a password must be percent-encoded"
            )
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        is_wanted = parts.hostname and not (parts.password or _from_netrc(parts.hostname))
        if is_wanted and (stored := self._stored_login(text)):
            self._logins[url] = stored
        elif parts.username is not None:
            self._logins[url] = (unquote(parts.username), unquote(parts.password or ""))
        return url

    def request(
        self,
        url: str,
        use: Callable[[Response], T],
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
    ) -> T:
        """Pass a good answer to `use`, and start again after a failure that may be passing."""
        if self._is_offline and not url.startswith("file:"):
            raise AbicheckError(f"{shown(url)} is not asked, since uv is set to work offline")
        try:
            for pause in _PAUSES:
                try:
                    return self._once(method, url, headers, use)
                except (httpx2.NetworkError, httpx2.RemoteProtocolError, Refused) as error:
                    if isinstance(error, Refused) and error.status not in _PASSING_STATUSES:
                        raise
                time.sleep(pause)
            return self._once(method, url, headers, use)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise AbicheckError(f"{shown(url)} {self._cause(error)}") from None

    def blocks(self, response: Response) -> Iterator[bytes]:
        """Yield a body as it arrives, and count its bytes as they were sent."""
        started, counted = time.monotonic(), 0
        for block in response.iter_bytes():
            process.raise_if_stopping()
            self.count(response.num_bytes_downloaded - counted)
            counted = response.num_bytes_downloaded
            if time.monotonic() - started > 2 * self._timeout + counted / SLOWEST_RATE:
                raise AbicheckError(f"{shown(str(response.url))} is too slow: under 1 kB a second")
            yield block

    def body(self, response: Response) -> bytes:
        data = bytearray()
        for block in self.blocks(response):
            data += block
            if len(data) > MOST_PAGE_BYTES:
                limit = MOST_PAGE_BYTES >> 20
                raise AbicheckError(f"{shown(str(response.url))} is over the limit of {limit} MiB")
        return bytes(data)

    def count(self, size: int) -> None:
        with self._lock:
            self.bytes_read += size

    def _once(
        self, method: str, url: str, headers: Mapping[str, str] | None, use: Callable[[Response], T]
    ) -> T:
        with self.client.stream(method, url, headers=headers, auth=self._login(url)) as response:
            if not response.is_success:
                if url.startswith("file:") and response.status_code == 404:
                    raise Absent(url)
                raise Refused(url, response.status_code)
            return use(response)

    def _login(self, url: str) -> tuple[str, str] | None:
        """Return the login that was given for this server and scheme, or else the netrc file's."""
        if url.startswith("file:"):
            return None
        same = [known for known in self._logins if urlsplit(known)[:2] == urlsplit(url)[:2]]
        nearest = max(same, key=lambda known: (url.startswith(known), len(known)), default="")
        login = self._logins.get(nearest)
        if not (login and login[1]):
            return _from_netrc(urlsplit(url).hostname or "") or login
        return login

    def _cause(self, error: Exception) -> str:
        if isinstance(error, httpx2.TimeoutException):
            return f"did not answer within {self._timeout:g} s, which is your installer's time-out"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                "has a certificate that is not trusted: name its authority in pip's `cert` "
                "setting, or for uv in SSL_CERT_FILE"
            )
        if isinstance(error, httpx2.ConnectError):
            return f"cannot be reached: {error}"
        if isinstance(error, (httpx2.NetworkError, httpx2.RemoteProtocolError)):
            return "closed the connection before it had sent the whole answer"
        return f"cannot be read ({type(error).__name__})"  # The error's text may quote a URL.


class Absent(Refused):
    """A local file is not there."""

    def __init__(self, url: str) -> None:
        self.status = 404
        AbicheckError.__init__(self, f"{url_to_path(shown(url))}: No such file or directory")


def _with_scheme(proxy: str) -> str:
    return re.sub(r"^(?!\w+://)", "http://", proxy)


def _to_trusted_hosts(
    hosts: Iterable[str], proxy: str | None
) -> Iterator[tuple[str, httpx2.HTTPTransport]]:
    """Yield a transport for each host that keeps the proxy, which unearth's own would drop."""
    for host, scheme in itertools.product(hosts, ("http", "https")):
        proxies = {} if proxy_bypass(host) else getproxies()
        if through := proxy or proxies.get(scheme) or proxies.get("all"):
            yield (
                f"{scheme}://{host}",
                httpx2.HTTPTransport(verify=False, proxy=_with_scheme(through)),
            )


def _from_netrc(host: str) -> tuple[str, str] | None:
    """Return a host's login. Given the path, Python accepts a file of any mode, as pip does."""
    with contextlib.suppress(netrc.NetrcParseError, OSError, ValueError):
        path = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
        if found := netrc.netrc(path).authenticators(host):
            return found[0], found[2]
    return None


def _from_uv(uv: str | None, url: str) -> tuple[str, str] | None:
    """Return the login that `uv auth login` has stored for a URL. uv answers from its disk."""
    if uv is None:
        return None
    words = [uv, "auth", "helper", "--protocol=bazel", "get"]
    with contextlib.suppress(LookupError, OSError, ValueError, subprocess.TimeoutExpired):
        question = json.dumps({"uri": url}).encode()
        answer = subprocess.run(words, input=question, capture_output=True, timeout=60, check=False)
        header = json.loads(answer.stdout)["headers"]["Authorization"][0]
        user, password = base64.b64decode(header.split("Basic ")[1]).decode().split(":", 1)
        return user, password
    return None


def _tls_context(settings: Settings) -> ssl.SSLContext:
    path = settings.certificates
    try:
        context = httpx2.create_ssl_context() if path is None else ssl.create_default_context()
        if path is not None:
            path = os.path.expanduser(path)
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        if path := settings.client_certificate:
            context.load_cert_chain(os.path.expanduser(path), password="")  # It must not prompt.
    except OSError as error:
        raise AbicheckError(f"{path}: cannot load certificates: {error.strerror}") from None
    return context
