"""`%load_ext abicheck` and the display of a Report, in a real IPython kernel."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from support import EXT_SUFFIX, extension
from support.snippets import uses

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kernel")]

KNOWN = "raise RuntimeError('CUDA error: no kernel image is available for execution on the device')"


class Cell(NamedTuple):
    outputs: list  # of (message type, content), in the order in which a notebook shows them

    def only(self, kind):
        (content,) = (content for name, content in self.outputs if name == kind)
        return content

    @property
    def printed(self):
        return "".join(content["text"] for name, content in self.outputs if name == "stream")

    @property
    def kinds(self):
        return list(dict.fromkeys(name for name, _ in self.outputs))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Runs one cell at each call. The kernel is this interpreter's, whatever is registered here."""
    folder = tmp_path_factory.mktemp("kernel")
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (folder / "ours").mkdir()
    (folder / "ours/kernel.json").write_text(json.dumps({"argv": command, "language": "python"}))
    manager = KernelManager(
        kernel_name="ours",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(folder)]),
        connection_file=str(folder / "connection.json"),
    )
    manager.start_kernel(cwd=folder, env={"HOME": str(folder), "PATH": os.environ["PATH"]})
    client = manager.client()
    client.start_channels()

    def run(code):
        messages = []
        client.execute_interactive(
            code, output_hook=messages.append, stop_on_error=False, timeout=300
        )
        shown = (m for m in messages if m["msg_type"] not in ("status", "execute_input"))
        return Cell([(message["msg_type"], message["content"]) for message in shown])

    try:
        client.wait_for_ready(timeout=120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    assert kernel("%load_ext abicheck").outputs == []
    yield kernel
    kernel("%unload_ext abicheck")


@pytest.mark.parametrize("before", ["", "import asyncio; await asyncio.sleep(0)"])
def test_a_failed_import_is_explained_below_its_own_traceback(run, tmp_path, before):
    extension(tmp_path / "op.so", uses("gone"), name="op")
    run(f"import sys; sys.path.insert(0, {str(tmp_path)!r})")
    for _ in range(2):  # Running a cell again clears its output, so once is not enough.
        cell = run(f"{before}\nimport op")
        error = cell.only("error")
        assert error["ename"] == "ImportError"
        assert error["evalue"] == f"{tmp_path}/op.so: undefined symbol: gone"
        below = Cell(cell.outputs[cell.outputs.index(("error", error)) :]).printed
        assert below.count("missing-symbol/") == 1
        assert f"{tmp_path}/op.so exists here, and is broken" in below
    assert run("print(type(sys.last_value).__name__)").printed == "ImportError\n"


@pytest.mark.parametrize("then", ["raise", "pass"])
def test_an_installed_extension_is_explained_once_at_the_end_of_the_cell(run, venv, then):
    name = f"ops_{then}"
    extension(venv.site / f"{name}/core{EXT_SUFFIX}", uses("gone"))
    venv.install(name, files={f"{name}/__init__.py": "from . import core"})
    run(f"import os, sys; sys.path.append('{venv.site}'); os.environ['PYTHONPATH'] = '{venv.site}'")
    cell = run(f"try:\n    import {name}\nexcept ImportError:\n    {then}")
    run("del os.environ['PYTHONPATH']")
    assert ("error" in cell.kinds) == (then == "raise")
    assert cell.printed.count("missing-symbol/") == 1
    assert "missing-symbol/" in cell.outputs[-1][1]["text"]


@pytest.mark.parametrize(
    "code",
    [
        "1 / 0",
        "no_such_name",
        "def broken(:",
        "import no_such_module",
        "from os import no_such_name",
        "raise RuntimeError('mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)')",
        "raise KeyboardInterrupt('no kernel image is available')",
        "%no_such_magic",
        "1 + 'ImportError: libcudart.so.11.0: cannot open shared object file'",
    ],
)
def test_an_ordinary_error_is_left_alone(run, code):
    cell = run(code)
    assert cell.outputs
    assert "abicheck" not in cell.printed


def test_a_cell_that_succeeds_after_a_failure_is_left_alone(run):
    assert "gpu-arch/" in run(KNOWN).printed
    assert run("pass").outputs == []


def test_unloading_and_reloading(run):
    assert run("%reload_ext abicheck\n%reload_ext abicheck").outputs == []
    assert run(KNOWN).printed.count("about the error above") == 1
    assert run("import abicheck; print(abicheck.explain('x').findings)").printed == "()\n"
    assert run("%unload_ext abicheck").outputs == []
    assert run(KNOWN).kinds == ["error"]
    run("%load_ext abicheck")
    assert run(KNOWN).printed.count("about the error above") == 1


def test_it_can_be_turned_off(run):
    run("%env ABICHECK=off")
    cell = run(KNOWN)
    run("import os; del os.environ['ABICHECK']")
    assert cell.kinds == ["error"]


def test_a_fault_of_ours_is_one_line_and_the_kernel_goes_on(run):
    run("import os; os.environ['PYTHON_ABICHECK_CHECKER'] = b'/bin/false'.hex()")
    cell = run(KNOWN)
    run("del os.environ['PYTHON_ABICHECK_CHECKER']")
    assert cell.only("error")["ename"] == "RuntimeError"
    (line,) = cell.printed.splitlines()
    assert line.startswith("abicheck: could not explain")
    assert "gpu-arch/" in run(KNOWN).printed


def test_a_report_shows_as_text_and_as_html(kernel):
    log = "ImportError: libfoo.so.1: cannot open shared object file: No such file or directory"
    shown = kernel(f"import abicheck; abicheck.explain({log!r})").only("execute_result")["data"]
    assert set(shown) == {"text/plain", "text/html"}
    for form in shown.values():
        assert "missing-library/" in form
        assert "Finding(" not in form


def test_the_hook_is_on_for_real_torch_and_its_diagnosis_is_not_repeated(run, cpu_python, tmp_path):
    ask = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('platlib'))"
    minor, site = subprocess.check_output([cpu_python, "-c", ask], text=True).split()
    if int(minor) != sys.version_info[1]:
        pytest.skip("the kernel cannot import a torch that was built for another Python")
    (tmp_path / "op.cpp").write_text("int gone(); int used = gone();")
    run(f"import os, sys; sys.path.append({site!r}); os.environ['PYTHONPATH'] = {site!r}")
    run(f"os.environ['PATH'] += {os.pathsep + str(cpu_python.parent)!r}")
    run("%env ABICHECK=check")
    cell = run(f"from torch.utils.cpp_extension import load\nload('op', ['{tmp_path}/op.cpp'])")
    run("del os.environ['ABICHECK'], os.environ['PYTHONPATH']")
    assert cell.only("error")["ename"] == "IncompatibleError"
    assert "missing-symbol/undefined" in cell.only("error")["evalue"]
    assert "missing-symbol/" not in cell.printed
