import ctypes
import struct

import pytest

from abicheck.binary.model import Import
from binary import synthetic
from binary.specimens import build, lacking, read_in_python


@pytest.mark.parametrize(
    ("name", "version", "expected"),
    [
        ("oldest", None, True),
        ("oldest", "V1", True),
        ("oldest", "V2", False),
        ("later", None, True),
        ("plain", None, True),
        ("plain", "ANY", True),
        ("weak", None, True),
        ("hidden", None, False),
        ("first_in_tls", None, True),
        ("twice", None, True),
        ("twice", "V1", False),
        ("twice", "V2", True),
        ("twice", "V3", True),
        ("retired", None, False),
        ("retired", "V2", True),
        ("__cxa_finalize", None, False),
        ("absent\udcff", None, False),
    ],
)
def test_defines(read, pair, name, version, expected):
    assert read(pair[0]).symbols.defines(name, version) is expected


@pytest.mark.parametrize("name", ["oldest", "later", "twice", "retired", "hidden"])
def test_unversioned_references_bind_as_in_the_real_loader(pair, tmp_path, name):
    # Linked against an empty stand-in, so that the reference gets no version.
    stand_in = build(tmp_path / "stand-in.so", "", f"-Wl,-soname,{pair[0]}")
    source = f"int {name}(void); int use(void) {{ return {name}(); }}"
    user = build(tmp_path / "a.so", source, "-Wl,--no-as-needed", stand_in)
    try:
        loads = bool(ctypes.CDLL(str(user)))
    except OSError:
        loads = False
    assert read_in_python(pair[0]).symbols.defines(name) is loads


@pytest.mark.parametrize(
    ("info", "other", "section", "value", "expected"),
    [
        pytest.param(0xA1, 0, 1, 8, True, id="unique"),
        pytest.param(0x1A, 0, 1, 8, True, id="ifunc"),
        pytest.param(0x12, 3, 1, 8, True, id="protected"),
        pytest.param(0x11, 0, 0xFFF1, 0, True, id="absolute-zero"),
        pytest.param(0x12, 0, 1, 0, False, id="no-value"),
        pytest.param(0x02, 0, 1, 8, False, id="local"),
        pytest.param(0x13, 0, 1, 8, False, id="section"),
        pytest.param(0x12, 2, 1, 8, False, id="hidden"),
    ],
)
def test_symbol_attributes(read, tmp_path, info, other, section, value, expected):
    table = bytes(48) + struct.pack("<IBBHQQ", 18, info, other, section, value, 0)
    binary = read(synthetic.write(tmp_path / "a.so", SYMTAB=table))
    assert binary.symbols.defines("offered") is expected


def test_imports_leave_out_weak_and_unused_symbols(read, pair):
    imports = read(pair[1]).symbols.imports()
    assert sorted(symbol.name for symbol in imports) == ["later", "nowhere", "plain", "puts"]
    assert {Import("later", "V2", "libprovider.so"), Import("plain")} < set(imports)


def test_unresolved_over_either_kind_of_table(read, pair):
    provider, user = pair
    for read_user, read_provider in [(read, read), (read, read_in_python), (read_in_python, read)]:
        left = lacking(read_user(user), [read_provider(provider)])
        assert sorted(symbol.name for symbol in left) == ["nowhere", "puts"]


def test_a_damaged_provider_defines_nothing(read, tmp_path):
    looping = synthetic.write(tmp_path / "loop.so", HASH=struct.pack("<6I", 1, 3, 2, 0, 2, 1))
    user = read(synthetic.write(tmp_path / "user.so"))
    assert lacking(user, [read(looping)]) == [Import("wanted")]


def test_a_released_table_stays_usable(read, pair):
    provider = read(pair[0])
    assert provider.symbols.defines("plain")
    provider.symbols.release()
    assert list(provider.exports_containing("ldes")) == ["oldest"]


@pytest.mark.parametrize(
    ("storage", "model", "expected"),
    [
        ("", "initial-exec", True),
        ("static", "initial-exec", True),
        ("extern", "initial-exec", False),
        ("", "global-dynamic", False),
    ],
)
def test_static_tls(read, tmp_path, storage, model, expected):
    source = f"{storage} __thread int x; int next(void) {{ return ++x; }}"
    binary = read(build(tmp_path / "a.so", source, f"-ftls-model={model}"))
    assert binary.symbols.uses_static_tls() is expected
