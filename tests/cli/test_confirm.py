"""`scan --confirm`, on small packages that really work, fail, crash or hang."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import abicheck as api
from abicheck.scanning.real_import import import_each
from abicheck.sources.live.read import read_runtime
from support import abicheck, codes, extension, library, scan
from support.compiler import EXT_SUFFIX
from support.gpu_code import holding
from support.scenes import scene_with
from support.snippets import defines, uses

pytestmark = pytest.mark.slow  # Each test compiles, and starts several interpreters.

HIDES_THE_ERROR = "try:\n    from . import op\nexcept ImportError:\n    pass\n"


def package(venv, init="from . import op", source="", name="pkg", module="op", **options):
    path = extension(venv.site / name / f"{module}{EXT_SUFFIX}", source, **options)
    venv.install(name, files={f"{name}/__init__.py": init})
    return path


def confirm(venv, *arguments, **options):
    return scan("--confirm", *arguments, python=venv.python, **options)


def with_code(result, code):
    findings = [*result.report["findings"]]
    findings += (finding for b in result.report["binaries"] for finding in b["findings"])
    return [finding for finding in findings if finding["code"] == code]


def owners(finding):
    return [owner["name"] for owner in finding["owners"]]


def outcomes(venv, **options):
    scene = scene_with(read_runtime(str(venv.python)))
    found = import_each(scene.installed.distributions, scene, **options)
    return {distribution.name: outcome for distribution, outcome in found.items()}


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][:1] != "Z"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.fixture
def preloading(venv, tmp_path):
    """A package that loads a library first, from a place that none of its files shows."""
    needed = library(tmp_path / "libfar.so", defines("far"))
    init = "import ctypes, os\nctypes.CDLL(os.environ['FAR'])\nfrom . import op"
    package(venv, init, uses("far"), needs=[needed])
    return {"FAR": str(needed)}


def test_only_confirm_runs_a_package_and_it_leaves_no_files(venv, tmp_path):
    mark, work, temporary = tmp_path / "ran", tmp_path / "work", tmp_path / "temporary"
    work.mkdir(), temporary.mkdir()
    package(venv, f"from . import op\nopen({str(mark)!r}, 'w')\nopen('litter', 'w')")
    assert (scan(python=venv.python).status, mark.exists()) == (0, False)
    result = confirm(venv, cwd=work, env={"TMPDIR": str(temporary)})
    assert (result.status, mark.exists()) == (0, True)
    assert result.report["checks"][0]["detail"] == "1 of 1 package imported"
    assert [*work.iterdir(), *temporary.iterdir(), *venv.site.rglob("*.pyc")] == []


def test_a_binary_that_really_loads_is_not_broken(venv, preloading):
    assert scan(python=venv.python, env=preloading).binary()["status"] == "broken"
    result = confirm(venv, env=preloading)
    assert (result.status, result.binary()["status"], codes(result.binary())) == (0, "ok", [])


def test_doctor_imports_only_what_it_would_call_broken(venv, preloading, tmp_path):
    package(venv, f"open({str(tmp_path / 'ran')!r}, 'w')", name="healthy")
    result = abicheck("doctor", "--python", venv.python, "--format", "json", env=preloading)
    assert (result.status, result.binary(f"pkg/op{EXT_SUFFIX}")["status"]) == (0, "ok")
    assert not (tmp_path / "ran").exists()


def test_a_hidden_load_error_stays_broken(venv):
    package(venv, HIDES_THE_ERROR, uses("gone"))
    result = confirm(venv)
    assert (result.status, codes(result.binary())) == (1, ["missing-symbol/undefined"])


def test_an_import_that_never_reaches_a_binary_proves_nothing(venv):
    late = extension(venv.site / "pkg" / f"late{EXT_SUFFIX}", uses("gone"))
    package(venv)
    result = confirm(venv, late)
    assert (result.status, result.binary()["status"]) == (1, "broken")


def test_a_cause_that_the_scan_has_is_not_told_twice(venv):
    package(venv, source=uses("gone"))
    result = confirm(venv)
    assert (codes(result.binary()), codes(result.report)) == (["missing-symbol/undefined"], [])
    assert result.report["checks"][0]["result"] == "failed"


def test_a_binary_thought_unused_is_broken_when_the_import_fails_on_it(venv):
    library(venv.site / "pkg" / "libpart.so", uses("gone"))
    load = "ctypes.CDLL(os.path.join(__path__[0], os.environ['PART']))"
    package(venv, f"import ctypes, os\nfrom . import op\n{load}")
    assert scan(python=venv.python).binary("libpart.so")["status"] == "unused"
    result = confirm(venv, env={"PART": "libpart.so"})
    part = result.binary("libpart.so")
    assert (result.status, part["status"]) == (1, "broken")
    assert codes(part) == ["missing-symbol/undefined"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"init": "import ctypes\nctypes.CDLL('lib' + 'absent.so.' + str(7))"}, "libabsent.so.7"),
        ({"source": "__attribute__((constructor)) void f(void) { __builtin_abort(); }"}, "SIGABRT"),
        ({"init": "raise ValueError('size changed, may indicate binary incompatibility')"}, "size"),
    ],
)
def test_a_native_failure_that_the_files_do_not_show(venv, options, words):
    package(venv, **options)
    assert scan(python=venv.python).status == 0
    result = confirm(venv)
    [finding] = with_code(result, "packaging/import-fails")
    assert (result.status, owners(finding)) == (1, ["pkg"])
    assert words in finding["message"] + str(finding.get("evidence"))
    [repeat] = [finding["fix"], *finding["fix"].get("alternatives", ())][-1]["commands"]
    assert subprocess.run(repeat, shell=True, capture_output=True).returncode


@pytest.mark.parametrize(
    "init", ["import absent", "1 / 0", "raise SystemExit(3)", "import os; os._exit(0)"]
)
def test_an_import_that_fails_is_an_error_whatever_the_exception(venv, init):
    package(venv, init)
    result = confirm(venv)
    assert (result.status, codes(result.report)) == (1, ["packaging/import-fails"])


def test_an_import_that_is_killed_from_outside_is_unsettled_and_fails_a_strict_scan(venv):
    package(venv, "import os; os.kill(0, 9)")
    package(venv, name="healthy")
    result = confirm(venv, "--strict")
    assert (result.status, result.report["checks"][0]["result"]) == (1, "skipped")
    assert with_code(result, "packaging/not-confirmed")[0]["severity"] == "warning"


@pytest.mark.parametrize(
    ("failure", "severity"), [("raise Exception('no')", "error"), ("import absent", "warning")]
)
def test_a_lost_binary_explains_a_failure_in_its_packages_own_words(venv, failure, severity):
    lost = library(venv.site / "pkg" / "libpart.so")
    package(venv, f"from . import op\n{failure}")
    lost.unlink()
    assert scan(python=venv.python).status == 0
    result = confirm(venv)
    [finding] = with_code(result, "packaging/file-missing")
    assert (result.status, finding["severity"]) == (1, severity)


def test_a_file_that_is_passed_over_for_its_twin_is_unused(venv):
    library(venv.site / "pkg" / "first" / "libpart.so", uses("gone"))
    library(venv.site / "pkg" / "second" / "libpart.so")
    load = "ctypes.CDLL(os.path.join(__path__[0], os.environ['PART'], 'libpart.so'))"
    package(venv, f"import ctypes, os\n{load}")
    result = confirm(venv, env={"PART": "second"})
    assert (result.status, result.binary("first/libpart.so")["status"]) == (0, "unused")
    result = confirm(venv, env={"PART": "first"})
    assert (result.status, result.binary("first/libpart.so")["status"]) == (1, "broken")


def test_a_crash_that_the_bare_statement_does_not_repeat_does_not_count(venv):
    package(venv, "import os, sys\nif sys.orig_argv[-1] != 'import pkg': os.abort()")
    assert outcomes(venv)["pkg"].result == "works"


def test_a_failure_that_follows_from_another_package_says_so(venv):
    package(venv, source=uses("gone"), name="base")
    package(venv, "import base\nfrom . import op", name="user")
    [finding] = with_code(confirm(venv), "packaging/import-fails")
    assert (owners(finding), finding["fix"]["summary"]) == (["user", "base"], "cure base first")


def test_gpu_code_is_not_overruled_by_an_import(venv):
    path = package(venv, source=holding("sm_90"))
    result = confirm(venv, path, "--gpu", "sm_75")
    assert result.report["checks"][0]["result"] == "passed"
    assert (result.status, result.binary()["findings"][0]["family"]) == (1, "gpu-arch")


def test_a_driver_that_is_only_assumed_is_not_held_against_a_package(venv):
    package(venv, "raise OSError('libcuda' '.so.1: cannot open shared object file')")
    assert confirm(venv).status == 1
    result = confirm(venv, "--gpu", "sm_90")
    assert result.status == 0
    assert with_code(result, "packaging/not-confirmed")


def test_only_the_packages_among_the_targets_are_imported(venv, tmp_path):
    package(venv)
    package(venv, f"open({str(tmp_path / 'ran')!r}, 'w')", name="other")
    result = confirm(venv, venv.site / "pkg", library(tmp_path / "libloose.so"))
    assert not (tmp_path / "ran").exists()
    assert any("1 binary in no installed package" in what for what in result.report["not_checked"])


def test_a_relative_search_path_keeps_its_meaning(venv, tmp_path):
    needed = library(tmp_path / "lib" / "libfar.so", defines("far"))
    package(venv, source=uses("far"), needs=[needed])
    result = confirm(venv, cwd=tmp_path, env={"LD_LIBRARY_PATH": "lib"})
    assert result.report["checks"][0]["result"] == "passed"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--runtime", "node.zip"], "--runtime"),
        (["--torch", "2.9"], "--torch"),
        (["--with", "."], "--with"),
        (["pkg-1.0-py3-none-any.whl"], "a wheel"),
    ],
)
def test_it_is_refused_for_what_is_not_installed_here(arguments, named, tmp_path):
    (tmp_path / "pkg-1.0-py3-none-any.whl").touch()
    result = abicheck("scan", "--confirm", *arguments, cwd=tmp_path)
    assert (result.status, f"cannot be used with {named}" in result.stderr) == (2, True)


def test_from_python(venv):
    package(venv, "import os; os.abort()")
    assert api.scan(python=venv.python).exit_status() == 0
    assert api.scan(python=venv.python, confirm=True).exit_status() == 1


def test_what_is_imported_and_how_each_outcome_is_classed(venv):
    package(venv, "", uses("gone"), name="lazy", module="MPI")
    package(venv, "", uses("gone"), name="private", module="_part")
    package(venv, "import picky.op_torch214", name="picky", module="op_torch213")
    package(venv, name="deleted").unlink()
    extension(venv.site / "space" / "inner" / f"op{EXT_SUFFIX}")
    venv.install("spaced", files={"space/inner/__init__.py": "", "tests/__init__.py": "1 / 0"})
    library(venv.site / "bare" / "lib" / "libbare.so")
    venv.install("bare")
    assert {name: (o.result, o.module) for name, o in outcomes(venv).items()} == {
        "lazy": ("fails", "lazy.MPI"),
        "private": ("unsettled", "private._part"),
        "picky": ("fails", "picky"),
        "deleted": ("fails", "deleted"),
        "spaced": ("works", "space.inner.op"),
        "bare": ("nothing-to-import", ""),
    }


def test_an_import_that_hangs_is_unsettled(venv):
    package(venv, "import time; time.sleep(600)")
    outcome = outcomes(venv, timeout=0.5)["pkg"]
    assert (outcome.result, outcome.ending) == ("unsettled", "did not finish within 0.5 s")


def test_a_server_that_an_import_starts_is_ended(venv, tmp_path):
    start = "subprocess.Popen(['sleep', '600']).pid"
    package(venv, f"import subprocess\nopen({str(tmp_path / 'pid')!r}, 'w').write(str({start}))")
    assert outcomes(venv)["pkg"].result == "works"
    assert eventually(lambda: not is_running((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_imports(venv, tmp_path, number):
    pid = tmp_path / "pid"
    package(venv, f"import os, time\nos.symlink(str(os.getpid()), {str(pid)!r})\ntime.sleep(600)")
    command = [sys.executable, "-m", "abicheck", "scan", "--confirm", "--python", venv.python]
    with subprocess.Popen(command) as running:
        assert eventually(pid.is_symlink)
        running.send_signal(number)
        assert running.wait(30) == 128 + number
    assert eventually(lambda: not is_running(os.readlink(pid)))
