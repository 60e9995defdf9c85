"""The fat binary reader agrees with cuobjdump, and survives any bytes."""

import random
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from abicheck.binary import fatbin, limits
from support.gpu_code import compile_kernel, container

SOUND = container("sm_80 sm_90a compute_90") + bytes(24) + container("sm_100f")


@pytest.fixture(scope="module")
def cuobjdump():
    installed = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/cuobjdump")
    return next(installed, shutil.which("cuobjdump")) or pytest.skip("needs nvidia-cuda-cuobjdump")


@pytest.fixture
def read(tmp_path):
    def read(data, size=None):
        (tmp_path / "file").write_bytes(b"head" + data)
        return fatbin.read_ranges(str(tmp_path / "file"), [(4, size or len(data))])

    return read


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("-gencode=arch=compute_80,code=sm_80", ("sm_80",)),
        ("-gencode=arch=compute_80,code=compute_80", ("compute_80",)),
        ("-gencode=arch=compute_90a,code=[sm_90a,compute_90a]", ("sm_90a", "compute_90a")),
        ("-gencode=arch=compute_100f,code=[sm_100f,compute_100f]", ("sm_100f", "compute_100f")),
        ("-arch=sm_86 -Xfatbin=-compress-all --compress-mode=size", ("sm_86", "compute_86")),
        ("-arch=sm_86 -Xfatbin=-compress-all --compress-mode=speed", ("sm_86", "compute_86")),
    ],
)
def test_what_nvcc_compiles(tmp_path, cuobjdump, flags, names):
    path = compile_kernel(tmp_path / "kernel.so", *flags.split())
    code = fatbin.read_gpu_code(str(path))
    dump = subprocess.check_output([cuobjdump, "--dump-elf", "--dump-ptx", path], text=True)
    listed = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", dump)
    theirs = {f"{'sm' if kind == 'elf' else 'compute'}_{number}" for kind, number in listed}
    assert (code.names, code.damage) == (names, None)
    assert set(names) == theirs
    isas = {form.isa for forms in code.containers for form in forms if form.kind == "compute"}
    assert {"{}.{}".format(*isa) for isa in isas} == set(re.findall(r"\.version (\S+)", dump))


def test_containers_stay_apart_across_padding(read):
    found = [fatbin.names_of(forms) for forms in read(SOUND).containers]
    assert found == [("sm_80", "sm_90a", "compute_90"), ("sm_100f",)]


@pytest.mark.parametrize(
    ("data", "size", "said"),
    [
        (b"junk" + SOUND, None, "no container header at offset 0x4"),
        (SOUND[:-9], None, "reaches past its section"),
        (SOUND[:30], len(SOUND), "the file ends inside it"),
        (SOUND[:20] + bytes(12) + SOUND[32:], None, "does not fit its container"),
        (container("sm_0"), None, "names no architecture"),
    ],
    ids=["magic", "long container", "short file", "empty entry", "architecture"],
)
def test_damage_is_named(read, data, size, said):
    assert said in read(data, size).damage


def test_the_work_is_bounded(read, monkeypatch):
    monkeypatch.setattr(limits, "FATBIN_HEADERS", 100)
    assert "more than 100 headers" in read(container("") * 101).damage


def test_seeded_corruption_gives_an_answer(read):
    chance, damaged = random.Random(1), 0
    for _ in range(500):
        data = bytearray(SOUND)
        for _ in range(4):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        code = read(bytes(data))
        assert all(re.fullmatch(r"(sm|compute)_\d{2,3}[af]?", name) for name in code.names)
        damaged += code.damage is not None
    assert 100 < damaged < 500
