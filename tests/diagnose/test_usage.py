"""`unused` must hide every harmless failure, and no failure that matters."""

import subprocess

import pytest

from support import EXT_SUFFIX, codes, extension, library, scan
from support.snippets import defines, uses

pytestmark = pytest.mark.slow

LOADS_BY_PATH = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}))\n"


@pytest.fixture
def absent(tmp_path):
    """Builds a library to link against, in a folder that the loader never searches."""
    return lambda name: library(tmp_path / "elsewhere" / name, defines("outside"))


def verdicts(venv, init="", *paths):
    venv.install("pkg", files={"pkg/__init__.py": init})
    result = scan(*paths, python=venv.python)
    found = {b["path"].rpartition("/")[2]: b for b in result.report["binaries"]}
    return {name.partition(".")[0]: (b["loads"], b["status"]) for name, b in found.items()}


def imports(venv):
    return subprocess.run([venv.python, "-B", "-c", "import pkg"]).returncode == 0


def test_a_bundled_library_works_through_the_module_that_needs_it(venv):
    inner = library(venv.site / "pkg.libs/libinner.so", defines("inner"))
    outer = library(venv.site / "pkg.libs/libouter.so", uses("inner"), needs=[inner])
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", needs=[outer], rpath="$ORIGIN/../pkg.libs")
    assert verdicts(venv, "from . import mod")["libouter"] == (False, "ok")
    assert imports(venv)


@pytest.mark.parametrize("preloads", [True, False])
def test_a_sibling_counts_only_if_the_package_loads_it_first(venv, preloads):
    sibling = library(venv.site / "pkg/libsibling.so", defines("f"))
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("f"), needs=[sibling])
    init = (LOADS_BY_PATH.format("libsibling.so") if preloads else "") + "from . import mod\n"
    assert verdicts(venv, init)["mod"] == (False, "ok" if preloads else "broken")
    assert imports(venv) == preloads


def test_symbols_may_come_from_a_sibling_loaded_globally(venv):
    library(venv.site / "pkg/libcore.so", defines("f"))
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("f"))
    init = LOADS_BY_PATH.format("libcore.so").replace("))\n", "), ctypes.RTLD_GLOBAL)\n")
    assert verdicts(venv, init + "from . import mod")["mod"] == (False, "ok")
    assert imports(venv)


def test_other_variants_are_unused_and_keep_their_findings_as_notes(venv, absent):
    library(venv.site / "pkg/libk_cpu.so")
    failing = library(venv.site / "pkg/libk_cuda118.so", needs=[absent("libcudart.so.11.0")])
    assert verdicts(venv, LOADS_BY_PATH.format("libk_cpu.so"))["libk_cuda118"] == (False, "unused")
    result = scan(python=venv.python)
    assert result.status == 0
    assert [f["severity"] for f in result.binary("cuda118.so")["findings"]] == ["note"]
    assert scan(failing, python=venv.python).binary()["status"] == "broken"


def test_the_variant_for_this_torch_is_broken_though_another_loads(venv):
    venv.install_torch("2.13.0+cpu")
    library(venv.site / "pkg/libk_torch212.so")
    library(venv.site / "pkg/libk_torch213.so", uses("gone"))
    library(venv.site / "pkg/libk_torch29.so", uses("gone"))
    found = verdicts(venv)
    assert (found["libk_torch213"][1], found["libk_torch29"][1]) == ("broken", "unused")


@pytest.mark.parametrize("installed", [True, False])
def test_one_file_per_version_of_a_library(venv, absent, installed):
    for version in (4, 5):
        needed = absent(f"libav.so.5{version}")
        path = needed.parent if installed and version == 5 else None
        library(venv.site / f"pkg/libcodec{version}.so", needs=[needed], runpath=path)
    found = verdicts(venv, LOADS_BY_PATH.format("libcodec5.so"))
    assert found["libcodec4"] == (False, "unused")
    assert found["libcodec5"][1] == ("ok" if installed else "broken")


def test_numbered_modules_are_not_variants_of_each_other(venv):
    extension(venv.site / f"pkg/attention2{EXT_SUFFIX}")
    extension(venv.site / f"pkg/attention3{EXT_SUFFIX}", uses("gone"))
    assert verdicts(venv)["attention3"] == (False, "broken")


@pytest.mark.parametrize(
    ("init", "status"),
    [
        ("try:\n    from . import pool\nexcept ImportError:\n    pass\n", "unused"),
        ("from . import pool\n", "broken"),
    ],
)
def test_a_module_is_optional_only_if_its_import_is_guarded(venv, absent, init, status):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/pool{EXT_SUFFIX}", needs=[absent("libtbb.so.99")])
    assert verdicts(venv, init)["pool"] == (False, status)


def test_the_only_binary_is_broken_even_if_its_error_is_swallowed(venv, absent):
    library(venv.site / "pkg/_ops.so", needs=[absent("libgone.so.1")])
    init = (
        "import ctypes, glob\ntry:\n    [ctypes.CDLL(p) for p in glob.glob(__path__[0] + '/*.so')]"
    )
    assert verdicts(venv, init + "\nexcept OSError:\n    pass\n")["_ops"] == (False, "broken")
    assert imports(venv)


def test_a_plug_in_that_nothing_names_is_unused(venv):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    library(venv.site / "pkg/plugins/libextra.so", uses("from_the_host"))
    assert verdicts(venv)["libextra"] == (False, "unused")


def test_a_lost_bundled_library_is_never_optional(venv):
    bundled = library(venv.site / "pkg.libs/libblas-0123abcd.so", defines("f"))
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/linalg{EXT_SUFFIX}", needs=[bundled], rpath="$ORIGIN/../pkg.libs")
    venv.install("pkg", files={"pkg/__init__.py": ""})
    bundled.unlink()
    broken = scan(python=venv.python).binary(f"linalg{EXT_SUFFIX}")
    assert (broken["status"], codes(broken)) == ("broken", ["missing-library/not-found"])
    assert broken["findings"][0]["fix"]["commands"][-1].endswith(" pkg==1.0")


def test_a_module_for_another_python_is_unused_only_beside_the_right_one(venv):
    extension(venv.site / "pkg/mod.cpython-37m-x86_64-linux-gnu.so")
    venv.install("pkg", files={"pkg/__init__.py": ""})
    assert scan(python=venv.python).binary()["status"] == "broken"
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}")
    venv.install("pkg")
    assert scan(python=venv.python).binary("37m-x86_64-linux-gnu.so")["status"] == "unused"


def test_loose_files_are_all_taken_to_be_used(tmp_path):
    library(tmp_path / "lib1.so")
    library(tmp_path / "lib2.so", uses("gone"))
    assert scan(tmp_path).binary("lib2.so")["status"] == "broken"


@pytest.mark.parametrize(
    "init",
    [
        "from . import (  # both (always)\n    core,\n    pool,\n)\n",
        "from . import core, \\\n    pool\n",
        "\ufefffrom . import pool\n",
    ],
)
def test_an_import_is_seen_however_it_is_laid_out(venv, absent, init):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/pool{EXT_SUFFIX}", needs=[absent("libtbb.so.99")])
    assert verdicts(venv, init)["pool"] == (False, "broken")
    assert not imports(venv)


@pytest.mark.parametrize(
    ("failing", "working", "status"),
    [
        (EXT_SUFFIX, ".so", "broken"),
        (EXT_SUFFIX, ".abi3.so", "broken"),
        (".abi3.so", EXT_SUFFIX, "unused"),
        (".so", ".abi3.so", "unused"),
    ],
)
def test_of_two_builds_of_a_module_only_the_first_is_imported(venv, failing, working, status):
    extension(venv.site / f"pkg/mod{working}")
    module = extension(venv.site / f"pkg/mod{failing}", uses("gone"))
    venv.install("pkg", files={"pkg/__init__.py": "__import__('pkg.mod')"})
    assert scan(python=venv.python).binary(module)["status"] == status
    assert imports(venv) == (status == "unused")


def test_a_module_that_is_always_imported_is_no_variant_of_its_helper(venv):
    extension(venv.site / f"pkg/_C{EXT_SUFFIX}", uses("gone"))
    extension(venv.site / f"pkg/_C_avx2{EXT_SUFFIX}")
    assert verdicts(venv, "from . import _C")["_C"] == (False, "broken")
    assert not imports(venv)


def test_a_compiled_init_is_a_module_named_for_its_folder(venv):
    extension(venv.site / f"pkg/core{EXT_SUFFIX}")
    extension(venv.site / f"pkg/sub/__init__{EXT_SUFFIX}", uses("gone"), name="sub")
    assert verdicts(venv, "from . import sub")["__init__"] == (False, "broken")
    assert not imports(venv)
