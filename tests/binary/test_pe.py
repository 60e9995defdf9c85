import os
import random
import re
from pathlib import Path

import pefile
import pytest

from abicheck.binary.demangle import demangle
from abicheck.binary.model import BadBinary, Import
from abicheck.binary.pe_image import file_version
from abicheck.binary.read import read_binary
from abicheck.binary.sections import find_strings
from abicheck.scanning import pipeline
from support import codes, mingw, scan
from support.scenes import scene_with

LONG = "n" * 2000


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return mingw.dll(
        tmp_path_factory.mktemp("pe") / "sample.dll",
        ["plain", "?f@c10@@YAXH@Z", "#12"],
        {"Other.DLL": ["by_name", "#7"]},
        delayed={"late.dll": ["later"]},
        forwards={"onward": "other.by_name"},
        version=(14, 26),
        source='const char text[] = "a needle";',
    )


def by_pefile(path, monkeypatch):
    for limit in ("MAX_SYMBOL_NAME_LENGTH", "MAX_IMPORT_NAME_LENGTH", "MAX_IMPORT_SYMBOLS"):
        monkeypatch.setattr(pefile, limit, 1 << 20)
    pe = pefile.PE(str(path), fast_load=True, max_symbol_exports=1 << 20)
    pe.parse_data_directories([0, 1])
    imports = [
        Import(f"#{s.ordinal}" if s.import_by_ordinal else s.name.decode(), None, d.dll.decode())
        for d in pe.DIRECTORY_ENTRY_IMPORT
        for s in d.imports
    ]
    return imports, [s.name.decode() for s in pe.DIRECTORY_ENTRY_EXPORT.symbols if s.name]


def counts_by_objdump(path):
    text = mingw.tool("objdump", "-p", path)
    imports = text.partition("The Import Tables")[2].partition("There is an export table")[0]
    exports = text.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
    return len(re.findall(r"(?m)^\t[0-9a-f]+\t", imports)), len(re.findall(r"(?m)^\t\[", exports))


def assert_others_agree(path, monkeypatch):
    table = read_binary(str(path)).symbols
    assert (table.imports(), table.exports()) == by_pefile(path, monkeypatch)
    assert (len(table.imports()), len(table.exports())) == counts_by_objdump(path)


@mingw.needs_mingw
class TestBuilt:
    def test_headers(self, sample):
        binary = read_binary(str(sample))
        assert (binary.format, binary.machine, binary.kind) == ("pe", "x86_64", "library")
        assert "Other.DLL" in binary.needed
        assert "late.dll" not in binary.needed
        assert file_version(str(sample)) == (14, 26, 0, 0)
        assert find_strings(str(sample), [b"a needle", b"plain"]) == {b"a needle"}

    def test_symbols(self, sample):
        table = read_binary(str(sample)).symbols
        assert {("by_name", None, "Other.DLL"), ("#7", None, "Other.DLL")} <= set(table.imports())
        assert table.exports() == ["?f@c10@@YAXH@Z", "delay_table", "onward", "plain", "run"]
        assert table.defines("#12")
        assert not any(map(table.defines, ["#99", "#", "#0", "PLAIN", "by_name"]))
        assert table.forwarded("onward") == ("by_name", None, "other.dll")
        assert table.forwarded("plain") is None
        names = set(table.names().decode().split("\0")) - {""}
        assert names == {*table.exports(), *(symbol.name for symbol in table.imports())}

    def test_delay_loads(self, sample):
        binary = read_binary(str(sample))
        assert binary.delay_loaded == ("late.dll",)
        assert binary.symbols.delay_imports() == [("later", None, "late.dll")]

    def test_long_tables_and_names_are_whole(self, tmp_path, monkeypatch):
        names = [LONG, *(f"f{number}" for number in range(9000))]
        path = mingw.dll(tmp_path / "big.dll", names, {"other.dll": [LONG + "x", "#3"]})
        assert set(read_binary(str(path)).symbols.exports()) == {*names, "run"}
        assert_others_agree(path, monkeypatch)

    def test_to_linux_it_is_a_windows_binary_even_if_damaged(self, sample, tmp_path):
        (tmp_path / "cut.dll").write_bytes(sample.read_bytes()[:1500])
        for binary in scan(sample, tmp_path / "cut.dll").report["binaries"]:
            assert codes(binary) == ["wrong-platform/other-system"]

    def test_every_truncation_is_called_one(self, sample, tmp_path):
        data, path = sample.read_bytes(), tmp_path / "cut.dll"
        for size in range(4, len(data), 97):
            path.write_bytes(data[:size])
            with pytest.raises(BadBinary) as caught:
                read_binary(str(path))
            assert caught.value.defect == "truncated", size

    @pytest.mark.slow
    def test_mutations_end_in_a_verdict(self, sample, tmp_path):
        data, chance = sample.read_bytes(), random.Random(5)
        places = [at for at, byte in enumerate(data) if byte]
        seen = set()
        for number in range(300):
            damaged = bytearray(data)
            for at in chance.sample(places, chance.choice([1, 4, 30])):
                damaged[at : at + 2] = chance.choice([b"\xff\xff", b"\0\0", chance.randbytes(2)])
            path = tmp_path / str(number) / "sample.dll"
            path.parent.mkdir()
            path.write_bytes(damaged)
            (binary,) = pipeline.judge([str(path)], scene_with(mingw.from_tags())).binaries
            assert binary.findings or binary.loads
            seen.update(finding.code for finding in binary.findings)
            file_version(str(path))
        assert {"wrong-platform/corrupt", "wrong-platform/truncated"} <= seen


@mingw.needs_mingw
@pytest.mark.exhaustive
def test_torchs_largest_dll(monkeypatch):
    if not os.environ.get("ABICHECK_TEST_WINDOWS_TORCH"):
        pytest.skip("needs Windows torch: set ABICHECK_TEST_WINDOWS_TORCH")
    root = Path(os.environ["ABICHECK_TEST_WINDOWS_TORCH"])
    assert_others_agree(root / "torch/torch/lib/torch_cpu.dll", monkeypatch)


def test_msvc_names():
    pytest.importorskip("pycxxfilt", reason="only pycxxfilt reads MSVC's names")
    assert demangle("?f@c10@@YAXAEBVTensor@at@@@Z") == "void c10::f(at::Tensor const&)"
    assert demangle("?not a name") == "?not a name"
    nested = "?$a@H@"
    for _ in range(40):
        nested = f"?$a@V{nested}@V1@@"
    assert demangle(f"?f@@YAXV{nested}@@Z").startswith("?f@@")
