"""Which packages `scan --confirm` imports, and how it explains a failure that no binary shows."""

import json
import subprocess
import zipfile

import pytest

from support import EXT_SUFFIX, Venv, abicheck, codes, extension, scan
from support.index import build_wheel

pytestmark = pytest.mark.slow  # Each test starts several interpreters.

FAILS = "raise KeyError('boom')"


def confirm(venv, *arguments):
    return scan("--confirm", *arguments, python=venv.python)


def errors(result):
    found = (f for f in result.report["findings"] if f["severity"] == "error")
    return [(finding["code"], finding["owners"][0]["name"]) for finding in found]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def as_egg_info(venv, _project):
    metadata = {"pkg-1.0.egg-info/PKG-INFO": "Name: pkg", "pkg-1.0.egg-info/top_level.txt": "lib"}
    write(venv.site, {**metadata, "lib/__init__.py": FAILS})


def as_one_file_of_distutils(venv, _project):
    write(venv.site, {"pkg-1.0-py3.11.egg-info": "Name: pkg", "pkg.py": FAILS})


def as_an_egg(venv, _project):
    egg = {"pkg-1.0.egg/EGG-INFO/PKG-INFO": "Name: pkg", "pkg-1.0.egg/pkg/__init__.py": FAILS}
    write(venv.site, {**egg, "easy-install.pth": "./pkg-1.0.egg\n"})


def as_editable(venv, project):
    write(project, {"lib/__init__.py": FAILS, "train.py": "open('/', 'w')"})
    info = venv.install("pkg", files={"_pkg.pth": f"{project}\n"})
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (info / "direct_url.json").write_text(json.dumps(origin))


def in_a_namespace(venv, _project):
    venv.install("pkg", files={"space/inner/__init__.py": FAILS})


def as_a_wheel(venv, _project):
    venv.install("pkg", files={"pkg/__init__.py": FAILS})


@pytest.mark.parametrize(
    "install",
    [as_a_wheel, as_egg_info, as_one_file_of_distutils, as_an_egg, as_editable, in_a_namespace],
)
def test_a_package_without_binaries_is_imported_however_it_was_installed(venv, tmp_path, install):
    install(venv, tmp_path)
    result = confirm(venv)
    assert (result.status, errors(result)) == (1, [("packaging/import-fails", "pkg")])
    assert "boom" in str(result.report["findings"][0]["evidence"])


def test_a_dependency_is_imported_only_if_the_user_asked_for_it(venv):
    info = venv.install("base", files={"base/__init__.py": FAILS})
    venv.install("app", files={"app/__init__.py": ""}, requires=["base"])
    assert confirm(venv).status == 0
    (info / "REQUESTED").touch()
    assert errors(confirm(venv)) == [("packaging/import-fails", "base")]


def test_a_package_is_not_blamed_for_a_dependency_that_fails_alone(venv):
    venv.install("base", files={"base/__init__.py": FAILS})
    venv.install("app", files={"app/__init__.py": "import base"}, requires=["base"])
    fixes = {f["owners"][0]["name"]: f["fix"]["summary"] for f in confirm(venv).report["findings"]}
    assert (fixes.keys(), fixes["app"]) == ({"app", "base"}, "cure base first")


@pytest.mark.parametrize(("name", "last_line"), [("tool", "main()"), ("juliacall", "")])
def test_what_acts_when_it_is_imported_is_left_alone_and_listed(venv, tmp_path, name, last_line):
    deed = f"open({str(tmp_path / 'ran')!r}, 'w')"
    venv.install(name, files={f"{name}.py": f"def main():\n    pass\n{deed}\n{last_line}\n"})
    result = confirm(venv)
    assert not (tmp_path / "ran").exists()
    assert any(gap.startswith(f"{name} by a real import") for gap in result.report["not_checked"])


def test_a_log_rule_explains_the_failure_with_a_command_for_this_environment(venv):
    (venv.site / "pip").mkdir()
    venv.install("triton", "3.4.0", {"triton/__init__.py": ""})
    venv.install("bitsandbytes", "0.44.1", {"bitsandbytes/__init__.py": "import triton.ops"})
    [finding] = (f for f in confirm(venv).report["findings"] if "import-fails" in f["code"])
    assert "Triton 3.2 removed triton.ops" in str(finding["evidence"])
    assert finding["fix"]["commands"][0].startswith(f"{venv.python} -m pip install")


def test_a_name_that_another_package_lacks_is_told_as_a_mismatch_of_the_two(venv):
    venv.install("base", "2.0", {"base/__init__.py": ""})
    venv.install("app", files={"app/__init__.py": "from base import triu"})
    [finding] = confirm(venv).report["findings"]
    assert "app 1.0 uses what base 2.0 does not have" in str(finding["evidence"])


@pytest.mark.parametrize(
    ("submodule", "is_an_error"),
    [
        ("from base import added", True),
        ("import base.added", True),
        ("import base; base.added", True),
        ("import base; base.function(1)", True),
        ("import optional", False),
        ("raise ImportError('install the extra')", False),
        ("from app import rotten", False),
        ("UNDEFINED", False),
        ("raise RuntimeError('operator app::for_arm does not exist')", False),
        ("import ctypes; ctypes.windll", False),
        ("from ctypes import WinDLL", False),
        ("from base import winreg", False),
        ("import ctypes; ctypes.CDLL(None).CFRelease", False),
        ("import base; base.added\nmain()", False),
    ],
)
def test_an_unmet_requirement_is_an_error_where_a_submodule_shows_it(venv, submodule, is_an_error):
    venv.install("base", files={"base/__init__.py": "def function(): pass"})
    files = {"app/__init__.py": "", "app/api.py": submodule}
    venv.install("app", files=files, requires=["base>=2"])
    result = confirm(venv)
    assert (result.status, "packaging/requirement-unmet" in codes(result.report)) == (
        int(is_an_error),
        True,
    )


@pytest.fixture
def hashed(venv, tmp_path):
    """A package whose RECORD has hashes."""
    module = extension(tmp_path / f"op{EXT_SUFFIX}", 'const char *mark = "as it was built";')
    init = "import json\nfrom . import op, util\njson.load(open(__path__[0] + '/data.json'))"
    files = {"pkg/__init__.py": init, f"pkg/{module.name}": module, "pkg/data.json": "{}"}
    wheel = build_wheel(tmp_path, "pkg", files={**files, "pkg/util.py": "", "pkg/other.py": ""})
    zipfile.ZipFile(wheel).extractall(venv.site)
    return venv.site / "pkg"


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("util.py", "1 / 0", "file-changed"),
        ("data.json", "{,", "file-changed"),
        ("util.py", None, "file-missing"),
        ("data.json", None, "file-missing"),
    ],
)
def test_a_package_that_fails_is_checked_against_its_hashes(venv, hashed, name, text, code):
    (hashed / name).write_text(text) if text else (hashed / name).unlink()
    assert scan(python=venv.python).status == 0
    assert errors(confirm(venv)) == [(f"packaging/{code}", "pkg")]


def test_changed_bytes_in_a_binary_of_the_right_size_explain_a_crash(venv, hashed):
    module = hashed / f"op{EXT_SUFFIX}"
    listing = subprocess.check_output(["readelf", "-SW", module], text=True)
    offset, size = (int(n, 16) for n in listing.partition(" .text ")[2].split()[2:4])
    with module.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * size)
    assert subprocess.run([venv.python, "-B", "-c", "import pkg"]).returncode < 0
    assert errors(confirm(venv)) == [("packaging/file-changed", "pkg")]


def test_an_edit_that_the_failure_does_not_touch_is_not_called_its_cause(venv, hashed):
    (hashed / "other.py").write_text("# mine")
    (venv.site / "sitecustomize.py").write_text("import sys; sys.modules['json'] = None")
    result = confirm(venv)
    assert errors(result) == [("packaging/import-fails", "pkg")]
    assert "packaging/file-changed" in codes(result.report)


def test_packages_from_uv_share_bytecode_outside_the_environment(venv):
    seen = "import sys; assert sys.pycache_prefix and not sys.dont_write_bytecode"
    for name in ("one", "two"):
        venv.install(name, files={f"{name}/__init__.py": seen}, installer="uv")
    assert (confirm(venv).status, [*venv.site.rglob("*.pyc")]) == (0, [])


def test_a_package_whose_own_import_shows_nothing_has_its_submodules_imported(venv):
    venv.install("base", files={"base/__init__.py": ""})
    venv.install("lazy", files={"lazy/__init__.py": "", "lazy/api.py": "from base import gone"})
    crash = "__attribute__((constructor)) void f(void) { __builtin_trap(); }"
    extension(venv.site / "image" / f"_core{EXT_SUFFIX}", crash)
    extension(venv.site / "image" / f"_avif{EXT_SUFFIX}")
    venv.install("image", files={"image/__init__.py": "", "image/api.py": "from . import _core"})
    assert sorted(name for _, name in errors(confirm(venv))) == ["image", "lazy"]


def test_two_pure_packages_of_one_name_are_a_clash_that_an_import_confirms(venv, tmp_path):
    first = {"jwt/__init__.py": "", "jwt/util.py": "old = 1", "jwt/api.py": "from .util import old"}
    second = {"jwt/__init__.py": "from . import util", "jwt/util.py": "newer = 1"}
    for name, files in (("pyjwt", first), ("jwt", second)):
        zipfile.ZipFile(build_wheel(tmp_path, name, files=files)).extractall(venv.site)
    result = scan(python=venv.python)
    assert (result.status, codes(result.report)) == (0, ["packaging/file-overwritten"])
    assert errors(confirm(venv)) == [("packaging/file-overwritten", "pyjwt")]


def test_importing_nothing_fails_a_strict_scan(venv, tmp_path):
    loose = extension(tmp_path / f"op{EXT_SUFFIX}")
    assert [confirm(venv, loose, *strict).status for strict in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize("place", ["root", "site", "package", "above"])
def test_another_environments_packages_are_not_judged_by_this_python(tmp_path, place):
    other = Venv(tmp_path / "venv")
    extension(other.site / "pkg" / f"op{EXT_SUFFIX}")
    other.install("pkg")
    places = {"root": other.root, "site": other.site, "package": other.site / "pkg"}
    path = places.get(place, tmp_path)
    for command in ("scan", "repair")[: 1 if place == "above" else 2]:
        result = abicheck(command, path)
        assert (result.status, f"use --python {other.root}" in result.stderr) == (2, True)
    assert scan(path, python=other.python).status == 0
