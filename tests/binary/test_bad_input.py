import array
import os
import struct

import pytest

from abicheck.binary import limits
from abicheck.binary.model import BadBinary
from abicheck.system.files import read_text
from binary import synthetic
from binary.specimens import everything, lacking

pytestmark = pytest.mark.slow


def defect(function, *arguments):
    with pytest.raises(BadBinary) as caught:
        function(*arguments)
    return caught.value.defect


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty"),
        (b"\x7fE", "truncated"),
        (b"\x7fELF\x02\x01\x01" + bytes(20), "truncated"),
        (b"\x7fELF" + b"\xff" * 100, "corrupt"),
        (bytes(8192), "corrupt"),
        (b"/* GNU ld script */\nGROUP ( libc.so.6 )\n", "linker-script"),
        (b"INPUT(libncurses.so.6 -ltinfo)", "linker-script"),
        (b"version https://git-lfs.github.com/spec/v1\n", "lfs-pointer"),
        ("libréal.so.1".encode(), "text"),
        (b"\xcf\xfa\xed\xfe" + bytes(60), "mach-o"),
        (b"MZ\x90" + bytes(60), "truncated"),
        (b"!<arch>\n", "not-a-binary"),
        (bytes(range(256)), "not-a-binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_content(read, tmp_path, content, expected):
    (tmp_path / "a.so").write_bytes(content)
    assert defect(read, tmp_path / "a.so") == expected


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        pytest.param(os.mkfifo, "special-file", id="fifo"),
        pytest.param(os.mkdir, "special-file", id="folder"),
        pytest.param(lambda path: path.symlink_to(path), "absent", id="loop"),
        pytest.param(lambda path: path.symlink_to("gone"), "absent", id="dangling"),
        pytest.param(lambda path: None, "absent", id="absent"),
    ],
)
def test_not_a_regular_file(read, tmp_path, make, expected):
    make(tmp_path / "a.so")
    assert defect(read, tmp_path / "a.so") == expected
    assert read_text(tmp_path / "a.so") is None


def test_no_permission(read, tmp_path, monkeypatch):
    read(synthetic.write(tmp_path / "sound.so"))  # Whatever it imports is imported now.
    synthetic.write(tmp_path / "a.so").chmod(0)
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    user = os.geteuid()
    os.seteuid(user or 65534)  # A mode of 000 does not stop root.
    try:
        assert defect(read, "a.so") == "unreadable"
    finally:
        os.seteuid(user)


def test_read_text_keeps_odd_bytes_and_its_limit(tmp_path):
    (tmp_path / "a").write_bytes(b"caf\xe9")
    assert read_text(tmp_path / "a", limit=4) == "caf\udce9"
    assert read_text(tmp_path / "a", limit=3) is None


def test_odd_names(read, tmp_path):
    names = synthetic.NAMES.replace(b"libdep", b"\xff \x1b[2J")
    binary = read(synthetic.write(tmp_path / "a b\udcff\x1b[0m.so", STRTAB=names))
    assert binary.needed == ("\udcff \x1b[2J.so",)
    assert defect(read, "a\0b") == "absent"


def test_every_truncation(read, tmp_path):
    path = synthetic.write(tmp_path / "a.so")
    for size in range(path.stat().st_size - 1, 0, -7):
        os.truncate(path, size)
        assert defect(read, path) == "truncated"


@pytest.mark.parametrize(
    ("offset", "patch", "expected"),
    [
        pytest.param(0x38, b"\xff\xff", "too-large", id="e_phnum"),
        pytest.param(0x38, b"\0\0", "corrupt", id="no-segments"),
        pytest.param(0x36, b"\x01", "corrupt", id="e_phentsize"),
        pytest.param(0x20, b"\xff" * 8, "truncated", id="e_phoff"),
        pytest.param(0x14, b"\x02", "corrupt", id="e_version"),
        pytest.param(64 + 56, b"\0", "corrupt", id="no-dynamic"),
    ],
)
def test_damaged_header(read, tmp_path, offset, patch, expected):
    path = synthetic.write(tmp_path / "a.so")
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(patch)
    assert defect(read, path) == expected


LONG_NAME = b"\0" + b"x" * limits.NAME_BYTES
ENDLESS_VERSIONS = struct.pack("<HHIII", 1, 1, 1, 0, 16) * limits.VERSION_RECORDS


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"tags": [("DEBUG", 0)] * limits.DYNAMIC_TAGS}, id="tags"),
        pytest.param({"STRTAB": LONG_NAME + b"x\0"}, id="name"),
        pytest.param({"STRTAB": LONG_NAME + b"\0", "tags": [("NEEDED", 1)] * 200}, id="names"),
        pytest.param({"VERNEED": ENDLESS_VERSIONS}, id="versions"),
    ],
)
def test_limits(read, tmp_path, options):
    assert defect(read, synthetic.write(tmp_path / "a.so", **options)) == "too-large"


def test_many_imports_that_share_one_huge_version(read, tmp_path):
    tables = {
        "STRTAB": LONG_NAME + b"\0",
        "SYMTAB": struct.pack("<IBBHQQ", 0, 0x12, 0, 0, 0, 0) * 200,
        "RELA": b"".join(struct.pack("<QIIQ", 0, 1, index, 0) for index in range(200)),
        "VERSYM": struct.pack("<H", 2) * 200,
        "VERNEED": struct.pack("<HHIII IHHII", 1, 1, 0, 16, 0, 0, 0, 2, 1, 0),
    }
    table = read(synthetic.write(tmp_path / "a.so", **tables)).symbols
    assert defect(table.imports) == "too-large"


def referring_to_each(path, count, section):
    """Write a library with a relocation for each of `count` symbols, all in that section."""
    relocations = array.array("Q", bytes(24 * count))
    relocations[1::3] = array.array("Q", range(1 << 32 | 1, count + 1 << 32, 1 << 32))
    symbols = struct.pack("<IBBHQQ", 0, 0x12, 0, section, 0, 0) * (count + 1)
    return synthetic.write(path, SYMTAB=symbols, RELA=relocations.tobytes())


def test_a_library_may_refer_to_more_symbols_than_tensorflow_does(read, tmp_path):
    table = read(referring_to_each(tmp_path / "a.so", 500_000, section=1)).symbols
    assert list(table.imports()) == []


@pytest.mark.parametrize(("limit", "section"), [(limits.REFERENCES, 1), (limits.IMPORTS, 0)])
def test_too_many_symbols(read, tmp_path, limit, section):
    table = read(referring_to_each(tmp_path / "a.so", limit + 1, section)).symbols
    assert defect(table.imports) == "too-large"


def test_tables_that_claim_billions_of_entries(read, tmp_path):
    tags = [("RELASZ", 24 << 32), ("STRSZ", 1 << 40)]
    hashes = struct.pack("<4I", 1, 1, 1 << 31, 6)
    table = read(synthetic.write(tmp_path / "a.so", tags=tags, GNU_HASH=hashes)).symbols
    assert defect(table.imports) == defect(table.names) == "too-large"
    assert defect(table.defines, "offered") == "too-large"


@pytest.mark.parametrize(
    "tables",
    [
        pytest.param({"HASH": struct.pack("<6I", 1, 3, 2, 0, 2, 1)}, id="loop"),
        pytest.param(
            {"GNU_HASH": struct.pack("<4IqI", 1, 1, 1, 6, -1, 1) + bytes(1 << 16)}, id="endless"
        ),
    ],
)
def test_hash_chains_end(read, tmp_path, tables):
    table = read(synthetic.write(tmp_path / "a.so", **tables)).symbols
    assert defect(table.defines, "absent") == "corrupt"


@pytest.mark.parametrize("size", [0, 100, 1 << 16])
def test_a_file_that_shrinks_after_its_headers_were_read(read, tmp_path, size):
    # The buckets lie far behind a filter that lets every name pass, so they have not been read yet.
    hashes = struct.pack("<4I", 1, 3, 1 << 14, 0) + b"\xff" * (1 << 17) + bytes(1 << 18)
    path = synthetic.write(tmp_path / "a.so", DEBUG=bytes(1 << 18), GNU_HASH=hashes)
    binary, user = read(path), read(synthetic.write(tmp_path / "user.so"))
    os.truncate(path, size)
    assert defect(binary.symbols.defines, "offered") == "truncated"
    assert [symbol.name for symbol in lacking(user, [binary])] == ["wanted"]


def test_reading_changes_nothing(read, pair):
    before = pair[1].read_bytes(), pair[1].stat().st_mtime_ns
    everything(read, pair[1])
    assert (pair[1].read_bytes(), pair[1].stat().st_mtime_ns) == before
