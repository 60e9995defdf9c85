import random
import zipfile

import pytest

from abicheck import AbicheckError
from abicheck.packages.wheel import unpack
from abicheck.qa.command import check_wheels
from abicheck.scanning.config import Config

NAME = "pkg-1.0-py3-none-any.whl"
METADATA, WHEEL = "pkg-1.0.dist-info/METADATA", "pkg-1.0.dist-info/WHEEL"
SOUND = {METADATA: "Name: pkg\nVersion: 1.0\n", WHEEL: "Wheel-Version: 1.0\n"}


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in members.items():
            wheel.writestr(name, data)
    return path


def refusal(path):
    with pytest.raises(AbicheckError) as raised:
        check_wheels([str(path)], Config())
    return str(raised.value)


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"pkg/a.py": ""}, "no .dist-info"),
        ({WHEEL: ""}, "no pkg-1.0.dist-info/METADATA"),
        ({METADATA: SOUND[METADATA]}, "no pkg-1.0.dist-info/WHEEL"),
        ({**SOUND, "other-1.dist-info/METADATA": ""}, "2 .dist-info"),
        ({**SOUND, METADATA: b"\xff\0\xfe"}, "has no Name"),
        ({**SOUND, METADATA: "Name: other\nVersion: 1.0\n"}, "the Name other"),
        ({**SOUND, METADATA: "Name: pkg\nVersion: 2.0\n"}, "the Version 2.0"),
        ({**SOUND, METADATA: SOUND[METADATA] + "Requires-Dist: torch>>2\n"}, "not a requirement"),
        ({**SOUND, "../escaped.so": ""}, "outside the archive"),
        ({**SOUND, "d/" * 1500 + "a.so": ""}, "more than 100 folders deep"),
        ({**SOUND, METADATA: f"Name: pkg\nVersion: {'9' * 5000}\n"}, "the Version 999"),
    ],
)
def test_odd_contents(tmp_path, members, said):
    assert said in refusal(zipped(tmp_path / NAME, members))
    assert [path.name for path in tmp_path.iterdir()] == [NAME]


def test_the_deepest_member_that_is_allowed_is_unpacked(tmp_path):
    name = "d/" * 100 + "a.so"
    unpack(str(zipped(tmp_path / NAME, {name: "x"})), str(tmp_path / "out"))
    assert (tmp_path / "out" / name).read_text() == "x"


def test_files_that_are_not_wheels(tmp_path):
    assert "holds no wheel" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / NAME)
    assert "not named like a wheel" in refusal(zipped(tmp_path / "pkg.whl", SOUND))
    path = zipped(tmp_path / NAME, SOUND)
    path.write_bytes(path.read_bytes()[:100])
    assert "cut off" in refusal(path)
    path.write_text("<html>")
    assert "not a zip" in refusal(path)


@pytest.mark.parametrize("with_isal", [True, False])
def test_a_large_member_is_unpacked_whole_and_its_damage_is_seen(tmp_path, monkeypatch, with_isal):
    if not with_isal:
        monkeypatch.setattr("abicheck.system.archive._HAS_ISAL", False)
    data = random.Random(0).randbytes(1 << 20) + bytes(3 << 20)
    path = zipped(tmp_path / NAME, {"pkg/k.so": data, **SOUND})
    unpack(str(path), str(tmp_path / "out"))
    assert (tmp_path / "out/pkg/k.so").read_bytes() == data
    packed = path.read_bytes()
    for at in (38, 5000):
        path.write_bytes(packed[:at] + b"\xff" * 8 + packed[at + 8 :])
        assert "is damaged" in refusal(path)


def test_a_pure_wheel_says_that_there_was_nothing_to_check(tmp_path):
    zipped(tmp_path / NAME, SOUND)
    report = check_wheels([str(tmp_path)], Config())
    assert report.exit_status() == 0
    assert "holds no binaries" in report.not_checked[0]
