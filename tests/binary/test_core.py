"""`_core` must be invisible: the same answers as the Python reader, and no trace in the process."""

import random
import struct
import subprocess
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from abicheck.binary import native
from abicheck.binary.fatbin import read_gpu_code
from abicheck.binary.sections import find_strings, section_ranges
from binary.specimens import build, everything, read_in_python
from support.gpu_code import container

pytestmark = pytest.mark.slow

TABLES = (".dyn", ".rela", ".hash", ".gnu.hash", ".gnu.version")
PATCHES = st.binary(min_size=1, max_size=2) | st.sampled_from([bytes(4), b"\xff" * 4, b"\xff" * 8])


def test_sound_files_take_the_fast_path(read_in_core, pair):
    for path in pair:
        assert isinstance(read_in_core(path).symbols, native.NativeSymbols)
        assert everything(read_in_core, path) == everything(read_in_python, path)


@settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_readers_agree_on_damaged_files(read_in_core, pair, tmp_path, data):
    original = data.draw(st.sampled_from(pair))
    ranges = [r for name, r in section_ranges(str(original)).items() if name.startswith(TABLES)]
    content = bytearray(original.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        start, size = data.draw(st.sampled_from([*ranges, (64, 400), (0, 64)]))
        at, patch = start + data.draw(st.integers(0, size)), data.draw(PATCHES)
        content[at : at + len(patch)] = patch
    path = tmp_path / "damaged.so"
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    assert everything(read_in_core, path) == everything(read_in_python, path)


def test_it_brings_in_no_cxx_runtime_and_exports_only_its_entry_point(read_in_core):
    path = native.core.__file__
    assert not [name for name in read_in_core(path).needed if "stdc++" in name or "gcc" in name]
    exports = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    assert exports.split()[2::3] == ["PyInit__core"]


def test_readers_agree_on_gpu_code_and_data(read_in_core, tmp_path):
    kernels = container("sm_80 sm_90a compute_90") * 2 + bytes(24) + container("sm_100f")
    source = f"""
        const char text[] = "a needle";
        const char code[] __attribute__((section(".nv_fatbin"))) = {{{str(list(kernels))[1:-1]}}};
    """
    sound = build(tmp_path / "sound.so", source).read_bytes()
    places = [section_ranges(str(tmp_path / "sound.so"))[n] for n in (".nv_fatbin", ".shstrtab")]
    (sections_at,) = struct.unpack_from("<Q", sound, 0x28)
    places += [(0x28, 0x18), (sections_at, len(sound) - sections_at)]

    def answers(path):
        code = read_gpu_code(path)
        return list(code.containers.items()), code.damage, find_strings(path, [b"needle", b"nail"])

    chance, answered = random.Random(1), 0
    for number in range(600):
        content, path = bytearray(sound), tmp_path / f"{number}.so"
        for start, size in chance.choices(places, k=number % 4):
            content[start + chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
        path.write_bytes(content)
        with mock.patch.object(native, "core", None):
            in_python = answers(str(path))
        assert answers(str(path)) == in_python
        answered += bool(native.Inspector().containers(str(path)))
    assert 300 < answered < 600


@pytest.mark.parametrize("at", [0, 63, (1 << 18) - 3, (1 << 19) - 6])
def test_a_string_is_found_wherever_it_lies(read_in_core, tmp_path, at):
    rest = (1 << 19) - 6 - at
    data = f'.section .rodata; .fill {at}, 1, 110; .ascii \\"needle\\"; .fill {rest}, 1, 101'
    path = str(build(tmp_path / "a.so", f'__asm__("{data}");'))
    assert native.Inspector().find_strings(path, [b"needle", b"neddle", b"d"]) == {b"needle", b"d"}
