"""The hook around real torch's `load`, with sources that need none of its headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import abicheck as package
from support import abicheck
from support.caches import OP, contents, corrupt, entry, run_op
from support.compiler import _MODULE

pytestmark = pytest.mark.slow

UNDEFINED = 'extern "C" int gone(); int use() { return gone(); }'
LOAD = """
import sys
from torch.utils.cpp_extension import load
try:
    print(load("op", [sys.argv[1]], extra_cflags=["-O2"]).__name__)
except ImportError as error:
    print(type(error).__name__, error)
"""


@pytest.fixture
def load(cpu_python, tmp_path):
    def run(source=OP, before="", **variables):
        file = tmp_path / "op.cpp"
        if not file.exists():
            file.write_text(source + _MODULE % {"name": "op"})
        variables = {"PATH": f"{cpu_python.parent}:{os.environ['PATH']}", **variables}
        return abicheck("run", "--", cpu_python, "-c", before + LOAD, file, env=variables)

    return run


def test_check_mode_diagnoses_and_writes_nothing_and_then_repair_mode_repairs(load, gcc14, home):
    checked = load(CXX=str(gcc14), ABICHECK="check")
    assert checked.stdout.startswith("ImportError")
    assert checked.stderr.count("cxx-runtime/version-too-old") == 1
    assert not list(home.rglob("abicheck"))
    repaired = load(CXX=str(gcc14))
    assert (repaired.stdout, repaired.stderr.count("abicheck: repairing op")) == ("op\n", 1)
    assert repaired.stderr.count("abicheck: repaired op in ") == 1


def test_the_compiler_that_is_advised_after_a_repair_needs_none(load, gcc14, home, tmp_path):
    (export,) = re.findall(r"export CXX=(\S+)", load(CXX=str(gcc14)).stderr)
    afresh = load(CXX=export, TORCH_EXTENSIONS_DIR=str(tmp_path / "afresh"))
    assert (afresh.stdout, "abicheck:" in afresh.stderr) == ("op\n", False)
    corrupt(tmp_path / "afresh/op")
    stderr = load(CXX=export, TORCH_EXTENSIONS_DIR=str(tmp_path / "afresh")).stderr
    assert ("repaired op" in stderr, "CXX" in stderr) == (True, False)


def test_what_cannot_be_repaired_keeps_its_exception_and_the_log_gets_the_cause(load):
    result = load(UNDEFINED)
    assert result.stdout.startswith("ImportError")
    assert "missing-symbol/undefined" in result.stderr
    assert "repairing op" in result.stderr
    assert "repairing op" not in load(UNDEFINED).stderr


def test_a_job_that_imports_abicheck_gets_an_incompatible_error(load):
    source = Path(package.__file__).parents[1]
    result = load(UNDEFINED, f"import sys; sys.path.append('{source}'); import abicheck")
    assert result.stdout.startswith("IncompatibleError")
    assert "missing-symbol/undefined" in result.stdout


IN_WORKERS = """
import concurrent.futures, sys, torch.utils.cpp_extension, torch.utils.data
def use(*_):
    return torch.utils.cpp_extension.load("op", [sys.argv[1]])
with concurrent.futures.ProcessPoolExecutor(1) as pool:
    print(type(pool.submit(use).exception()).__name__)
try:
    list(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=use, timeout=100))
except ImportError as error:
    sys.exit(print(type(error).__name__))
"""


def test_a_failure_in_a_worker_reaches_the_caller(load):
    result = load(UNDEFINED, IN_WORKERS)
    assert (result.status, result.stdout) == (0, "ImportError\nImportError\n")


COUNT_CHILDREN = """
import atexit, sys
children = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and children.append(given[1]))
atexit.register(lambda: print(sum("hook_service" in str(child) for child in children)))
"""


def test_an_op_that_was_found_sound_starts_no_child_until_it_or_the_runtime_changes(load, home):
    assert load(before=COUNT_CHILDREN).stdout == "op\n1\n"
    assert load(before=COUNT_CHILDREN).stdout == "op\n0\n"
    assert load(before=COUNT_CHILDREN, LD_LIBRARY_PATH=str(home)).stdout == "op\n1\n"
    (folder,) = home.glob(".cache/torch_extensions/*/op")
    corrupt(folder)
    result = load()
    assert (result.stdout, "repairing op" in result.stderr) == ("op\n", True)


def test_a_wrong_prediction_does_not_stop_the_job(load, tmp_path):
    from support import library

    provider = library(tmp_path / "libp.so", "int gone(void) { return 1; }")
    before = f"import ctypes; ctypes.CDLL('{provider}', ctypes.RTLD_GLOBAL)"
    result = load(UNDEFINED, before)
    assert (result.stdout, "abicheck:" in result.stderr) == ("op\n", False)


def test_a_fault_in_abicheck_warns_once_and_the_job_goes_on(load):
    result = load(before="import os; os.environ['PYTHON_ABICHECK_CHECKER'] = b'/bin/false'.hex()")
    assert (result.stdout, result.stderr.count("abicheck:")) == ("op\n", 1)


def test_an_unlike_machine_is_given_a_folder_of_its_own(load, gcc14, home, tmp_path):
    newer = {"CXX": str(gcc14), "LD_PRELOAD": str(gcc14.parent.parent / "lib/libstdc++.so.6")}
    load(**newer)
    (folder,) = home.glob(".cache/torch_extensions/*/op")
    corrupt(folder)
    assert "repairing op" in load(**newer).stderr
    theirs = (folder / "op.so").read_bytes()
    assert load(CXX=str(gcc14)).stdout == "op\n"
    assert (folder / "op.so").read_bytes() == theirs

    # After an edit, the copy of the earlier build must not be loaded.
    with open(tmp_path / "op.cpp", "a") as source:
        source.write('int edited = (std::cout << "edited " << std::flush, 1);')
    load(**newer)
    corrupt(folder)
    load(**newer)
    assert load(CXX=str(gcc14)).stdout == "edited op\n"


def test_ensure_repairs_or_raises(venv, home):
    venv.install_torch()
    folder = corrupt(entry(home / ".cache/torch_extensions", venv, source=OP))
    before = contents(folder)
    import site

    path = os.pathsep.join([str(Path(package.__file__).parent.parent), *site.getsitepackages()])
    code = "import abicheck; print([r.action for r in abicheck.ensure().repairs])"

    def ensure(mode):
        variables = {**os.environ, "PYTHONPATH": path, "ABICHECK": mode}
        return subprocess.run(
            [venv.python, "-c", code], env=variables, capture_output=True, text=True
        )

    assert "abicheck.IncompatibleError" in ensure("check").stderr
    assert (ensure("off").stdout, contents(folder)) == ("[]\n", before)
    assert ensure("repair").stdout == "['recompile']\n"
    assert run_op(folder, venv) == "1.5 42 1"


TRY_OFTEN = """
from torch.utils.cpp_extension import load
def attempt():
    try:
        load("op", [sys.argv[1]], extra_cflags=["-O2"])
    except ImportError:
        pass
attempt(); children.clear(); attempt()
"""


@pytest.mark.parametrize("mode", ["repair", "check"])
def test_a_failure_that_the_job_retries_is_looked_into_once(load, mode):
    result = load(UNDEFINED, COUNT_CHILDREN + TRY_OFTEN, ABICHECK=mode)
    assert result.stdout.endswith("\n0\n")
    assert ("abicheck repair" in result.stderr) == (mode == "check")
