import functools
import shutil

import pytest

from support import Venv, library
from support.gpu_code import holding

_SET_UP = "lib.get_context.restype = None\nlib.cget_managed_ptr.restype = None\n"
_EXPORTS = "void get_context(void) {} void cget_managed_ptr(void) {}\n"


@pytest.fixture(autouse=True)
def _no_overrides(monkeypatch):
    for name in ("BNB_CUDA_VERSION", "BNB_ROCM_VERSION", "CUDA_VERSION", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def _torch_site(tmp_path_factory):
    template = Venv(tmp_path_factory.mktemp("template"))
    template.install_torch()
    return template.site


@pytest.fixture(scope="session")
def _compiled(tmp_path_factory):
    @functools.cache
    def compiled(source):
        return library(tmp_path_factory.mktemp("built") / "library.so", source, soname=None)

    return compiled


@pytest.fixture
def install(venv, _torch_site, _compiled):
    """Puts a miniature torch and bitsandbytes into `venv`, and returns the latter's folder.

    Each other keyword is a variant, with the GPU code that it holds. The CPU library is implied.
    """

    def install(version, cuda="12.4", hip=None, python="", **variants):
        shutil.copytree(_torch_site, venv.site, dirs_exist_ok=True)
        facts = f"__version__ = '2.13.0'\ncuda = {cuda!r}\nhip = {hip!r}\n"
        (venv.site / "torch/version.py").write_text(facts)
        folder = venv.site / "bitsandbytes"
        folder.mkdir()
        shutil.copy(_compiled(""), folder / "libbitsandbytes_cpu.so")
        for name, code in variants.items():
            built = _compiled(_EXPORTS + (holding(code) if code else ""))
            shutil.copy(built, folder / f"libbitsandbytes_{name}.so")
        files = {"bitsandbytes/__init__.py": python, "bitsandbytes/cextension.py": _SET_UP}
        venv.install("bitsandbytes", version, files)
        return folder

    return install
