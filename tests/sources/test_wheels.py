import os
import struct
import zipfile

import pytest

from abicheck.packages.wheel import Unpacked
from support import EXT_SUFFIX, Venv, abicheck, codes, extension, library, scan
from support.snippets import defines, uses
from support.wheels import pack

pytestmark = pytest.mark.slow


def test_a_member_is_named_inside_its_wheel_and_no_temporary_path_shows(tmp_path):
    extension(tmp_path / f"src/pkg/mod{EXT_SUFFIX}", uses("gone"))
    extension(tmp_path / f"src/pkg-1.0.data/platlib/pkg/moved{EXT_SUFFIX}")
    wheel = pack(tmp_path / "src")
    (tmp_path / "temporary").mkdir()
    result = scan(wheel, env={"TMPDIR": str(tmp_path / "temporary")})
    assert result.binary(f"{wheel}!/pkg/mod{EXT_SUFFIX}")["status"] == "broken"
    assert result.binary(f"{wheel}!/pkg-1.0.data/platlib/pkg/moved{EXT_SUFFIX}")["status"] == "ok"
    assert "temporary/" not in result.stdout
    assert os.listdir(tmp_path / "temporary") == []


@pytest.mark.parametrize("other", ["installed", "wheel", "folder"])
def test_an_rpath_reaches_other_packages_as_if_all_were_installed(tmp_path, venv, other):
    home = venv.site if other == "installed" else tmp_path / "dep"
    needed = library(home / "dep/lib/libdep.so", defines("f"))
    extension(
        tmp_path / f"src/pkg/mod{EXT_SUFFIX}", uses("f"), needs=[needed], rpath="$ORIGIN/../dep/lib"
    )
    wheel = pack(tmp_path / "src")
    also = {"installed": [], "wheel": ["--with", pack(home, "dep")], "folder": ["--with", home]}[
        other
    ]
    assert scan(wheel, *also, python=venv.python).binary()["loads"] is True
    assert scan(wheel, python=venv.python).binary()["loads"] is (other == "installed")


def test_a_torch_wheel_takes_the_place_of_the_installed_one(tmp_path, venv):
    source = "namespace c10 { int f(%s) { return 0; } }"
    venv.install_torch("2.13.0", c10=source % "long")
    other = Venv(tmp_path / "other")
    lib = other.install_torch("2.5.1", c10=source % "int")
    using = "namespace c10 { int f(int); } int g() { return c10::f(1); }"
    module = library(tmp_path / "op.so", using, needs=[lib / "libc10.so"], cxx=True)
    assert codes(scan(module, python=venv.python).binary()) == ["torch-abi/missing-symbol"]
    result = scan(module, "--with", pack(other.site, "torch", "2.5.1"), python=venv.python)
    assert (result.status, result.report["runtime"]["torch"]) == (0, "2.5.1")


def test_windows_tags_give_the_platform_and_python(tmp_path):
    library(tmp_path / "src/pkg/mod.pyd")
    result = scan(pack(tmp_path / "src", tag="cp39-cp39-win_amd64"))
    assert result.report["runtime"]["python"] == "3.9"
    assert result.binary()["loads"] is not True
    assert any("Windows" in line for line in result.report["not_checked"])


def with_member(name, method=zipfile.ZIP_DEFLATED):
    def make(path):
        with zipfile.ZipFile(path, "w", method) as wheel:
            wheel.writestr(name, b"x" * 5000)

    return make


def patched(offset, layout, value):
    """Changes a field of the member's entry in the table of contents."""

    def make(path):
        with_member("pkg/a.so")(path)
        data = bytearray(path.read_bytes())
        struct.pack_into(layout, data, data.index(b"PK\1\2") + offset, value)
        path.write_bytes(data)

    return make


def cut_off(path):
    with_member("pkg/a.so")(path)
    path.write_bytes(path.read_bytes()[:60])


BAD_WHEELS = [
    (lambda path: path.write_text("<html>"), "not a zip"),
    (lambda path: path.touch(), "not a zip"),
    (os.mkfifo, "regular file"),
    (cut_off, "cut off"),
    (with_member("../../escaped.so"), "outside the archive"),
    (with_member("/escaped.so"), "outside the archive"),
    (with_member("a\\..\\..\\escaped.so"), "outside the archive"),
    (with_member("pkg/a.so", zipfile.ZIP_BZIP2), "deflate"),
    (patched(24, "<I", 4_000_000_000), "zip bomb"),
    (patched(16, "<I", 1), "damaged"),
    (patched(8, "<H", 1), "encrypted"),
]


@pytest.mark.parametrize(("make", "said"), BAD_WHEELS)
def test_a_bad_wheel_gets_a_clear_error(tmp_path, make, said):
    wheel = tmp_path / "pkg-1.0-py3-none-any.whl"
    make(wheel)
    result = abicheck("scan", wheel, env={"TMPDIR": str(tmp_path)})
    assert result.status == 2
    assert str(wheel) in result.stderr
    assert said in result.stderr
    assert os.listdir(tmp_path) == [wheel.name]


@pytest.mark.parametrize("name", ["x (1).whl", "x-1-cp311-cp311-win_amd64 (1).whl"])
def test_a_renamed_wheel_has_the_tags_of_its_metadata(tmp_path, name):
    (tmp_path / "x-1.dist-info").mkdir()
    (tmp_path / "x-1.dist-info" / "WHEEL").write_text("Tag: cp311-cp311-win_amd64\n")
    assert list(map(str, Unpacked(name, str(tmp_path)).tags)) == ["cp311-cp311-win_amd64"]


def test_tags_keep_the_order_of_the_name(tmp_path):
    platforms = ["manylinux_2_17_x86_64", "manylinux2014_x86_64", "linux_x86_64"]
    wheel = Unpacked(f"x-1-py3-none-{'.'.join(platforms)}.whl", str(tmp_path))
    assert [tag.platform for tag in wheel.tags] == platforms
