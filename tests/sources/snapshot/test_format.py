"""Format 1, which every later release must open, and files that are no good snapshot."""

import os
import platform
import zipfile

import pytest

import abicheck as api
from abicheck.cli import main
from abicheck.system.errors import AbicheckError
from support.compiler import library

# Never edit these to suit the code: users have such files.
FORMAT_1 = {
    "manifest.json": """{
  "format": "abicheck-snapshot", "version": 1, "created": "2026-01-02T03:04:05Z",
  "runtime": {
    "python": {
      "executable": "/node/python", "image": "/node/python", "version": "3.11.7",
      "prefix": "/node", "base_prefix": "/node", "extension_suffixes": [".so"],
      "path": [], "site_folders": [], "user_site": null
    },
    "platform": {"system": "linux", "machine": "MACHINE", "glibc": "2.28"},
    "search": {"default_folders": ["/node"]},
    "torch": null, "numpy": null, "environment": {},
    "gpus": [{"architecture": "sm_90", "name": "H100"}], "driver": "580.65.06"
  },
  "paths": {
    "/node": {"kind": "listed"},
    "/node/python": {"kind": "file", "library": "libraries/0.json"},
    "/node/libsite.so": {"kind": "link", "target": "libsite.so.1"},
    "/node/libsite.so.1": {"kind": "file", "library": "libraries/1.json"}
  }
}""",
    "libraries/0.json": '{"facts": {"machine": "MACHINE", "kind": "program"}}',
    "libraries/1.json": """{
  "facts": {"machine": "MACHINE", "soname": "libsite.so", "versions": ["V1"]},
  "strings": ["", "present"],
  "exports": [{"names": [1, "sent"], "versions": {"V1": true}}],
  "gpu_code": [{"forms": [{"kind": "sm", "number": 90}], "sources": 1}]
}""",
}


def write(path, member=None, old="", new=""):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in FORMAT_1.items():
            assert name != member or old in text
            edited = text.replace(old, new) if name == member else text
            archive.writestr(name, edited.replace("MACHINE", platform.machine()))
    return path


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder, bare = tmp_path_factory.mktemp("user"), ["-nostdlib"]
    site = library(folder / "libsite.so", "int present, sent, later;", versions="V1 { *; };")
    source = "extern int present, sent, later; int f(void) { return present + sent + later; }"
    return library(folder / "scanned" / "user.so", source, needs=[site], flags=bare)


def refusal(capsys, *arguments):
    assert main(["scan", *map(str, arguments)]) == 2
    return capsys.readouterr().err


def test_format_1_opens(user, tmp_path):
    path = write(tmp_path / "node.zip", "manifest.json", '"torch"', '"from_later": 1, "torch"')
    report = api.scan(user, runtime=path)
    assert report.runtime == ("/node/python", "3.11.7", None)
    assert [finding.symbols for finding in report.binaries[0].findings] == [("later",)]


def test_a_library_read_from_this_machine_is_owned_up_to(tmp_path):
    local = library(tmp_path / "lib" / "liblocal.so", flags=["-nostdlib"])
    user = library(tmp_path / "user.so", needs=[local], rpath=local.parent, flags=["-nostdlib"])
    report = api.scan(user, runtime=write(tmp_path / "node.zip"))
    assert report.binaries[0].loads
    assert str(local) in report.not_checked[-1]


@pytest.mark.parametrize(
    ("member", "old", "new", "words"),
    [
        ("manifest.json", '"version": 1', '"version": 2', "format 2"),
        ("manifest.json", '"version": 1', '"version": "1"', "version cannot be '1'"),
        ("manifest.json", "abicheck-snapshot", "other", "is not a snapshot"),
        ("manifest.json", '"paths": {', '"paths": ', "damaged snapshot: manifest.json"),
        ("manifest.json", '"3.11.7"', "3.11", "runtime.python.version cannot be 3.11"),
        ("manifest.json", '["/node"]', '"/node"', "default_folders cannot be"),
        ("manifest.json", '"numpy": null,', "", "runtime has no numpy"),
        ("manifest.json", '"listed"', '"fifo"', "kind cannot be 'fifo'"),
        ("manifest.json", "sm_90", "hopper", "not a GPU architecture"),
        ("manifest.json", "1.json", "9.json", "9.json: it is missing"),
        ("manifest.json", '["/node"]', r'["/no\u0000de"]', r"cannot hold the character '\x00'"),
        ("manifest.json", '"/node": {', r'"/no\u0000de": {', "a key of manifest.paths cannot hold"),
        ("manifest.json", '"libsite.so.1"', r'"/\ud800"', "target cannot hold the character"),
        ("libraries/1.json", '"libsite.so"', r'"a\u0000"', "[soname] cannot hold"),
        ("manifest.json", '"listed"', '"listed", "modified": NaN', "modified is out of range"),
        pytest.param("manifest.json", ": 1,", f": {'9' * 5000},", "damaged", id="long number"),
        pytest.param("manifest.json", "580.65", "9" * 5000, "driver cannot be", id="long driver"),
        ("libraries/1.json", "[1, ", "[7, ", "damaged snapshot: libraries/1.json"),
        ("libraries/1.json", '["V1"]', "[[]]", "versions[] cannot be []"),
        pytest.param("libraries/1.json", '["V1"]', "[" * 100_000, "damaged", id="deep"),
    ],
)
def test_a_bad_field_is_named(user, tmp_path, capsys, member, old, new, words):
    path = write(tmp_path / "node.zip", member, old, new)
    message = refusal(capsys, user, "--runtime", path)
    assert str(path) in message
    assert words in message


def test_files_that_are_no_snapshot(user, tmp_path, capsys):
    whole = write(tmp_path / "whole").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:300])
    (tmp_path / "flipped").write_bytes(whole.replace(b"present", b"presenT"))
    (tmp_path / "text").write_text("{}")
    zipfile.ZipFile(tmp_path / "other", "w").close()
    os.mkfifo(tmp_path / "fifo")
    for name, words in {
        "cut": "cut off",
        "flipped": "damaged",
        "text": "not a zip",
        "other": "not a snapshot",
        "fifo": "Not a regular file",
        "absent": "No such file",
    }.items():
        message = refusal(capsys, user, "--runtime", tmp_path / name)
        assert str(tmp_path / name) in message
        assert words in message


def test_a_snapshot_has_its_own_interpreter(user, tmp_path):
    with pytest.raises(AbicheckError, match="not both"):
        api.scan(user, runtime=write(tmp_path / "node.zip"), python="python3")


@pytest.mark.parametrize("output", [".", "absent/node.zip"])
def test_an_output_that_cannot_be_written(tmp_path, capsys, output):
    assert main(["snapshot", "-o", str(tmp_path / output)]) == 2
    assert str(tmp_path) in capsys.readouterr().err
    assert os.listdir(tmp_path) == []
