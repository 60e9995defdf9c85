import os
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from abicheck.scanning import pipeline
from abicheck.sources.live import interpreter
from abicheck.sources.live.read import read_runtime
from abicheck.system.errors import AbicheckError
from support import codes, dlopen_error, library, scan, validate
from support.scenes import scene_with
from support.snippets import uses

# Read on import, before a fixture replaces HOME.
PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")


def find_python(release):
    candidates = [*PYENV.glob(f"versions/{release}.*/bin/python"), shutil.which(f"python{release}")]
    for candidate in filter(None, candidates):
        if subprocess.run([candidate, "-V"], capture_output=True).returncode == 0:
            return candidate
    pytest.skip(f"needs Python {release} under pyenv or on PATH")


@pytest.mark.parametrize("given", ["python", "root"])
def test_a_venv_by_its_executable_or_folder(venv, given):
    runtime = read_runtime(str(getattr(venv, given)))
    assert runtime.summary() == (str(venv.python), platform.python_version(), None)
    assert str(venv.site) in runtime.python.path


def test_a_name_on_path(venv, monkeypatch):
    monkeypatch.setenv("PATH", str(venv.python.parent))
    assert read_runtime("python").python.executable == str(venv.python)


def test_python_3_8_is_judged_by_its_own_exports(tmp_path):
    python = find_python("3.8")
    path = library(tmp_path / "op.so", uses("PyModule_AddObjectRef"))  # new in 3.10
    result = scan(path, python=python)
    assert result.report["runtime"]["python"].startswith("3.8.")
    assert codes(result.binary()) == ["python-abi/missing-symbol"]
    assert dlopen_error(path, python=python)


def test_python_2_is_refused():
    with pytest.raises(AbicheckError, match=r"3\.8 or newer"):
        read_runtime(str(find_python("2.7")))


@pytest.mark.parametrize(
    ("has_torch", "active", "chosen"),
    [
        (True, "VIRTUAL_ENV", "ours"),
        (False, "VIRTUAL_ENV", "active"),
        (False, "CONDA_PREFIX", "active"),
        (False, "UNRELATED", "ours"),
    ],
)
def test_the_default(venv, monkeypatch, has_torch, active, chosen):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(interpreter, "_has_torch", lambda: has_torch)
    monkeypatch.setenv(active, str(venv.root))
    assert interpreter.choose(None) == {"ours": sys.executable, "active": str(venv.python)}[chosen]


@pytest.mark.parametrize("script", ["#!/bin/sh\necho hello", "#!/bin/sh\nexit 3", "\0\1"])
def test_a_program_that_is_not_python(tmp_path, script):
    program = tmp_path / "program"
    program.write_text(script)
    program.chmod(0o755)
    with pytest.raises(AbicheckError, match="did not answer as Python"):
        read_runtime(str(program))


def test_a_wrapper_that_prints_and_sets_variables(tmp_path, venv):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\necho welcome\nCUDA_HOME=/cuda exec {venv.python} "$@"')
    wrapper.chmod(0o755)
    assert read_runtime(str(wrapper)).environment["CUDA_HOME"] == "/cuda"


def test_torch_is_read_but_never_imported(tmp_path, venv):
    trace = f"open({str(tmp_path / 'imported')!r}, 'w')\n"
    version = trace + "__version__ = '2.5.1+cu121'\ncuda: Optional[str] = '12.1'\n"
    venv.install("torch", "2.5.1", {"torch/__init__.py": trace, "torch/version.py": version})
    torch = read_runtime(str(venv.python)).torch
    assert (torch.version, torch.cuda) == ("2.5.1+cu121", "12.1")
    assert scan(python=venv.python).report["runtime"]["torch"] == "2.5.1+cu121"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"glibc": None}, "musl"),
        ({"system": "darwin", "glibc": None}, "macOS"),
        ({"machine": "s390x"}, "s390x"),
    ],
)
def test_a_loader_without_a_model_gives_unknown(tmp_path, venv, change, named):
    runtime = read_runtime(str(venv.python))
    runtime = replace(runtime, platform=runtime.platform._replace(**change))
    report = pipeline.judge([str(library(tmp_path / "op.so"))], scene_with(runtime))
    (binary,) = validate(report.to_dict())["binaries"]
    assert (binary["loads"], binary["status"]) == (None, "unknown")
    assert codes(binary) == ["wrong-platform/not-modelled"]
    assert named in report.not_checked[0]
    assert report.exit_status() == 2
