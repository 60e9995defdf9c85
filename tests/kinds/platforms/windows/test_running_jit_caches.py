"""Inductor's and Triton's caches at their places on Windows, with stand-ins for their owners."""

import json
import shutil

import pytest

from support.jit import cut, errors
from support.jobs import repairs

pytestmark = pytest.mark.slow


def test_damage_is_found_set_aside_and_brought_back(wine, tmp_path):
    for name, text in {
        "torch/__init__.py": "",
        "torch/version.py": "__version__ = '2.13.0+cpu'",
        "triton/__init__.py": "__version__ = '3.8.0'",
    }.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    inductor = tmp_path / "temp" / "torchinductor_me"
    (inductor / "aa").mkdir(parents=True)
    library = shutil.copy(wine.home / "DLLs/_queue.pyd", inductor / "aa" / f"c{'a' * 51}.main.pyd")
    cut(library, 2000)
    kernel = tmp_path / ".triton" / "cache" / ("A" * 52)
    kernel.mkdir(parents=True)
    (kernel / "k.json").touch()
    members = {"k.json": wine.path(kernel / "k.json")}
    (kernel / "__grp__k.json").write_text(json.dumps({"child_paths": members}))
    variables = {
        "PYTHONPATH": f"{wine.path(tmp_path / 'site')};{wine.checkout}",
        "TORCHINDUCTOR_CACHE_DIR": None,
        "LOGNAME": "me",
        "TRITON_HOME": wine.path(tmp_path),
    }

    # Wine overrides a TEMP that comes from outside.
    start = (
        f"import os, runpy; os.environ['TEMP'] = {wine.path(tmp_path / 'temp')!r}; "
        "runpy.run_module('abicheck', run_name='__main__')"
    )

    def run(*arguments):
        return wine.python("-c", start, *arguments, "--format", "json", env=variables)

    assert {"jit-cache/damaged", "wrong-platform/truncated"} <= set(errors(run("scan")))
    assert repairs(run("repair")) == [("clear", "done")] * 2
    assert not library.exists()
    assert repairs(run("repair", "--undo")) == [("undo", "done")] * 2
    assert library.stat().st_size == 2000
