"""The index client, against a real server on the loopback interface."""

import logging
import random
import ssl
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from abicheck.binary.read import read_binary
from abicheck.index import resolver as index_module
from abicheck.index.resolver import Resolver
from abicheck.index.settings import settings_of
from abicheck.sources.live.read import read_runtime
from abicheck.system.errors import AbicheckError
from support.cli import scan
from support.compiler import extension, library
from support.index import NATIVE_TAG, LocalIndex, build_wheel
from support.scenes import scene_with

pytestmark = pytest.mark.slow

LOGIN = ("someone", "s3cr@t/word")


@pytest.fixture(scope="module")
def runtime():
    return read_runtime(sys.executable)


@pytest.fixture
def server():
    with LocalIndex() as served:
        yield served


@pytest.fixture
def connect(runtime, server, monkeypatch):
    opened = []

    def make(to=server, url=None, python=None, **variables):
        for name, value in (to.environment(url) | variables).items():
            monkeypatch.setenv(name, str(value))
        target = replace(runtime, python=python or runtime.python)
        opened.append(Resolver(scene_with(target), print, settings_of(target, "pip")))
        return opened[-1]

    yield make
    for index in opened:
        index.__exit__()


@pytest.fixture(autouse=True)
def _small_wheels_count_as_large(monkeypatch):
    monkeypatch.setattr(index_module, "WHOLE_UP_TO", 1_000_000)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A wheel whose module is mostly data that does not compress, and lacks a symbol."""
    folder = tmp_path_factory.mktemp("large")
    (folder / "noise").write_bytes(random.Random(0).randbytes(4_000_000))
    source = f'__asm__(".section .rodata\\n.incbin \\"{folder}/noise\\"\\n.text");'
    source += "int helper(void), gone(void); int f(void) { return helper() + gone(); }"
    helper = library(folder / "libhelper.so", "int helper(void) { return 1; }")
    module = extension(folder / "_C.so", source, needs=[helper], runpath="$ORIGIN/lib")
    files = {
        "big/__init__.py": "from . import _C\n",
        "big/_C.so": module,
        "big-1.0.data/platlib/big/lib/libhelper.so": helper,
    }
    return build_wheel(folder, "big", files=files, requires=["numpy<2"])


def versions(index, name="pkg", origin=None):
    return [release.version for release in index.releases(name, origin)]


def sdist(folder, version):
    tarfile.open(path := folder / f"pkg-{version}.tar.gz", "w:gz").close()
    return path


def fetches(server):
    return [r for r in server.requests if r.method == "GET" and r.path.endswith(".whl")]


def test_releases_are_final_installable_and_newest_first(server, connect, tmp_path):
    for version in ("1.9", "1.10", "2.0rc1", "2.0.dev1"):
        server.add(build_wheel(tmp_path, "pkg", version))
    server.add(build_wheel(tmp_path, "pkg", "3"), yanked=True)
    server.add(build_wheel(tmp_path, "pkg", "4"), requires_python=">=4")
    server.add(build_wheel(tmp_path, "pkg", "5", tag="cp27-cp27m-win32"))
    native = server.add(build_wheel(tmp_path, "pkg", "1.10", tag=NATIVE_TAG))
    server.add(sdist(tmp_path, "1.10"))
    server.add(sdist(tmp_path, "1.0"))
    index = connect()
    assert [release.filename for release in index.releases("PKG")] == [
        native.name,
        "pkg-1.9-py3-none-any.whl",
        "pkg-1.0.tar.gz",
    ]
    assert index.source_of("pkg", "1.10+cu128").filename == "pkg-1.10.tar.gz"
    assert index.source_of("pkg", "1.9") is None
    assert len(server.requests) == 1
    assert index.releases("unheard-of") == []


def test_wheels_suit_the_target_and_not_our_own_python(server, connect, runtime, tmp_path):
    platform = NATIVE_TAG.rpartition("-")[2]
    for version, tag in (("1", "cp39-cp39"), ("2", "cp38-abi3"), ("3", "cp310-abi3")):
        server.add(build_wheel(tmp_path, "pkg", version, tag=f"{tag}-{platform}"))
    server.add(build_wheel(tmp_path, "pkg", "4"), requires_python=">=3.10")
    old = runtime.python._replace(version="3.9.1", extension_suffixes=(".cpython-39-x.so",))
    assert versions(connect(python=old)) == ["2", "1"]


def test_constraints_are_followed_through_their_includes(server, connect, tmp_path):
    for version in "1234":
        server.add(build_wheel(tmp_path, "pkg", version))
    (tmp_path / "a.txt").write_text("Pkg<4 \\\n --hash=sha256:0  # why\n-c b.txt\n")
    (tmp_path / "b.txt").write_text("-c a.txt\npkg!=2\npkg==1; python_version < '3'\n")
    assert versions(connect(PIP_CONSTRAINT=tmp_path / "a.txt")) == ["3", "1"]
    with pytest.raises(AbicheckError, match=r"constraints: .*gone\.txt: No such file"):
        versions(connect(PIP_CONSTRAINT=tmp_path / "gone.txt"))


def test_find_links_no_index_and_another_origin(server, connect, tmp_path):
    server.add(build_wheel(tmp_path, "pkg", "2"))
    local = build_wheel(tmp_path / "links", "pkg", "1")
    assert versions(connect(PIP_FIND_LINKS=local.parent)) == ["2", "1"]
    index = connect(PIP_FIND_LINKS=local.parent, PIP_NO_INDEX="1")
    (release,) = index.releases("pkg")
    file = Path(index.download(release))
    assert (file.name, file.read_bytes()) == (local.name, local.read_bytes())
    assert versions(index, origin=server.url) == ["2"]


def test_a_yank_needs_no_reason(connect, tmp_path):
    (tmp_path / "pkg").mkdir()
    links = '<a data-yanked href="pkg-2.tar.gz">2</a><a href="pkg-1.tar.gz?token=t">1</a>'
    (tmp_path / "pkg" / "index.html").write_text(links)
    (release,) = connect(url=tmp_path.as_uri()).releases("pkg")
    assert release.url.endswith("/pkg-1.tar.gz")


@pytest.mark.parametrize("metadata", [True, False])
def test_requirements_cost_little(server, connect, large, metadata):
    server.add(large, metadata=metadata)
    index = connect()
    assert index.requirements(index.releases("big")[0]) == ["numpy<2"]
    assert bool(fetches(server)) != metadata
    assert index.bytes_read == server.bytes_sent < 100_000


def test_a_preview_is_judged_like_the_wheel(server, connect, large, tmp_path):
    server.add(large)
    index = connect()
    folder = Path(index.preview(index.releases("big")[0]))
    assert index.bytes_read == server.bytes_sent < large.stat().st_size / 20
    assert (folder / "big" / "__init__.py").read_text() == "from . import _C\n"

    def verdicts(path):
        binaries = scan(path, "--with", path).report["binaries"]
        return [(b["status"], [(f["code"], f["symbols"]) for f in b["findings"]]) for b in binaries]

    assert "gone" in str(expected := verdicts(large))
    assert verdicts(folder) == expected


def test_a_server_that_ignores_ranges_sends_the_wheel_once(server, connect, large, tmp_path):
    server.add(large)
    server.ranges = False
    index = connect()
    (release,) = index.releases("big")
    index.preview(release)
    assert index.is_downloaded(release)
    assert index.requirements(release) == ["numpy<2"]
    assert Path(index.download(release)).read_bytes() == large.read_bytes()
    assert len(fetches(server)) == 1
    assert index.size_of(release) == large.stat().st_size


def test_a_member_that_is_not_understood_is_read_whole(server, connect, tmp_path):
    odd = library(tmp_path / "odd.so", "int f(void) { return 1; }", flags=["-nostartfiles"])
    content = odd.read_bytes() + random.Random(0).randbytes(200_000)
    files = {"pkg/odd.so": content, "pkg/data": random.Random(1).randbytes(2_000_000)}
    server.add(build_wheel(tmp_path, "pkg", files=files))
    index = connect()
    (release,) = index.releases("pkg")
    copy = Path(index.preview(release), "pkg/odd.so")
    assert not index.is_downloaded(release)
    assert copy.read_bytes() == content
    assert read_binary(str(copy)).symbols.defines("f")


@pytest.mark.parametrize("in_netrc", [False, True])
def test_a_login_is_used_and_never_shown(server, connect, large, home, in_netrc, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    server.add(large)
    server.login = LOGIN
    if in_netrc:
        (home / ".netrc").write_text("machine 127.0.0.1 login {} password {}".format(*LOGIN))
        (home / ".netrc").chmod(0o644)
    index = connect(url=server.url if in_netrc else None)
    (release,) = index.releases("big")
    index.preview(release)
    index.download(release)
    assert "s3cr" not in f"{release} {index.settings} {capfd.readouterr()} {caplog.text}"


def test_a_login_goes_to_its_own_index_only(server, connect, tmp_path):
    server.login = LOGIN
    with LocalIndex() as other:
        other.add(build_wheel(tmp_path, "pkg"))
        assert versions(connect(PIP_EXTRA_INDEX_URL=other.url)) == ["1.0"]
    assert [request.authorization for request in other.requests] == [None]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda server: server.stop(), "cannot be reached"),
        (lambda server: setattr(server, "delay", 60), "did not answer within 0.3 s"),
        (lambda server: setattr(server, "login", ("a", "b")), "refused the login"),
        (lambda server: setattr(server, "status", 403), "refused the login"),
        (lambda server: setattr(server, "status", 503), "HTTP status 503"),
        (lambda server: setattr(server, "status", 200), "did not answer with a list"),
    ],
)
def test_a_failing_index_is_not_an_empty_one(server, connect, fault, message):
    server.login = LOGIN
    index = connect(PIP_DEFAULT_TIMEOUT=0.3 if "0.3" in message else 30)
    fault(server)
    with pytest.raises(AbicheckError, match=message) as raised:
        index.releases("pkg")
    assert server.host in str(raised.value)
    assert "s3cr" not in str(raised.value)


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"])
@pytest.mark.parametrize("status", [None, 403, 404])
def test_pip_passes_over_a_source_that_it_cannot_read(server, connect, tmp_path, variable, status):
    server.add(build_wheel(tmp_path, "pkg"))
    with LocalIndex() as other:
        other.status = status or other.stop()
        index = connect(**{variable: other.url})
        assert [release.version for release in index.releases("pkg")] == ["1.0"]


def test_a_lapsed_login_does_not_let_another_index_answer(server, connect, tmp_path):
    server.add(build_wheel(tmp_path, "pkg"))
    with LocalIndex(login=LOGIN) as private, pytest.raises(AbicheckError, match="refused"):
        connect(PIP_EXTRA_INDEX_URL=private.url).releases("pkg")


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_a_trusted_host_is_reached_through_the_proxy(server, connect, variable):
    with LocalIndex() as proxy:
        settings = {variable: f"http://{proxy.host}", "no_proxy": "", "NO_PROXY": ""}
        connect(PIP_TRUSTED_HOST=server.host, **settings).releases("pkg")
    assert ([request.path for request in proxy.requests], server.requests) == (
        [f"{server.url}/pkg/"],
        [],
    )


def test_odd_folders_neither_hide_a_file_nor_spoil_a_public_address(server, connect, tmp_path):
    url = f"http://{server.host}/feed@Local/{'0123456789' * 4}/pkg-1.0-py3-none-any.whl"
    (tmp_path / "page.html").write_text(f'<a href="{url}">pkg</a>')
    [release] = connect().releases("pkg", page=str(tmp_path / "page.html"))
    assert (release.url, release.filename) == (url, "pkg-1.0-py3-none-any.whl")


def test_a_malformed_url_is_not_quoted(server, connect):
    with pytest.raises(AbicheckError, match="percent-encoded") as raised:
        connect(url=f"http://someone:s3cr/t@{server.host}/simple").releases("pkg")
    assert "s3cr" not in str(raised.value)


@pytest.mark.parametrize(
    ("switch", "value", "message"),
    [("wrong_hash", True, "wrong hash"), ("cut_after", 1000, "closed the connection")],
)
def test_a_bad_download_is_never_used(server, connect, large, switch, value, message):
    server.add(large)
    setattr(server, switch, value)
    index = connect()
    (release,) = index.releases("big")
    for _ in range(2):
        with pytest.raises(AbicheckError, match=message):
            index.download(release)
    assert not index.is_downloaded(release)


@pytest.mark.parametrize("damage", ["cut", "header", "escape"])
def test_a_damaged_wheel_is_named_by_its_url(server, connect, large, tmp_path, damage):
    data, path = large.read_bytes(), tmp_path / large.name
    spoilt = {"cut": data[:-5000], "header": data.replace(b"PK\3\4", b"XXXX"), "escape": data}
    path.write_bytes(spoilt[damage])
    if damage == "escape":
        with zipfile.ZipFile(path, "a") as wheel:
            wheel.writestr("../outside.py", "")
    server.add(path)
    index = connect()
    (release,) = index.releases("big")
    with pytest.raises(AbicheckError, match=r"damaged|outside the archive") as raised:
        index.preview(release)
    assert str(raised.value).startswith(release.url)
    assert not list(Path(index.new_folder()).parent.rglob("*.py"))


def test_certificates_and_trusted_hosts(connect, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=index"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with LocalIndex(tls=context) as server:
        server.add(build_wheel(tmp_path, "pkg"))
        with pytest.raises(AbicheckError, match="certificate that is not trusted"):
            versions(connect(server))
        assert versions(connect(server, PIP_TRUSTED_HOST=server.host)) == ["1.0"]
        assert versions(connect(server, PIP_TRUSTED_HOST="", PIP_CERT=certificate)) == ["1.0"]
        with pytest.raises(AbicheckError, match=r"key\.pem: cannot load certificates"):
            connect(server, PIP_CERT=key)


def test_a_scan_imports_none_of_this(large):
    command = [sys.executable, "-X", "importtime", "-m", "abicheck", "scan", large]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "abicheck.binary.read" in imported
    assert not [
        name for name in ("unearth", "httpx", "abicheck.index", "elf_head") if name in imported
    ]
