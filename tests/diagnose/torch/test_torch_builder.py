"""Symbols that resolve are no proof: which release built a binary, and what follows from it."""

import json
import platform
import subprocess

import pytest

from abicheck.binary.read import read_binary
from abicheck.diagnose.torch import torch_release
from support import codes, library, scan
from support.snippets import defines, uses
from support.torch_releases import EVERYWHERE, STABLE, built_with

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is indexed"),
]
MISMATCH, NOT_CHECKED = "torch-abi/pin-mismatch", "packaging/not-checked"


@pytest.fixture
def package(venv):
    """Installs a torch, and a package whose one library resolves against it. Returns a scanner."""

    def install(source="", torch="2.10.0", symbol=EVERYWHERE, file="_C.so", **metadata):
        lib = venv.install_torch(torch, c10=f'extern "C" {{ {defines(EVERYWHERE, STABLE)} }}')
        needs = [lib / "libc10.so", lib / "libtorch_cpu.so"]
        library(venv.site / "pkg" / file, uses(symbol) + source, needs=needs)
        loads = f"import torch\ntorch.ops.load_library(__path__[0] + '/{file}')\n"
        venv.install("pkg", files={"pkg/__init__.py": loads}, **metadata)
        return lambda *options: scan(venv.site / "pkg", *options, python=venv.python)

    return install


def doubts(result):
    return [line for line in result.report.get("not_checked", ()) if "C++ ABI" in line]


def test_a_binary_of_another_release_is_broken_although_it_loads(package):
    result = package(built_with("2.5"))()
    binary = result.binary()
    assert (result.status, binary["status"], binary["loads"]) == (1, "broken", True)
    assert (binary["built_for"]["torch"], codes(binary)) == (["2.5"], [MISMATCH])
    fix = binary["findings"][0]["fix"]
    assert "torch==2.5.1" in fix["alternatives"][0]["commands"][-1]


@pytest.mark.parametrize("torch", ["2.5.0", "2.5.1+cu124"])
def test_a_binary_of_this_release_needs_no_word(package, torch):
    result = package(built_with("2.5"), torch)("--strict")
    assert (result.status, codes(result.binary()), doubts(result)) == (0, [], [])


def test_a_missing_symbol_names_the_release_that_built_it_and_no_other(package):
    gone = "_ZN3c104cuda9SetDeviceEi"  # in 2.1 and 2.2
    (finding,) = package(built_with("2.1"), symbol=gone)().binary()["findings"]
    assert finding["message"] == "built for torch 2.1; you have 2.10"
    assert "torch==2.1.2" in str(finding["fix"])


@pytest.mark.parametrize(
    ("torch", "headers", "status"),
    [
        ("2.6.0a0+df5bbc09d1.nv24.12", "2.5", 0),
        ("2.9.0a0+50eac811a6.nv25.09", "2.5", 1),
        ("2.99.0", None, 0),
        ("2.99.0", "2.5", 1),
    ],
)
def test_a_torch_between_or_after_releases_may_have_the_last_ones_headers(
    package, torch, headers, status
):
    assert package(built_with(headers), torch)().status == status


def test_where_nothing_tells_the_report_says_so(package):
    result = package()("--strict")
    assert (result.status, codes(result.binary())) == (0, [])
    assert "built pkg" in doubts(result)[0]


@pytest.mark.parametrize(
    "known",
    [
        {"symbol": STABLE},
        {"symbol": STABLE, "version": "1.0+torch2.9"},
        {"requires": ["torch==2.10.*"]},
        {"version": "1.0+pt210cu128"},
        {"file": "torch-2.10/ops.so"},
    ],
)
def test_the_stable_abi_or_the_metadata_settles_it(package, known):
    result = package(**known)("--strict")
    assert (result.status, doubts(result)) == (0, [])


def test_a_binary_with_its_own_copy_of_torch_is_not_tied_to_the_installed_one(tmp_path, env):
    own = library(tmp_path / "libs/libc10-0123abcd.so", defines(EVERYWHERE))
    source = uses(EVERYWHERE) + built_with("2.5")
    op = library(tmp_path / "op.so", source, needs=[own], runpath="$ORIGIN/libs")
    assert scan(op, "--strict", python=env.python).status == 0


def test_the_file_outranks_its_label(package):
    assert package(built_with("2.5"), "2.5.1", version="1.0+torch2.4")("--strict").status == 0


@pytest.mark.parametrize(
    ("depends", "status"),
    [("pytorch >=2.9.1,<2.10.0a0", 1), ("pytorch 2.9.*", 1), ("pytorch >=2.9", 0), (7, 0)],
)
def test_condas_record_names_the_release(package, venv, depends, status):
    scanned = package(installer="conda")
    record = {"depends": ["python", depends], "files": ["pkg-1.0.dist-info/METADATA"]}
    (venv.root / "conda-meta").mkdir()
    (venv.root / "conda-meta/pytorch_pkg-1.0-cpu_0.json").write_text(json.dumps(record))
    assert scanned().status == status


def test_under_another_torch_the_installed_one_is_evidence(package):
    scanned = package()
    assert codes(scanned("--torch", "2.10", "--strict").report) == []
    result = scanned("--torch", "2.11")
    assert (result.status, codes(result.binary())) == (1, [MISMATCH])
    assert package(symbol=STABLE)("--torch", "2.11", "--strict").status == 0


def test_a_release_that_was_asked_about_and_cannot_be_vouched_for_fails_strict(tmp_path, venv):
    op = library(tmp_path / "op.so", uses(EVERYWHERE), needs=[library(tmp_path / "t/libc10.so")])
    result = scan(op, "--torch", "2.11", "--strict", python=venv.python)
    assert (result.status, codes(result.report)) == (1, [NOT_CHECKED])


@pytest.mark.parametrize(
    "source",
    [
        built_with("2.5", folder="/src/pytorch"),
        built_with("2.5") + built_with("2.13"),
        'const char *a = " INTERNAL ASSERT FAILED at \\"/include/mine/own.h\\":1726, please";',
    ],
)
def test_headers_of_no_release_prove_nothing(tmp_path, source):
    assert torch_release.by_assertions(read_binary(str(library(tmp_path / "op.so", source)))) == ()


def test_real_headers_show_their_release(tmp_path, cpu_python):
    (include,) = cpu_python.parent.parent.glob("lib/*/*/torch/include")
    source = """
    #include <c10/core/TensorImpl.h>
    c10::SymInt size(c10::intrusive_ptr<c10::TensorImpl> t) { auto u = t; return u->sym_numel(); }
    """
    op = library(tmp_path / "op.so", source, cxx=True, flags=["-std=c++20", f"-I{include}"])
    asked = [cpu_python, "-c", "from importlib.metadata import version; print(version('torch'))"]
    ours = ".".join(subprocess.check_output(asked, text=True).split(".")[:2])
    found = torch_release.by_assertions(read_binary(str(op)))
    assert ours in found
    assert len(found) <= 2
