"""A package is as sound as the files that it loads. Each verdict is held to a real import."""

import subprocess

import pytest

from support import EXT_SUFFIX, Venv, extension, library, scan
from support.snippets import defines, uses

pytestmark = pytest.mark.slow

GONE = "_ZN3c104goneEv"
PICKS = """\
import ctypes, os, torch
def load():
    {first}
    major, minor = torch.__version__.split(".")[:2]
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), f"{layout}"))
load()
"""
LAYOUTS = [
    "torch-{major}.{minor}/lib/libops.so",
    "libops_torch{major}{minor}.so",
    "libops_pytorch_{major}_{minor}.so",
    "builds/{major}.{minor}/libops.so",
    "libops_v{major}{minor}.so",
]


@pytest.fixture
def venv(tmp_path):
    made = Venv(tmp_path / "env")
    made.install_torch("2.13.0+cpu")
    return made


def build(venv, name, fails, **options):
    needs = [venv.torch_lib / "libc10.so", *options.pop("needs", ())]
    return library(venv.site / name, uses(GONE) if fails else "", needs=needs, **options)


def outcome(venv, init, **more):
    """Return the scan's status under --strict, whether the import works, and the broken files."""
    venv.install("pkg", files={"pkg/__init__.py": init, **more})
    result = scan("--strict", python=venv.python)
    done = subprocess.run([venv.python, "-B", "-c", "import pkg"], capture_output=True)
    broken = [b["path"] for b in result.report["binaries"] if b["status"] == "broken"]
    return result.status, done.returncode == 0, broken


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("failing", "working", "blamed"),
    [((9, 14), (13,), None), ((9, 13), (12,), 13), ((9, 11), (12,), 11), ((9, 12), (), 12)],
    ids=["sound", "picked fails", "none, one loads", "none"],
)
def test_one_library_for_each_torch(venv, layout, failing, working, blamed):
    paths = {
        minor: str(build(venv, "pkg/" + layout.format(major=2, minor=minor), minor in failing))
        for minor in (*failing, *working)
    }
    expected = (1, False, [paths[blamed]]) if blamed else (0, True, [])
    assert outcome(venv, PICKS.format(first="pass", layout=layout)) == expected


def test_a_package_may_need_no_library_for_a_new_torch(venv):
    for minor in (8, 9):
        build(venv, "pkg/" + LAYOUTS[1].format(major=2, minor=minor), fails=True)
    init = PICKS.format(first="if hasattr(torch, 'version'): return", layout=LAYOUTS[1])
    assert outcome(venv, init) == (0, True, [])


def test_numbers_are_no_releases_where_the_package_never_asks_for_one(venv):
    build(venv, "pkg/libtile_213.so", fails=False)
    failing = build(venv, "pkg/libtile_24.so", fails=True)
    init = "import ctypes, torch\nfor n in 213, 24: ctypes.CDLL(f'{__path__[0]}/libtile_{n}.so')"
    assert outcome(venv, init) == (1, False, [str(failing)])


def test_a_library_is_given_its_dependency_s_copy_for_this_torch(venv):
    for minor in (10, 13):
        base = build(venv, f"dep/torch-2.{minor}/libbase.so", fails=minor != 13)
        build(venv, f"pkg/torch-2.{minor}/libops.so", fails=False, needs=[base])
    init = PICKS.format(first="pass", layout="torch-{major}.{minor}/libbase.so")
    venv.install("dep", files={"dep/__init__.py": init})
    assert outcome(venv, "import dep\n" + init.replace("libbase", "libops")) == (0, True, [])


def test_libraries_that_are_loaded_first_may_need_each_other(venv):
    base = build(venv, "pkg/a/libbase.so", fails=False)
    middle = build(venv, "pkg/b/libmiddle.so", fails=False, needs=[base])
    top = build(venv, "pkg/c/libtop.so", fails=False, needs=[middle, base])
    loads = "".join(f"ctypes.CDLL('{path}')\n" for path in (base, middle, top))
    assert outcome(venv, "import ctypes, torch\n" + loads) == (0, True, [])


@pytest.mark.parametrize(
    ("choice", "works"), [("'modern' if torch else 'legacy'", True), ("'legacy'", False)]
)
def test_copies_in_folders_whose_names_tell_nothing(venv, choice, works):
    build(venv, "pkg/modern/libops.so", fails=False)
    build(venv, "pkg/legacy/libops.so", fails=True)
    init = f"import ctypes, torch\nctypes.CDLL('/'.join([__path__[0], {choice}, 'libops.so']))"
    assert outcome(venv, init)[:2] == (int(not works), works)


@pytest.mark.parametrize("folder", ["payload", "pkg/payload"])
@pytest.mark.parametrize(
    ("code", "works"),
    [
        ("import shutil\ndef bundle(to): shutil.copytree(PLACE, to)", True),
        ("import sys\nsys.path.append(PLACE)\n__import__('_' + 'carried')", False),
        ("import {dotted}._carried", False),
        ("import importlib\nimportlib.import_module('{dotted}.' + '_carried')", False),
    ],
)
def test_modules_that_are_only_carried(venv, folder, code, works):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}", defines("f"))
    extension(venv.site / f"{folder}/_carried{EXT_SUFFIX}", uses("PyGone_Function"))
    init = f"from . import core\nPLACE = __path__[0] + '/../{folder}'\n"
    init += code.format(dotted=folder.replace("/", "."))
    assert outcome(venv, init, **{f"{folder}/README": ""})[:2] == (int(not works), works)


def test_a_module_that_only_a_user_could_import_gets_a_warning(venv):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/extras/fast{EXT_SUFFIX}", uses("PyGone_Function"))
    assert outcome(venv, "from . import core") == (1, True, [])
