import pytest

from support import abicheck, codes, mingw
from support.compiler import extension, library
from support.snippets import uses
from support.torch_releases import EVERYWHERE, STABLE, built_with
from support.wheels import pack

CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRK"
OLD_STRINGS = CHECK_FAIL + "Ss"
NEW_STRINGS = CHECK_FAIL + "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SET_DEVICE = "_ZN3c104cuda9SetDeviceEi"  # in 2.1 and 2.2 alone


@pytest.mark.parametrize(
    ("version", "requires", "expected"),
    [
        ("1.0", ["torch>=2.1,<2.3"], {"torch-range-open": "warning"}),
        ("1.0", ["torch (==2.2.0)"], {}),
        ("1.0", ["torch==2.2.2+cu121"], {}),
        ("1.0", ["torch>=2.2", "torch<2.3"], {}),
        ("1.0", ["torch==2.2.*; os_name == 'posix'", "torch; os_name == 'nt'"], {}),
        ("1.0", ["torch==2.2.*; extra == 'gpu'"], {}),
        ("1.0", ["torch>=2.1"], {"torch-range": "error"}),
        ("1.0", ["torch==2.5.0"], {"torch-range": "error"}),
        ("1.0", [], {"torch-undeclared": "error"}),
        ("1.0+cu12torch2.2", ["torch"], {"torch-range": "warning"}),
        ("1.0+pt210", ["torch==2.1.*"], {}),
        ("1.0+torch2.9", ["torch==2.2.*"], {"torch-in-name": "error"}),
    ],
)
def test_promises_about_torch(uses_torch, check, version, requires, expected):
    uses_torch(SET_DEVICE)
    assert check(version, requires=requires) == expected


def test_a_wide_range_gets_the_pin_the_symbol_and_the_matrix(uses_torch, check):
    uses_torch(SET_DEVICE)
    check(requires=["torch"])
    (binary,), (table,) = check.report.binaries, check.report.tables
    assert (binary.status, binary.loads, binary.built_for.torch) == ("broken", None, ("2.1", "2.2"))
    assert binary.findings[0].fix.summary.startswith("require only the minor release that built")
    assert binary.findings[0].symbols == (SET_DEVICE,)
    row = dict(zip(table.columns, table.rows[0], strict=True))
    assert [row[key] for key in ("ABI", "2.0", "2.1", "2.2", "2.3")] == [
        "C++",
        "-",
        "?",
        "?",
        "-",
    ]


@pytest.mark.parametrize(
    ("symbol", "expected"), [(STABLE, {}), (NEW_STRINGS, {"torch-range-open": "warning"})]
)
def test_only_the_stable_abi_may_leave_the_range_open(uses_torch, check, symbol, expected):
    uses_torch(symbol)
    assert check(requires=["torch>=2.16"]) == expected


def test_a_torch_with_no_wheels_for_that_python_is_not_admitted(uses_torch, check):
    uses_torch(STABLE)
    assert check(requires=["torch"]) == {"torch-range": "error"}
    assert check(tag="cp313-cp313-linux_x86_64", requires=["torch"]) == {}


@pytest.mark.slow
def test_a_file_per_torch_counts_as_one(uses_torch, check, only_in):
    uses_torch(only_in("2.8"), name="ops_torch28.so")
    uses_torch(only_in("2.9"), name="ops_torch29.so")
    assert check(requires=["torch>=2.8,<2.10"]) == {}
    assert check(requires=["torch>=2.8,<2.11"]) == {"torch-range": "warning"}
    (finding,) = check.report.all_findings()
    assert "none for 2.10," in finding.message
    assert finding.fix.summary == "require torch>=2.8,<2.10"
    assert check(requires=["torch>=2.8"], torch=("2.10",))["torch-unsupported"] == "error"
    uses_torch(only_in("2.8"), name="ops_torch29.so")
    assert check(requires=["torch>=2.8,<2.10"]) == {"torch-range": "error"}


def test_a_file_for_the_other_build_of_its_torch_is_a_warning(uses_torch, check):
    for name in ("ops_torch26.so", "ops_torch27.so"):
        uses_torch(NEW_STRINGS, "_ZN3c1019UndefinedTensorImpl10_singletonE", name=name)
    assert check(requires=["torch>=2.6,<2.8"]) == {"torch-other-build": "warning"}


def test_a_package_that_imports_torch_may_leave_it_undeclared(package, uses_torch, check):
    uses_torch(STABLE)
    uses_torch(STABLE, name="more.so")
    (package / "__init__.py").write_text("import torch\n")
    assert check() == {"torch-undeclared": "warning"}
    assert len(list(check.report.all_findings())) == 1


def test_an_optional_bridge_to_torch_needs_no_requirement(package, check):
    extension(package / "fast.so")
    extension(package / "bridge.so", f"extern char {STABLE}; void *p = &{STABLE};")
    assert check() == {}
    (package / "__init__.py").write_text("from . import bridge\n")
    assert check() == {"torch-undeclared": "error"}


def test_an_unindexed_torch_is_not_guessed_at(uses_torch, check):
    uses_torch(SET_DEVICE)
    assert check(requires=["torch==1.13.1"]) == {}
    assert "admits no torch that is indexed" in check.report.not_checked[0]


@pytest.mark.parametrize(
    ("label", "symbol", "expected"),
    [
        ("torch2.5cxx11abiFALSE", OLD_STRINGS, {}),
        ("torch2.5cxx11abiTRUE", NEW_STRINGS, {}),
        ("torch2.5cxx11abiTRUE", OLD_STRINGS, {"cxx11abi-in-name": "error"}),
    ],
)
def test_the_string_abi_in_the_name(uses_torch, check, label, symbol, expected):
    uses_torch(symbol, "_ZN3c1019UndefinedTensorImpl10_singletonE")
    assert check(f"1.0+{label}", requires=["torch==2.5.1"]) == expected


def test_required_releases(uses_torch, check):
    uses_torch(SET_DEVICE)
    assert check(requires=["torch==2.2.*"], torch=("2.2",)) == {}
    assert check(requires=["torch==2.2.*"], torch=("2.1",)) == {"torch-unsupported": "error"}
    assert "torch-unsupported" in check(requires=["torch"], torch=("2.9",))


def test_a_wheel_for_the_cxx_abi_fits_only_the_release_that_built_it(package, stub_torch, check):
    library(package / "_C.so", uses(EVERYWHERE) + built_with("2.13"), needs=[stub_torch])
    assert check(requires=["torch==2.13.*"], torch=("2.13",)) == {}
    assert check(requires=["torch>=2.12,<2.17"]) == {"torch-range": "error"}
    (finding,) = check.report.all_findings()
    assert finding.fix.summary == "require torch==2.13.*"
    assert "torch-unsupported" in check(requires=["torch"], torch=("2.14",))
    assert check("1.0+torch2.14", requires=["torch==2.13.*"]) == {"torch-in-name": "error"}


def test_a_required_release_that_is_not_indexed_is_a_warning(uses_torch, check, monkeypatch):
    uses_torch(STABLE)
    assert check(requires=["torch>=2.9"], torch=("2.99",)) == {"not-checked": "warning"}
    monkeypatch.setattr("abicheck.qa.torch_fit.index_for", lambda *_: None)
    assert check(requires=["torch>=2.9"]) == {}
    assert check(requires=["torch>=2.9"], torch=("2.12",)) == {"not-checked": "warning"}


def test_a_required_release_must_be_admitted_without_binaries_too(package, check):
    library(package / "plain.so")
    assert check(requires=["torch<2.9"], torch=("2.9",)) == {"torch-unsupported": "error"}


@pytest.mark.parametrize(
    ("options", "status"), [("--torch 2.2", 0), ("--torch 2.2 --torch 2.9", 1), ("--gpu H100", 1)]
)
def test_an_option_that_applies_to_no_wheel_fails_strict(package, uses_torch, options, status):
    uses_torch(SET_DEVICE)
    tag = "cp311-cp311-linux_x86_64"
    wheel = pack(package.parent, version="1.0+cpu.torch2.2", tag=tag, requires=["torch==2.2.*"])
    result = abicheck("wheel", wheel, *options.split(), "--strict", "--format", "json")
    assert (result.status, codes(result.report)) == (status, ["packaging/not-checked"] * status)


def test_cuda_in_the_name_and_from_torch(package, check, tmp_path):
    library(package / "k.so", needs=[library(tmp_path / "libcudart.so.12")])
    assert check("1.0+cu124", requires=["torch"]) == {}
    assert check("1.0+cu118", requires=["torch"]) == {"cuda-in-name": "error"}
    assert check("1.0+cpu", requires=["torch"]) == {"cuda-in-name": "error"}
    assert check(requires=["nvidia-cuda-runtime-cu12"]) == {}
    assert check(requires=["nvidia-cuda-runtime-cu11"]) == {"undeclared-library": "error"}


def test_torch_from_pypi_brings_another_cuda(package, check, tmp_path, stub_torch):
    library(package / "k.so", needs=[stub_torch, library(tmp_path / "libcudart.so.11.0")])
    assert check(requires=["torch==2.5.1"]) == {"torch-other-cuda": "warning"}


@mingw.needs_mingw
def test_a_windows_wheel(package, check):
    imports = {"torch_cpu.dll": [STABLE], "python311.dll": ["PyLong_FromLong"]}
    mingw.dll(package / "_C.pyd", imports={**imports, "torch_cuda.dll": ["aoti_torch_cuda_mm_out"]})
    assert check(tag="cp311-cp311-win_amd64", requires=["torch>=2.9"]) == {}
    assert "torch_cuda.dll" in check.report.not_checked[0]
    assert check(tag="cp311-cp311-win_amd64", requires=["torch"]) == {"torch-range": "error"}
    assert check(tag="cp312-cp312-win_amd64", requires=["torch>=2.9"]) == {"python-tag": "error"}
    assert check() == {"platform-tag": "error"}
