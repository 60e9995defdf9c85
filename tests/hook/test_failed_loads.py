"""An installed extension that does not load is explained once, and its error stays as it was."""

import subprocess
import sys

import pytest

from support import EXT_SUFFIX, abicheck, extension, library

pytestmark = pytest.mark.slow

NEEDS = "extern int _ZN3c104goneE; int *p = &_ZN3c104goneE;"
HIDING = (
    "import torch\ntry:\n    {}\nexcept (ImportError, OSError) as error:\n    print(repr(error))\n"
)
LOADS = {
    "import": "from . import _C",
    "ctypes": f"import ctypes; ctypes.CDLL(__path__[0] + '/_C{EXT_SUFFIX}')",
}


def install(venv, source):
    torch = venv.install_torch()
    extension(venv.site / f"ops/_C{EXT_SUFFIX}", NEEDS, needs=[torch / "libc10.so"])
    venv.install("ops", files={"ops/__init__.py": source}, requires=["torch"])


def both(venv, code):
    plain = subprocess.run([venv.python, "-c", code], capture_output=True, text=True)
    return plain, abicheck_run(venv, code)


def abicheck_run(venv, code):
    command = [sys.executable, "-m", "abicheck", "run", "--", venv.python, "-c", code]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("how", LOADS)
def test_an_error_that_its_package_hides_is_told_once_for_all_ranks(venv, how):
    install(venv, HIDING.format(LOADS[how]))
    ranks = "import os, sys; [os.system(sys.executable + ' -c \"import ops\"') for _ in 'ab']"
    for _ in range(2):  # The next job is told too.
        plain, hooked = both(venv, ranks)
        assert (hooked.returncode, hooked.stdout) == (0, plain.stdout)
        assert hooked.stderr.count("[torch-abi/missing-symbol]") == hooked.stderr.count("Fix:") == 1


def test_an_uncaught_error_keeps_its_traceback_and_is_told_once(venv):
    install(venv, "import torch\nfrom . import _C")
    plain, hooked = both(venv, "import ops")
    assert hooked.returncode == plain.returncode == 1
    log, _, next_step = hooked.stderr.partition("\nabicheck: the job ran into")
    assert log.endswith(plain.stderr)
    assert log.count("abicheck: ") == 1
    assert "abicheck repair -- " in next_step


def test_a_library_that_is_only_tried_is_no_news(venv, tmp_path):
    venv.install_torch()
    library(venv.site / "codec/libcodec_cuda.so", needs=[library(tmp_path / "libcudart.so.12")])
    library(venv.site / "codec/libcodec_cpu.so")
    source = (
        "import ctypes\nfor kind in ('cuda', 'cpu'):\n    try:\n"
        "        ctypes.CDLL(f'{__path__[0]}/libcodec_{kind}.so')\n"
        "    except OSError:\n        print(kind)\n"
    )
    venv.install("codec", files={"codec/__init__.py": source})
    result = abicheck("run", "--", venv.python, "-c", "import codec")
    assert (result.stdout, result.stderr) == ("cuda\n", "")
