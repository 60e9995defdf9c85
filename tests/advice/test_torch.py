import shlex
from dataclasses import replace

import pytest

from abicheck.advice import pinned, requirements
from abicheck.advice import torch as torch_advice
from abicheck.advice.adviser import fix_for
from abicheck.advice.setup import MachineSetup
from abicheck.findings.needs import TorchForGpu
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.cuda_libraries import cuda_library
from abicheck.knowledge.recipes import recipe_for
from abicheck.machine.runtime import Gpu, Torch
from abicheck.sources.live.read import read_runtime
from support import abicheck
from support.scenes import scene_with


@pytest.fixture
def setup(venv):
    def setup(torch="2.13.0", gpu=None, driver=None, python="3.11.9"):
        venv.install("torch", torch)
        runtime = read_runtime(str(venv.python))
        scene = scene_with(
            replace(
                runtime,
                python=runtime.python._replace(version=python),
                torch=Torch(torch, str(venv.site / "torch"), "12.6"),
                gpus=(Gpu(Sm.parse(gpu), ""),) if gpu else (),
                driver=driver,
            )
        )
        return MachineSetup(scene)

    return setup


@pytest.mark.parametrize(
    ("machine", "version", "why"),
    [
        ({"gpu": "sm_120"}, "2.6.0", "no code for sm_120"),
        ({"gpu": "sm_120"}, "2.8.0", None),
        ({"driver": "550.54"}, "2.14.0", "needs driver 580"),
        ({"driver": "550.54", "torch": "2.13.0+cu126"}, "2.14.0", None),
        ({"torch": "2.13.0+cu126"}, "2.4.1", "no cu126 build"),
        ({"python": "3.13.1"}, "2.3.1", "no wheel for Python 3.13"),
        ({"torch": "2.6.0a0+df5bbc0.nv24.12"}, "2.6.0", "vendor"),
    ],
)
def test_which_torch_suits(setup, machine, version, why):
    found = torch_advice.obstacle(version, setup(**machine))
    assert why in found if why else found is None


def test_only_an_unmet_pin_counts(venv, setup):
    venv.install("easy", requires=["torch>=2"])
    assert pinned.unmet_pins(setup()) == []
    venv.install("server", requires=["torch==2.14.0+cu130"])
    assert [owner.name for owner in pinned.unmet_pins(setup())] == ["server"]


@pytest.mark.parametrize(
    ("requires", "python", "wanted"),
    [
        ("numpy>=1.17", "3.11.9", "numpy<2"),
        ("numpy<1.25", "3.11.9", "numpy==1.24.4"),
        ("numpy>=2", "3.11.9", None),
        ("numpy", "3.13.1", None),
    ],
)
def test_numpy_1_only_where_all_admit_it(venv, setup, requires, python, wanted):
    venv.install("app", requires=[requires])
    assert requirements.numpy_1(setup(python=python)) == wanted


def test_an_old_python_gets_an_index_that_has_wheels_for_it(setup):
    fix = fix_for([TorchForGpu()], setup("2.6.0", gpu="sm_120", driver="580.65", python="3.9.2"))
    assert "torch==2.8.0" in fix.commands[-1]


def test_nvtx_comes_from_a_wheel_that_still_holds_it():
    library = cuda_library("libnvToolsExt.so.1")
    assert library.requirement(13, 1) == "nvidia-nvtx-cu12<12.9"
    assert library.folder_for(13) == "nvidia/nvtx/lib"


def test_a_recipe_names_its_page_and_its_own_variables():
    page = recipe_for("torch_scatter").wheel_page("2.4.1+cu121", "12.1")
    assert page == "https://data.pyg.org/whl/torch-2.4.0+cu121.html"
    assert recipe_for("flash_attn_2_cuda").build_variables(True, [86, 89, 90]) == {
        "FLASH_ATTENTION_FORCE_BUILD": "TRUE",
        "FLASH_ATTN_CUDA_ARCHS": "80;90",
    }


@pytest.mark.parametrize(
    ("module", "wanted"),
    [
        ("flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so", "FLASH_ATTENTION_FORCE_BUILD=TRUE"),
        ("torch_scatter/_scatter_cuda.so", "torch-2.4.0+cu121.html"),
    ],
)
def test_explain_uses_the_recipes(tmp_path, module, wanted):
    error = f"ImportError: /e/site-packages/{module}: undefined symbol: _ZN3c104cuda9SetDeviceEi"
    (tmp_path / "log").write_text(f"PyTorch version: 2.4.1+cu121\n{error}\n")
    assert wanted in abicheck("explain", tmp_path / "log", "--no-local").stdout


@pytest.mark.parametrize(
    ("pin", "wanted"),
    [("==2.8.0", "torchaudio==2.8.0"), ("<2.10", "torchaudio==2.9.1")],
)
def test_torchaudio_goes_no_further_than_a_pinned_torch(venv, setup, pin, wanted):
    venv.install("server", requires=[f"torch{pin}"])
    venv.install("torchaudio", "2.6.0")
    fix = fix_for([TorchForGpu()], setup("2.6.0", gpu="sm_120", driver="570.86"))
    assert wanted in shlex.split(fix.commands[-1])


def test_of_a_torch_beyond_the_tables_nothing_is_guessed(setup):
    fix = fix_for([TorchForGpu()], setup("2.99.0", gpu="sm_120"))
    assert "cannot say which" in fix.summary
    assert fix.commands == ()


def test_one_build_is_chosen_for_all_the_gpus(setup):
    both = setup("2.14.1")
    both.gpus = [Sm(70), Sm(120)]
    fix = fix_for([TorchForGpu()], both)
    assert "torch==2.10.0" in fix.commands[-1]
    assert fix.commands[-1].endswith("/cu128")
