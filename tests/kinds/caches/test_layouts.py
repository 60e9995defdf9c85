"""Where each cache is found, and whose its entries are. The real owners are in the other files."""

import base64
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from support import EXT_SUFFIX, Venv, abicheck, codes, extension, library, scan
from support.jit import cut, errors
from support.jobs import repairs

FLASHINFER = "0.7.6"


@pytest.fixture(scope="module")
def owners(tmp_path_factory):
    """An environment in which each owner is a folder with its version."""
    made = Venv(tmp_path_factory.mktemp("owners"))
    made.install_torch()
    made.install("triton", "3.8.0", {"triton/__init__.py": "__version__ = '3.8.0'\n"})
    made.install("vllm", files={"vllm/__init__.py": ""})
    made.install("flashinfer-python", FLASHINFER, {"flashinfer/__init__.py": ""})
    library(made.site / "tvm_ffi/lib/libtvm_ffi.so", "void TVMFFIErrorSetRaised(void) {}")
    made.install("apache-tvm-ffi", files={"tvm_ffi/__init__.py": ""})
    return made


def key(seed):
    return base64.b32encode(hashlib.sha256(str(seed).encode()).digest()).decode().rstrip("=")


def triton_kernel(cache, seed=0, *, version="3.8.0", arch=90, metadata=None, binary=b"\1" * 64):
    folder = cache / key(seed)
    folder.mkdir(parents=True)
    facts = json.dumps({"triton_version": version, "target": {"backend": "cuda", "arch": arch}})
    (folder / "k.json").write_text(facts if metadata is None else metadata)
    (folder / "k.cubin").write_bytes(binary)
    members = {name: str(folder / name) for name in ("k.cubin", "k.json")}
    (folder / "__grp__k.json").write_text(json.dumps({"child_paths": members}))
    return folder


def inductor_kernel(cache, name="c" + "a" * 51):
    return library(cache / name[1:3] / f"{name}.main.so", "int kernel;")


def flashinfer_module(base, release=FLASHINFER, source="", **options):
    folder = base / ".cache/flashinfer" / release / "90a/cached_ops/op"
    folder.mkdir(parents=True)
    (base / "op.cu").touch()
    (folder / "op.o").write_bytes(b"\1" * 64)
    (folder / ".ninja_log").touch()
    (folder / "build.ninja").write_text(
        f"build {folder}/op.o: cuda_compile {base}/op.cu\n"
        f"build {folder}/op.so: link {folder}/op.o\n"
    )
    call = "void TVMFFIErrorSetRaised(void); void op(void) { TVMFFIErrorSetRaised(); }"
    return library(folder / "op.so", call + source, **options)


def test_every_cache_is_found_by_default_and_named(owners, home, tmp_path, monkeypatch):
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR")
    compiled = home / ".cache/vllm/torch_compile_cache/0123456789/rank_0_0"
    triton_kernel(home / ".triton/cache", metadata="")
    triton_kernel(tmp_path / "torchinductor_a_b/triton/0", metadata="{")
    triton_kernel(compiled / "triton_cache", binary=b"")
    cut(inductor_kernel(compiled / "inductor_cache"), 5000)
    (compiled / "backbone").mkdir()
    (compiled / "backbone/vllm_compile_cache.py").write_text("{((1, 8), 0, 'inductor'): {")
    flashinfer_module(home)
    variables = {"TMPDIR": str(tmp_path), "LOGNAME": "a\\b"}

    result = scan(python=owners.python, env=variables)
    assert errors(result) == ["jit-cache/damaged"] * 4 + ["wrong-platform/truncated"]
    assert {c["kind"]: c["entries"] for c in result.report["caches"] if c["exists"]} == {
        "Inductor": 1,
        "Triton": 1,
        "FlashInfer": 1,
        "vLLM": 3,
    }
    text = abicheck("repair", "-v", "--python", owners.python, env=variables)
    assert text.status == 0
    assert "Triton in ~/.triton/cache" in text.stdout
    assert "none yet for torch extensions, tvm-ffi" in text.stdout


@pytest.mark.parametrize(
    ("variable", "inside"),
    [
        ("TRITON_CACHE_DIR", ""),
        ("TRITON_HOME", ".triton/cache"),
        ("TORCHINDUCTOR_CACHE_DIR", "triton/1"),
        ("VLLM_CACHE_ROOT", "torch_compile_cache/x/triton_cache"),
    ],
)
def test_a_variable_moves_a_cache(owners, tmp_path, variable, inside):
    triton_kernel(tmp_path / inside, metadata="")
    result = scan(python=owners.python, env={variable: str(tmp_path)})
    assert errors(result) == ["jit-cache/damaged"]


def test_entries_that_this_runtime_would_never_pick_are_quiet(owners, home):
    cache = home / ".triton/cache"
    triton_kernel(cache, 1)
    triton_kernel(cache, 2, version="3.5.0", binary=b"")
    triton_kernel(cache, 3, arch=80, binary=b"")
    triton_kernel(cache, 4, metadata="").rename(cache / ("0" * 64))
    cut(extension(cache / key(5) / "cuda_utils.cpython-39-x86_64-linux-gnu.so"), 5000)
    cut(flashinfer_module(home, "0.6.1"), 5000)
    cut(library(home / ".cache/tvm-ffi/libtorch_c_dlpack_addon_torch28-cpu.so"), 5000)
    cut(library(home / "torchinductor/exported/model.so"), 5000)
    result = scan("--gpu", "sm_90", python=owners.python)
    assert errors(result) == []
    assert [b["status"] for b in result.report["binaries"] if str(home) in b["path"]] == [
        "foreign"
    ] * 3
    (triton,) = (c for c in result.report["caches"] if c["kind"] == "Triton")
    assert (triton["unlisted_ok"], triton["unlisted_foreign"]) == (1, 3)


def test_a_copied_cache_is_judged_by_the_files_that_it_points_to(owners, tmp_path):
    original = triton_kernel(tmp_path / "original")
    copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    (original / "k.json").write_text("")
    assert errors(scan(copy, python=owners.python)) == ["jit-cache/damaged"]
    shutil.move(original, tmp_path / "away")
    moved = scan(copy, python=owners.python)
    assert (moved.status, codes(moved.report)) == (0, ["jit-cache/compiled-again"])


def test_many_damaged_entries_are_one_section_and_one_command(owners, tmp_path):
    for seed in range(40):
        triton_kernel(tmp_path, seed, metadata="" if seed else None)
    text = abicheck("scan", tmp_path, "--python", owners.python).stdout
    assert text.count("abicheck repair") == 1
    assert "39 of 40 cache entries broken" in text
    assert "40 cache entries" not in abicheck("repair", tmp_path, "--python", owners.python).stdout
    assert scan(tmp_path, python=owners.python).status == 0


def test_one_undo_brings_back_all_the_entries_of_a_folder(owners, home):
    libraries = [inductor_kernel(home / "torchinductor", f"cab{n}{'a' * 48}") for n in "23456"]
    for path in libraries[1:]:
        cut(path, 5000)
    options = ["--python", owners.python, "--format", "json"]
    assert repairs(abicheck("repair", "--dry-run", *options)) == [("clear", "planned")] * 4
    assert repairs(abicheck("repair", *options)) == [("clear", "done")] * 4
    assert [path.exists() for path in libraries] == [True] + [False] * 4
    assert abicheck("repair", "--undo", *options).status == 0
    assert all(path.exists() for path in libraries)


def test_a_library_that_is_being_written_is_left_alone_and_a_leftover_lock_is_no_fault(
    owners, home
):
    path = inductor_kernel(home / "torchinductor")
    cut(path, 5000)
    (home / "torchinductor/locks").mkdir()
    with open(home / "torchinductor/locks" / path.name.replace(".main.so", ".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert abicheck("repair", "--python", owners.python).status == 0
        assert path.exists()
    assert errors(scan(python=owners.python)) == ["wrong-platform/truncated"]


def test_a_module_is_judged_after_tvm_ffi_and_is_stale_when_that_lacks_a_symbol(owners, tmp_path):
    assert scan(flashinfer_module(tmp_path / "a"), python=owners.python).status == 0
    stale = flashinfer_module(tmp_path / "b", source="extern int TVMFFIGone; int *p = &TVMFFIGone;")
    assert scan(stale.parent, python=owners.python).binary()["status"] == "broken"
    os.utime(stale, (0, 0))
    assert scan(stale.parent, python=owners.python).binary()["status"] == "unused"
    os.utime(stale)
    assert abicheck("repair", stale.parent, "--python", owners.python).status == 0
    assert sorted(path.name for path in stale.parent.iterdir()) == [".ninja_log", "build.ninja"]


def test_a_launcher_that_needs_the_driver_is_no_error_without_one(owners, tmp_path):
    driver = library(tmp_path / "elsewhere/libcuda.so.1")
    extension(tmp_path / "cache" / key(0) / f"cuda_utils{EXT_SUFFIX}", needs=[driver])
    assert scan(tmp_path / "cache", python=owners.python).status == 0


def test_a_cache_that_cannot_be_written(owners, home):
    inductor_kernel(home / "torchinductor")
    triton_kernel(home / ".triton/cache")
    dropped = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={dropped}", f"--inh-caps={dropped}"] * (os.geteuid() == 0)
    for folder in ("torchinductor", ".triton/cache"):
        (home / folder).chmod(0o555)
    command = [
        sys.executable,
        "-m",
        "abicheck",
        "scan",
        "--python",
        owners.python,
        "--format",
        "json",
    ]
    findings = json.loads(subprocess.run([*prefix, *command], capture_output=True).stdout)[
        "findings"
    ]
    closed = [f for f in findings if f["code"] == "jit-cache/unwritable"]
    assert [(f["severity"], f["fix"]["commands"][0].partition("=")[0]) for f in closed] == [
        ("error", "export TORCHINDUCTOR_CACHE_DIR"),
        ("warning", "export TRITON_CACHE_DIR"),
    ]


def test_ensure_does_not_stop_a_job_over_a_kernel_that_it_may_never_use(owners, home):
    triton_kernel(home / ".triton/cache", metadata="")
    code = "import abicheck; print(abicheck.ensure().exit_status())"
    variables = {**os.environ, "ABICHECK": "check", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([owners.python, "-c", code], env=variables, text=True) == "1\n"


def test_tvm_ffi_cannot_build_in_a_path_with_a_space(owners, tmp_path):
    folder = tmp_path / "a b" / f"m_{'0' * 16}"
    folder.mkdir(parents=True)
    flags = f"cxxflags = -O2\nldflags = -L{owners.site}/tvm_ffi/lib -ltvm_ffi\n"
    (folder / "build.ninja").write_text(f"{flags}build m.so: link cpp_0.o\n")
    assert codes(scan(folder.parent, python=owners.python).report) == ["jit-cache/half-built"]
