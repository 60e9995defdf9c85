"""An error means that something which the user would run fails. Each verdict is held to Python."""

import subprocess

import pytest

from support import EXT_SUFFIX, codes, extension, library, scan
from support.snippets import defines, uses

pytestmark = pytest.mark.slow

GLOBALLY = "import ctypes; ctypes.CDLL({!r}, ctypes.RTLD_GLOBAL)\n"


def works(venv, code="import pkg"):
    return subprocess.run([venv.python, "-B", "-c", code], capture_output=True).returncode == 0


def judged(venv, init, *options, name="pkg", requires=(), **more):
    files = {"pkg/__init__.py": init, **{f"pkg/{k}.py": text for k, text in more.items()}}
    venv.install(name, files=files, requires=requires)
    return scan(*options, python=venv.python)


def severities(result):
    found = (f for owner in (result.report, *result.report["binaries"]) for f in owner["findings"])
    return [finding["severity"] for finding in found if finding["severity"] != "note"]


@pytest.fixture
def absent(tmp_path):
    return lambda name, symbol="outside": library(tmp_path / "elsewhere" / name, defines(symbol))


@pytest.mark.parametrize("opener", ["pkg", "dep", None])
def test_symbols_of_a_dependency_count_if_it_is_opened_globally(venv, opener):
    opening = GLOBALLY.format(str(library(venv.site / "dep/libdep.so", defines("f"))))
    venv.install("dep", files={"dep/__init__.py": opening if opener == "dep" else ""})
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("f"))
    init = "import dep\n" + (opening if opener == "pkg" else "") + "from . import mod"
    result = judged(venv, init, requires=["dep"])
    assert (result.status == 0, works(venv)) == (opener is not None,) * 2


def test_a_library_that_a_module_opens_by_name_supplies_the_plug_ins(venv):
    shared = library(venv.site / "pkg/libshared.so", defines("f"))
    plug_in = library(venv.site / "pkg/libplug.so", uses("f"))
    start = f'''#include <dlfcn.h>
    __attribute__((constructor)) static void start(void) {{ dlopen("{shared}", 0x102); }}'''
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", start)
    result = judged(venv, f"from . import mod\nimport ctypes\nctypes.CDLL('{plug_in}')")
    assert (result.binary(plug_in)["status"], works(venv)) == ("ok", True)


def test_a_copy_in_an_unrelated_package_is_no_reason(venv):
    theirs = library(venv.site / "other/libtbb.so.99", defines("f"))
    venv.install("other", files={"other/__init__.py": ""})
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("f"), needs=[theirs])
    init = "import ctypes\ndef check(): ctypes.CDLL('libtbb.so.99')\nfrom . import mod"
    assert (judged(venv, init).status, works(venv)) == (1, False)


@pytest.mark.parametrize("installed", [True, False])
def test_a_dotted_name_marks_a_variant(venv, absent, installed):
    for variant, version in (("mpich", 912), ("openmpi", 940)):
        needed = absent(f"libmpi.so.{version}")
        path = needed.parent if installed and variant == "mpich" else None
        extension(venv.site / f"pkg/MPI.{variant}{EXT_SUFFIX}", needs=[needed], runpath=path)
    result = judged(venv, "", run="from . import MPI")
    statuses = sorted(binary["status"] for binary in result.report["binaries"])
    assert statuses == ["ok" if installed else "broken", "unused"]
    assert "wrong-tag" not in result.stdout


@pytest.mark.parametrize(
    ("init", "severity"),
    [
        ("", "warning"),
        ("try:\n from . import extra\nexcept ImportError:\n pass", "warning"),
        ("def later():\n from . import extra", "warning"),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n from . import extra", "warning"),
        ("from pkg.extra import *", "error"),
        ("if False:\n print()\nelse:\n from . import extra", "error"),
        ("try:\n import pkg.extra\nexcept ImportError:\n raise RuntimeError", "error"),
    ],
)
def test_a_part_is_one_warning_unless_the_import_needs_it(venv, absent, init, severity):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/part{EXT_SUFFIX}", needs=[absent("libextra.so.2")])
    result = judged(venv, init, extra="from . import part")
    assert (severities(result), works(venv)) == ([severity], severity == "warning")


def test_a_library_that_only_a_submodule_loads_is_a_part(venv):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    path = library(venv.site / "pkg/tf_ops.so", uses("gone"))
    result = judged(venv, "from . import core", tf=f"import ctypes; ctypes.CDLL('{path}')")
    assert (severities(result), works(venv), works(venv, "import pkg.tf")) == (["warning"], 1, 0)


def test_a_library_that_is_only_preloaded_is_quiet(venv):
    source = (
        '__thread char a[9999] __attribute__((tls_model("initial-exec"))); char *f() {return a;}'
    )
    library(venv.site / "pkg/liballoc.so", source)
    result = judged(venv, "import ctypes\nctypes.CDLL(None)\nSET = {'LD_PRELOAD': 'liballoc.so'}")
    assert (result.binary()["status"], severities(result)) == ("unused", [])


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--gpu", "sm_90"], 1)])
def test_the_back_end_of_a_gpu_package_must_load_on_a_gpu(venv, absent, options, status):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    library(venv.site / "pkg/libproviders_cuda.so", needs=[absent("libcublas.so.99")])
    assert judged(venv, "from . import core", *options, name="pkg-gpu").status == status


@pytest.mark.parametrize(("symbol", "status"), [("cuInit", "ok"), ("gone", "broken")])
def test_an_assumed_driver_has_its_libraries_and_nothing_more(venv, absent, symbol, status):
    needs = [absent("libcuda.so.1", "cuInit")]
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses(symbol), needs=needs)
    result = judged(venv, "from . import mod", "--driver", "580")
    assert (result.binary()["status"], "libcuda" in result.stdout) == (status, False)


@pytest.mark.parametrize(
    ("init", "fails"),
    [
        ("import ctypes\nlib = ctypes.CDLL('libnowhere.so.3')", True),
        ("import ctypes\nlib = ctypes.CDLL('libm.so.6')", False),
        ("import ctypes\ntry:\n ctypes.CDLL('libnowhere.so.3')\nexcept OSError:\n pass", False),
    ],
)
def test_a_library_that_the_import_opens_by_name(venv, init, fails):
    found = codes(judged(venv, init).report)
    assert (found, works(venv)) == (["missing-library/opened-by-name"] * fails, not fails)


def test_the_package_that_should_export_a_symbol_is_named(venv):
    theirs = library(venv.site / "dep/libdep.so", defines("dep_start"))
    venv.install("dep", "2.0", {"dep/__init__.py": ""})
    module = venv.site / f"pkg/mod{EXT_SUFFIX}"
    extension(module, uses("dep_removed"), needs=[theirs], rpath="$ORIGIN/../dep")
    (finding,) = judged(venv, "from . import mod", requires=["dep>=1"]).binary(module)["findings"]
    assert finding["message"] == "pkg 1.0 needs 1 symbol that dep 2.0 does not export"
    assert not works(venv)


def test_a_library_that_a_dependencys_import_brings_in_is_there(venv):
    theirs = library(venv.site / "dep/libarrow.so.9", defines("f"))
    extension(venv.site / f"dep/lib{EXT_SUFFIX}", needs=[theirs], runpath="$ORIGIN")
    venv.install("dep", files={"dep/__init__.py": "from . import lib"})
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("f"), needs=[theirs])
    result = judged(venv, "import dep\nfrom . import mod", requires=["dep"])
    assert (result.status, works(venv)) == (0, True)
