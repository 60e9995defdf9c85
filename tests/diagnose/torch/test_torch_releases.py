"""The index, on binaries that ask for symbols of known real releases."""

import platform
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from abicheck.binary.read import read_binary
from abicheck.knowledge.symbols import origin_of
from abicheck.knowledge.torch_index import AssertIndex, TorchIndex, index_for
from support import EXT_SUFFIX, Venv, abicheck, codes, extension, scan
from support.snippets import uses
from support.wheels import pack

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is indexed"),
]
SET_DEVICE = "_ZN3c104cuda9SetDeviceEi"  # in 2.1 and 2.2 only
HEADER = '#define MUST(x) TORCH_INTERNAL_ASSERT(x)\n@MUST(f(")")\n);\n'


@pytest.fixture
def package(venv):
    def install(symbol, name="pkg", torch="2.13.0", version="1.0", requires=()):
        lib = venv.install_torch(torch, c10="namespace c10 { int ours() { return 0; } }")
        needs = [lib / "libc10.so", lib / "libtorch.so"]
        extension(venv.site / name / f"_C{EXT_SUFFIX}", uses(symbol), needs=needs)
        venv.install(name, version, {f"{name}/__init__.py": ""}, requires=requires)
        return lambda *options: scan(venv.site / name, *options, python=venv.python)

    return install


def ways_out(binary):
    fix = binary["findings"][0]["fix"]
    return [
        " ".join([way["summary"], *way["commands"]]) for way in (fix, *fix.get("alternatives", ()))
    ]


def test_a_mismatch_offers_no_torch_on_symbols_alone(package):
    binary = package(SET_DEVICE)().binary()
    assert binary["built_for"]["torch"] == ["2.1", "2.2"]
    assert binary["findings"][0]["message"] == "built for torch 2.1 or 2.2; you have 2.13"
    wheel, removal = ways_out(binary)
    assert "torch2.13" in wheel
    assert "uninstall" in removal


def test_the_pinned_torch_comes_first_and_keeps_its_index(package):
    scanned = package(SET_DEVICE, torch="2.13.0+cpu", requires=["torch<2.2"])
    first, _ = ways_out(scanned().binary())
    assert re.search(r"torch==2.1.2 --index(-url)? https://download.pytorch.org/whl/cpu$", first)


def test_no_torch_is_offered_that_breaks_another_pin(package, venv):
    scanned = package(SET_DEVICE, version="1.0+torch2.2")
    assert "torch==2.2.2" in " ".join(ways_out(scanned().binary()))
    venv.install("app", requires=["torch>=2.13"])
    assert "torch==" not in " ".join(ways_out(scanned().binary()))


@pytest.mark.parametrize(("torch", "wanted"), [("2.13.0", "==0.28.0"), ("2.16.0", ">=0.29.1")])
def test_a_companion_gets_its_paired_release(package, torch, wanted):
    scanned = package(SET_DEVICE, "torchvision", torch, "0.17.2")
    assert f"torchvision{wanted}" in ways_out(scanned().binary())[0]


def test_a_vendors_torch_and_a_required_package_are_kept(package, venv):
    venv.install("app", requires=["pkg"])
    (only,) = ways_out(package(SET_DEVICE, torch="2.5.0a0+872d972e41.nv24.08")().binary())
    assert "repair --packages" in only


def test_a_symbol_of_no_release_is_said_to_be_so(package):
    binary = package("_ZN3c104forkEv")().binary()
    assert binary["built_for"]["torch"] == []
    assert "not any release" in binary["findings"][0]["message"]


@pytest.mark.parametrize(
    ("claim", "warned"),
    [
        ({"requires": ["torch (==2.5.1)"]}, True),
        ({"requires": ["torch==2.13.0+cu130", "torch<2; extra == 'old'", "torch ??"]}, False),
        ({"version": "1.0+pt213cu130"}, False),
    ],
)
def test_a_pin_on_another_release_is_a_warning(package, claim, warned):
    result = package("_ZN3c104oursEv", **claim)()
    assert (result.status, codes(result.binary())) == (0, ["torch-abi/pin-mismatch"] * warned)


def test_a_label_of_another_release_is_an_error(package):
    result = package("_ZN3c104oursEv", version="1.0+cu12torch2.4")()
    assert (result.status, codes(result.binary())) == (1, ["torch-abi/pin-mismatch"])


def test_what_another_release_would_break(package):
    scanned = package(SET_DEVICE)
    assert scanned("--torch", "2.2").binary()["status"] == "ok"
    result = scanned("--torch", "2.3")
    assert (result.status, result.report["runtime"]["torch"]) == (1, "2.3.1")
    (finding,) = result.binary()["findings"]
    assert finding["symbols"] == [SET_DEVICE]
    assert finding["evidence"][1]["text"] == "c10::cuda::SetDevice(signed char)"


@pytest.mark.parametrize("version", ["2.99", "1.13", "2.9+cpu", "2.9+rocm6.4"])
def test_a_build_that_is_not_indexed_is_unknown(package, version):
    result = package(SET_DEVICE)("--torch", version)
    assert (result.status, result.binary()["status"]) == (2, "unknown")


def test_a_bad_version_is_a_clear_error(tmp_path):
    result = abicheck("scan", tmp_path, "--torch", "latest")
    assert (result.status, "not a torch version" in result.stderr) == (2, True)


def test_the_index_has_what_the_real_torch_exports(cuda_python):
    (library,) = cuda_python.parent.parent.glob("lib/*/*/torch/lib/libc10.so")
    index = index_for("linux", "x86_64")
    real = {n for n in read_binary(str(library)).symbols.exports() if origin_of(n) == "torch"}
    indexed = set(index.exports(index.release("2.14.1"), "libc10.so"))
    assert len(real & indexed) > 0.9 * len(real)
    assert all(
        "_ZZ" in name or "Ul" in name or name[3:5] in ("VZ", "IZ", "SZ") for name in real - indexed
    )
    assert index.release("2.14.1") in index.exporting(indexed)


def test_a_what_if_equals_a_real_scan(cpu_python, cuda_python, tmp_path):
    install = [cuda_python, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, "torchvision==0.20.1"], check=True)

    def missing(result):
        findings = ((b["path"], f) for b in result.report["binaries"] for f in b["findings"])
        return {(path, f["code"], *f["symbols"]) for path, f in findings if f["symbols"]}

    real = missing(scan(tmp_path, python=cuda_python))
    assert missing(scan(tmp_path, "--torch", "2.14", python=cpu_python)) == real != set()


def test_the_generator_adds_releases_from_a_package_index(tmp_path, monkeypatch):
    page = tmp_path / "simple/torch"
    page.mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/simple")
        for version, name in [("2.10.0", "later"), ("2.9.0", "early")]:
            venv = Venv(tmp_path / version)
            venv.install_torch(
                version, c10=f"namespace c10 {{ void {name}() {{}} void both() {{}} }}"
            )
            header = venv.site / "torch/include/c10/core/Op.h"
            header.parent.mkdir(parents=True)
            header.write_text(HEADER.replace("@", "\n" * (name == "later")))
            pack(venv.site, "torch", version, "cp311-cp311-manylinux_2_28_x86_64", into=page)
            tool = Path(__file__).parents[3] / "tools/torch_index"
            options = ["--platform", "linux-x86_64", "--folder", tmp_path]
            subprocess.run([sys.executable, tool, *options], check=True)
        server.shutdown()
    index = TorchIndex(str(tmp_path / "linux-x86_64.index"))
    assert [r.minor for r in index.exporting(["_ZN3c104bothEv"])] == ["2.9", "2.10"]
    assert [r.minor for r in index.exporting(["_ZN3c104bothEv", "_ZN3c105laterEv"])] == ["2.10"]
    lines = AssertIndex(str(tmp_path / "asserts.json")).lines_of("core/Op.h")
    assert lines == {1: 0b11, 2: 0b01, 3: 0b11, 4: 0b10}


@pytest.mark.parametrize("system", ["linux", "win32"])
def test_every_name_of_torchs_c_api_is_known_as_torchs(system):
    libraries = index_for(system, "x86_64").by_library.values()
    names = {name for names in libraries for name in names if name.startswith(("torch_", "aoti_"))}
    assert "torch_exception_get_what" in names
    assert [name for name in names if origin_of(name) != "torch"] == []
    assert origin_of("torch_scatter_sum") is None
