"""Each kind of repair works, lasts, and can be undone."""

import os
import subprocess
import time

import pytest

from abicheck.sources.live.read import read_runtime
from support import EXT_SUFFIX, codes, extension, library, scan
from support.caches import OP, contents, corrupt, entry, ninja, outcomes, repair, run_op
from support.snippets import uses

pytestmark = pytest.mark.slow
HEALTHY = "1.5 42 1"
NO_WORK = "no work to do"


def test_a_too_new_compiler_is_met_by_a_relink(env, cache, gcc14):
    folder = entry(cache, env, source=OP, cxx=gcc14, flags="-O2")
    before = contents(folder)
    assert "not found" in run_op(folder, env)
    planned = repair(env, "--dry-run")
    assert (outcomes(planned), contents(folder)) == ([("relink", "planned")], before)
    assert "libstdc++.a" in planned.report["repairs"][0]["commands"][-1]

    result = repair(env)
    assert (result.status, outcomes(result)) == (0, [("relink", "done")])
    assert NO_WORK in ninja(folder)
    assert run_op(folder, env) == HEALTHY
    private = subprocess.check_output(["nm", "--defined-only", folder / "op.so"], text=True)
    assert "terminate_handler" not in private
    assert "_ZSt4cout" not in private
    assert outcomes(repair(env)) == []

    assert outcomes(repair(env, "--undo")) == [("undo", "done")]
    assert contents(folder) == before


@pytest.mark.parametrize("compiler", ["system", "too new"])
def test_a_corrupt_library_is_recompiled_and_stays_so(env, cache, request, compiler):
    cxx = "c++" if compiler == "system" else request.getfixturevalue("gcc14")
    folder = corrupt(entry(cache, env, source=OP, cxx=cxx))
    before = contents(folder)
    assert outcomes(repair(env, cache)) == [("recompile", "done")]
    assert NO_WORK in ninja(folder)
    assert run_op(folder, env) == HEALTHY
    repair(env, "--undo", cache)
    assert contents(folder) == before


def test_a_half_built_entry_is_finished_even_with_a_too_new_compiler(env, cache, gcc14):
    folder = entry(cache, env, source=OP, cxx=gcc14, build=False)
    assert outcomes(repair(env)) == [("recompile", "done")]
    assert NO_WORK in ninja(folder)
    assert run_op(folder, env) == HEALTHY


def test_a_half_built_entry_without_sources_is_cleared(env, cache):
    folder = entry(cache, env)
    (folder / "op.so").unlink()
    (folder / "main.cpp").unlink()
    before = contents(folder)
    assert outcomes(repair(env)) == [("clear", "done")]
    assert sorted(contents(folder)) == ["module.cpp"]
    repair(env, "--undo")
    assert contents(folder) == before


def test_after_an_upgrade_in_place_no_stale_object_comes_back(venv, cache):
    def install(parameter):
        venv.install_torch(c10=f"namespace c10 {{ int f({parameter}) {{ return 0; }} }}")
        (venv.site / "torch/include").mkdir(exist_ok=True)
        (venv.site / "torch/include/c10.h").write_text(f"namespace c10 {{ int f({parameter}); }}")

    install("int")
    folder = entry(cache, venv, source=OP + "#include <c10.h>\nint use() { return c10::f(1); }")
    install("long")
    assert NO_WORK in ninja(folder)
    assert "undefined symbol" in run_op(folder, venv)
    assert outcomes(repair(venv)) == [("recompile", "done")]
    assert NO_WORK in ninja(folder)
    time.sleep(0.02)
    (folder / "module.cpp").touch()
    assert "[2/2]" in ninja(folder)
    assert run_op(folder, venv) == HEALTHY


def test_flags_for_another_cpu_are_an_error_and_native_is_not(env, cache):
    features = read_runtime().platform.cpu_features
    if not features:
        pytest.skip("the flags are x86's")
    lacking = "-mfma4" if "fma4" not in features else "-mavx512f"
    entry(cache, env, "tuned", flags="-march=native")
    folder = entry(cache, env, source=OP, flags=lacking)
    result = scan(cache, python=env.python)
    assert (codes(result.binary("op.so")), codes(result.binary("tuned.so"))) == (
        ["cpu-isa/flags"],
        [],
    )
    result = repair(env)
    assert (result.status, outcomes(result)) == (0, [("recompile", "done")])
    assert lacking not in " ".join(result.report["repairs"][0]["commands"])
    assert NO_WORK in ninja(folder)
    assert run_op(folder, env) == HEALTHY


def trapping_entry(cache, env, tmp_path):
    """Like code from a newer CPU, it traps until a system header, unseen by ninja, changes."""
    header = tmp_path / "cpu.h"
    header.write_text('__attribute__((constructor)) static void f() { asm("ud2"); }')
    flags = f"-march=native -isystem {tmp_path}"
    folder = entry(cache, env, source=OP + "#include <cpu.h>", flags=flags)
    header.write_text("")
    return folder


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="ud2 is an x86 instruction")
def test_an_observed_sigill_is_repaired_but_not_on_a_login_node(env, cache, tmp_path):
    folder = trapping_entry(cache, env, tmp_path)
    (tmp_path / "sbatch").touch(0o755)
    login = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = repair(env, env=login)
    assert result.status == 1
    assert codes(result.report)[:2] == ["cpu-isa/illegal-instruction", "jit-cache/login-node"]
    assert outcomes(repair(env, env={**login, "SLURM_JOB_ID": "1"})) == [("recompile", "done")]
    assert run_op(folder, env) == HEALTHY


def test_unlike_machines_keep_each_others_repairs(env, cache, gcc14):
    newer = {"LD_PRELOAD": str(gcc14.parent.parent / "lib/libstdc++.so.6")}
    folder = corrupt(entry(cache, env, source=OP, cxx=gcc14, flags="-O2"))
    assert outcomes(repair(env, env=newer)) == [("recompile", "done")]
    theirs = contents(folder)
    result = repair(env)
    assert contents(folder) == theirs
    (finding,) = (f for f in result.report["findings"] if f["code"] == "jit-cache/other-runtime")
    own = finding["fix"]["commands"][0].partition("=")[2]
    assert run_op(f"{own}/op", env) == HEALTHY
    assert run_op(folder, env, newer) == HEALTHY


def test_foreign_entries_and_packages_are_left_alone(venv, cache):
    venv.install_torch()
    folder = corrupt(entry(cache, venv, tag="py37_cpu"))
    module = extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("gone"))
    venv.install("pkg", files={"pkg/__init__.py": ""})
    before = contents(folder), module.read_bytes()
    assert outcomes(repair(venv, folder / "op.so")) == []
    result = repair(venv)
    assert (result.status, outcomes(result)) == (1, [])
    assert result.binary(module)["findings"][0]["fix"]["commands"]
    assert (contents(folder), module.read_bytes()) == before


def test_a_broken_earlier_version_is_cleared(env, cache):
    folder = entry(cache, env)
    library(folder / "op_v1.so", uses("gone"))
    result = repair(env)
    assert (result.status, outcomes(result)) == (0, [("clear", "done")])
    assert NO_WORK in ninja(folder)


@pytest.mark.parametrize("half_built", [False, True])
def test_the_users_own_files_in_a_build_directory_are_never_cleared(env, tmp_path, half_built):
    folder = entry(tmp_path, env, tag="project")
    own = [library(folder / "libmine.so", uses("gone")), folder / "mine.o", folder / "ninja.txt"]
    for path in own:
        path.touch()
    for name in ("op.so", "main.cpp") if half_built else ():
        (folder / name).unlink()
    result = repair(env, folder)
    assert outcomes(result) == ([("clear", "done")] if half_built else [])
    assert all(path.exists() for path in own)
    assert " repair " not in str(result.binary("libmine.so")["findings"])


def test_other_programs_files_under_the_chosen_root_are_left_alone(env, tmp_path):
    files = {
        tmp_path / "daemon/lock": "1234\n",
        tmp_path / "project/build.ninja": "build app: link gone.o\n",
    }
    for path, text in files.items():
        path.parent.mkdir()
        path.write_text(text)
    result = repair(env, env={"TORCH_EXTENSIONS_DIR": str(tmp_path)})
    assert (result.status, outcomes(result), codes(result.report)) == (0, [], [])
    assert all(path.exists() for path in files)


@pytest.mark.parametrize("kept", [None, 0, 300])
def test_without_a_whole_build_file_the_fix_is_not_another_repair(env, cache, kept):
    folder = corrupt(entry(cache, env, source=OP))
    build = folder / "build.ninja"
    text = build.read_text()
    build.unlink() if kept is None else build.write_text(text[:kept])
    (command,) = repair(env, cache).binary()["findings"][0]["fix"]["commands"]
    subprocess.run(command, shell=True, check=True)
    assert " repair " not in repair(env).stdout
    build.write_text(text)  # as torch does
    ninja(folder)
    assert run_op(folder, env) == HEALTHY


def test_a_nul_byte_in_the_link_flags_fails_the_repair_cleanly(env, cache, gcc14):
    folder = entry(cache, env, source=OP, cxx=gcc14, flags="-O2")
    build = folder / "build.ninja"
    build.write_text(build.read_text().replace("-lc10", "-lc\0"))
    assert outcomes(repair(env)) == [("recompile", "failed")]
