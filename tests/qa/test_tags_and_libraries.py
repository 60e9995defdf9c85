import pytest

from abicheck.knowledge.architectures import Sm
from support.compiler import extension, library
from support.gpu_code import holding

EXPLICIT_BZERO = (
    "void explicit_bzero(void *, long); void f(void *p, long n) {explicit_bzero(p, n);}"
)


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("manylinux_2_28_x86_64", {}),
        ("linux_x86_64", {}),
        ("manylinux2014_x86_64", {"manylinux-tag": "error"}),
        ("manylinux_2_24_x86_64.manylinux_2_28_x86_64", {"manylinux-tag": "error"}),
        ("manylinux_2_28_aarch64", {"platform-tag": "error"}),
        ("musllinux_1_2_x86_64", {"platform-tag": "error"}),
        ("any", {"platform-tag": "error"}),
        ("macosx_11_0_arm64", {"not-judged": "note"}),
    ],
)
def test_the_platform_tag(package, check, platform, expected):
    library(package / "k.so", EXPLICIT_BZERO)  # GLIBC_2.25
    assert check(tag=f"py3-none-{platform}") == expected


def test_libstdcxx_counts_towards_manylinux(package, check, tmp_path):
    new = library(tmp_path / "libstdc++.so.6", "int g;", versions="GLIBCXX_3.4.29 { g; };")
    library(package / "k.so", "extern int g; int *p = &g;", needs=[new])
    assert check(tag="py3-none-manylinux_2_28_x86_64") == {"manylinux-tag": "error"}
    assert check(tag="py3-none-manylinux_2_34_x86_64") == {}


@pytest.mark.parametrize(
    ("name", "calls", "tag", "expected"),
    [
        ("m.cpython-311-x86_64-linux-gnu.so", "PyCode_NewEmpty", "cp311-cp311", {}),
        ("m.cpython-310-x86_64-linux-gnu.so", "PyList_New", "cp311-cp311", {"python-tag": "error"}),
        ("m.cpython-311-x86_64-linux-gnu.so", "PyList_New", "cp311-abi3", {"python-tag": "error"}),
        ("m.abi3.so", "PyList_New", "cp39-abi3", {}),
        ("m.abi3.so", "PyCode_NewEmpty", "cp39-abi3", {"abi3": "error"}),
        ("m.abi3.so", "PyType_GetName", "cp39-abi3", {"abi3": "error"}),
        ("m.abi3.so", "PyType_GetName", "cp311-abi3", {}),
    ],
)
def test_the_python_tag(package, check, name, calls, tag, expected):
    extension(package / name, f"void {calls}(void); void f(void) {{ {calls}(); }}")
    assert check(tag=f"{tag}-linux_x86_64") == expected


def test_a_library_must_come_from_somewhere(package, check, tmp_path):
    needed = library(tmp_path / "libarrow.so.1")
    library(package / "k.so", needs=[needed], runpath="$ORIGIN/../pkg.libs")
    assert check() == {"undeclared-library": "error"}
    assert check(requires=["pyarrow"]) == {}
    assert "that pyarrow supplies libarrow.so.1" in check.report.not_checked[0]
    elsewhere = library(package / "elsewhere" / "libarrow.so.1")
    assert check() == {"library-out-of-reach": "warning"}
    (package.parent / "pkg.libs").mkdir()
    elsewhere.rename(package.parent / "pkg.libs" / elsewhere.name)
    assert check() == {}


def test_a_variant_per_system_library_is_a_warning(package, check, tmp_path):
    for n in (4, 5):
        library(package / f"core{n}.so", needs=[library(tmp_path / f"libavutil.so.5{n}")])
    assert check() == {"undeclared-library": "warning"}


def test_an_rpath_into_the_build_machine_fails_only_strictly(package, check):
    library(package / "k.so", rpath="$ORIGIN:/home/builder/lib")
    assert check() == {"build-rpath": "warning"}
    assert (check.report.exit_status(), check.report.exit_status(strict=True)) == (0, 1)
    assert check(ignore=("packaging/build-rpath",)) == {}


def test_gpus_with_and_without_ptx(package, check):
    library(package / "k.so", holding("sm_80 sm_90 compute_90"))
    assert check(gpus=(Sm(86), Sm(120))) == {}
    (table,) = check.report.tables
    row = dict(zip(table.columns, table.rows[0], strict=True))
    assert [row[gpu] for gpu in ("7.5", "8.6", "12.0")] == ["-", "yes", "PTX"]
    assert check(gpus=(Sm(75),)) == {"gpu-unsupported": "error"}


def test_required_gpus_catch_a_build_without_cuda(package, check):
    library(package / "k.so")
    assert check(gpus=(Sm(80),)) == {"gpu-unsupported": "error"}
    assert check("1.0+cpu", gpus=(Sm(80),)) == {}


def test_a_cut_off_binary(package, check):
    path = library(package / "k.so")
    path.write_bytes(path.read_bytes()[:3000])
    assert check() == {"damaged-binary": "error"}
