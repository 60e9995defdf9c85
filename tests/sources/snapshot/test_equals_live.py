"""A scan against a snapshot says what the live scan says, with the runtime gone."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import abicheck as api
from abicheck.binary.read import read_binary
from abicheck.sources.snapshot.read import opened
from support import caches, gpu_code, wheels
from support.cli import abicheck, codes, scan
from support.compiler import EXT_SUFFIX, extension, library

pytestmark = pytest.mark.slow  # each snapshot reads all of the system's libraries

TOKEN = "hf_plantedtoken"
C10 = "namespace c10 { int here() { return 1; } }"
VERSIONED = """
int old(void) { return 1; } int new(void) { return 2; } int gone(void) { return 3; }
int plain(void) { return 4; }
__asm__(".symver old,f@V1"); __asm__(".symver new,f@@V2"); __asm__(".symver gone,g@V2");
"""


def take(python, path, env=None):
    done = abicheck("snapshot", "--python", python, "-o", path, env=env)
    assert done.status == 0, done.stderr
    return path


def verdicts(result):
    """All but the toolchain, which a snapshot leaves unchecked, and says so."""
    report = result.report
    general = [finding for finding in report["findings"] if finding["family"] != "toolchain"]
    return report["runtime"], report["binaries"], general


def uses_c10(path, venv, function, **options):
    source = f"namespace c10 {{ int {function}(); }} int f() {{ return c10::{function}(); }}"
    return extension(path, source, cxx=True, needs=[venv.torch_lib / "libc10.so"], **options)


def test_compiled_cases_after_the_runtime_is_gone(venv, tmp_path):
    node, work = tmp_path / "node", tmp_path / "work"
    lib = venv.install_torch("2.13.0+cu130", cuda="13.0", c10=C10)
    library(lib / "libtorch_cuda.so", gpu_code.holding("sm_80"))
    library(venv.site / "extra" / "libextra.so", "int extra;")
    venv.install("extra", files={"extra/__init__.py": ""})
    library(node / "libv.so.1.0", "int f(void) { return 1; }", versions="V1 { f; };")
    (node / "libv.so.1").symlink_to("libv.so.1.0")
    (node / "libloop.so").symlink_to("libloop.so")
    (node / "libcut.so").write_bytes((node / "libv.so.1").read_bytes()[:200])
    env = gpu_code.machine(node, (90, "H100"))

    uses_c10(work / "good.so", venv, "here")
    uses_c10(work / "other_torch.so", venv, "elsewhere")
    library(work / "old_gpu.so", gpu_code.holding("sm_70"))
    for name in ("libv.so.1", "libloop.so", "libcut.so", "libextra.so", "liblate.so"):
        stub = library(tmp_path / "link" / name, "int f(void) { return 2; }", versions="V2 { f; };")
        library(work / f"needs_{name}", "int f(void); int g(void) { return f(); }", needs=[stub])
    caches.entry(work / "torch_extensions", venv, tag=caches.TAG.replace("cpu", "cu130"))
    package = tmp_path / "tree" / "pkg"
    uses_c10(package / f"_C{EXT_SUFFIX}", venv, "here", runpath="$ORIGIN/../torch/lib")
    wheel = wheels.pack(package.parent)
    extension(tmp_path / "site" / "more" / "libmore.so")
    venv.install("more", site=tmp_path / "site")

    scans = [
        (work,),
        (work, "--gpu", "sm_80", "--driver", "470.57"),
        (work / "good.so", "--torch", "2.5"),
        (wheel, work / "other_torch.so", "--with", tmp_path / "site"),
    ]
    live = [scan(*arguments, python=venv.python, env=env) for arguments in scans]
    installed = scan(python=venv.python, env=env)
    snapshot = take(venv.python, tmp_path / "node.zip", env)
    assert verdicts(scan("--runtime", snapshot, python=None)) == verdicts(installed)

    shutil.rmtree(venv.root)
    shutil.rmtree(node)
    node.mkdir()
    shutil.copy(tmp_path / "link" / "liblate.so", node)  # here, but not there
    for arguments, expected in zip(scans, live, strict=True):
        recorded = scan(*arguments, "--runtime", snapshot, python=None)
        assert verdicts(recorded) == verdicts(expected)
        assert recorded.status == expected.status
        assert any("compilers" in what for what in recorded.report["not_checked"])
    statuses = [live[0].binary(name)["status"] for name in ("good.so", "/op.so", "liblate.so")]
    assert statuses == ["ok", "ok", "broken"]
    assert "gpu-arch/no-kernel-image" in codes(live[0].report)  # torch's own
    assert api.scan(work / "good.so", runtime=snapshot).binaries[0].loads
    gone = abicheck("scan", "--runtime", snapshot)
    assert (gone.status, "name a PATH" in gone.stderr) == (2, True)


def test_it_answers_as_the_live_tables_do_and_holds_no_secret(venv, tmp_path):
    versioned = library(tmp_path / "lib" / "libv.so", VERSIONED, versions="V1 {}; V2 {} V1;")
    url = f"https://user:{TOKEN}@example.invalid/x"
    info = venv.install("private", requires=[f"other @ {url}"])
    (info / "direct_url.json").write_text(f'{{"url": "{url}"}}')
    (versioned.parent / "notes.txt").write_text(TOKEN)
    env = {"HF_TOKEN": TOKEN, "CUDA_TOKEN": TOKEN, "LD_LIBRARY_PATH": str(versioned.parent)}
    path = take(venv.python, tmp_path / "node.zip", env)

    with zipfile.ZipFile(path) as archive:
        assert not [name for name in archive.namelist() if TOKEN.encode() in archive.read(name)]
    with opened(str(path)) as snapshot:
        paths = snapshot.manifest.paths
        system = [p for p in paths if os.path.basename(p).startswith(("libc.so.6", "libstdc++.so"))]
        compared = [p for p in (str(versioned), *system) if paths[p].library]
        assert len(compared) > 1
        for file in compared:
            live, recorded = read_binary(file), snapshot.library(paths[file].library, file).binary
            assert {**vars(recorded), "symbols": None} == {**vars(live), "symbols": None}
            assert list(recorded.symbols.imports()) == list(live.symbols.imports())
            assert recorded.symbols.names() == live.symbols.names()
            questions = [
                (name, version)
                for name in (*live.symbols.exports(), "absent")
                for version in (None, "OTHER", *live.versions)
            ]
            assert [
                q for q in questions if recorded.symbols.defines(*q) != live.symbols.defines(*q)
            ] == []


def test_a_full_disk_leaves_the_old_snapshot(tmp_path):
    path = tmp_path / "node.zip"
    path.write_text("old")
    limited = 'ulimit -f 20; exec "$0" -m abicheck snapshot --python "$0" -o "$1"'
    done = subprocess.run(
        ["sh", "-c", limited, sys.executable, path], capture_output=True, text=True
    )
    assert (done.returncode, f"cannot write {path}" in done.stderr) == (2, True)
    assert (os.listdir(tmp_path), path.read_text()) == (["node.zip"], "old")


def test_real_torch(cpu_python, tmp_path):
    snapshot = take(cpu_python, tmp_path / "node.zip")
    live = scan(python=cpu_python)
    assert live.report["binaries"]
    assert verdicts(scan("--runtime", snapshot, python=None)) == verdicts(live)
