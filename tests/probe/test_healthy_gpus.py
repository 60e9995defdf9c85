"""The probe accuses no healthy GPU. Its real children run on a stand-in driver and torch."""

import pytest

from abicheck.probe import extension
from abicheck.probe.local import LocalProbe
from abicheck.probe.session import Settings
from abicheck.sources.live.read import read_runtime
from support import abicheck, codes
from support.scenes import scene_with

pytestmark = pytest.mark.slow

ON_EACH_GPU = ("driver-launch", "torch-kernel", "attention", "bitsandbytes")


def probe(machine, *options, **settings):
    options = ["--python", machine.python, "--format", "json", *options]
    result = abicheck("probe", *options, env=machine.variables(**settings))
    result.checks = {c["name"]: (c["result"], c["detail"]) for c in result.report["checks"]}
    result.found = [(f["code"], f["severity"], f.get("devices")) for f in result.report["findings"]]
    return result


def outcomes(result, *names):
    return {result.checks[name][0] for name in names}


def test_in_exclusive_process_mode_it_never_meets_itself(nvidia_machine, tmp_path):
    result = probe(nvidia_machine, devices=3, exclusive=tmp_path)
    assert not (tmp_path / "collisions").exists()
    assert (result.status, result.found) == (0, [])
    assert outcomes(result, *ON_EACH_GPU, "peer-copy", "all-reduce") == {"passed"}


def test_each_generation_gets_its_own_kernels(nvidia_machine):
    result = probe(nvidia_machine, devices=2, majors="97")
    assert (result.status, result.found, outcomes(result, *ON_EACH_GPU)) == (0, [], {"passed"})


def test_the_extension_is_built_for_the_gpus_that_the_driver_sees(nvidia_machine, monkeypatch):
    for name, value in nvidia_machine.variables(devices=2, majors="97", states="pp").items():
        monkeypatch.setenv(name, value)
    built_for = []

    def build(scene, _):
        built_for.extend(str(gpu.architecture) for gpu in scene.runtime.gpus)
        return extension.Build(None)

    monkeypatch.setattr(extension, "build", build)
    LocalProbe(scene_with(read_runtime(nvidia_machine.python)), Settings()).run()
    assert built_for == ["sm_90", "sm_70"]


@pytest.mark.parametrize("mig", ["nn", "uu"])
def test_mig_instances_are_checked_alone(nvidia_machine, mig):
    result = probe(nvidia_machine, devices=2, mig=mig)
    assert (result.status, result.found, outcomes(result, *ON_EACH_GPU)) == (0, [], {"passed"})
    for name in ("peer-copy", "all-reduce"):
        assert result.checks[name][0] == "skipped"
        assert "MIG" in result.checks[name][1]


def test_a_gpu_that_only_nvml_counts_is_no_peer(nvidia_machine):
    result = probe(nvidia_machine, devices=1)
    assert (result.status, result.checks["peer-copy"]) == (0, ("skipped", "there is only one GPU"))


@pytest.mark.parametrize("state", ["f", "l", "h"])
def test_a_gpu_in_use_is_skipped_and_its_peers_go_on(nvidia_machine, tmp_path, state):
    result = probe(nvidia_machine, devices=3, states=f".{state}.", exclusive=tmp_path)
    assert (result.status, result.found) == (0, [("driver/device-busy", "note", [1])])
    assert result.checks["peer-copy"] == ("passed", "among 2 GPUs, intact")
    assert result.checks["all-reduce"] == ("passed", "the right sum over nccl, among 2")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"states": "f"}, "memory is in use"),
        ({"states": "p"}, "prohibited"),
        ({"fault": "cuLaunchKernel terminate"}, "SIGTERM"),
    ],
)
def test_later_checks_give_the_true_reason_for_being_skipped(nvidia_machine, settings, reason):
    result = probe(nvidia_machine, **settings)
    assert (result.status, result.checks["attention"][0]) == (0, "skipped")
    assert reason in result.checks["attention"][1]


def test_a_gpu_that_refuses_in_the_default_mode_is_still_an_error(nvidia_machine):
    result = probe(nvidia_machine, devices=2, states=".h")
    assert (result.status, result.found) == (1, [("driver/device-busy", "error", [1])])


@pytest.mark.parametrize(
    "raises",
    [
        "matmul 1 CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "attention 1 CUDA out of memory. Tried to allocate 2.00 MiB",
        "all_reduce 1 NCCL error: Cuda failure 2 'out of memory'",
    ],
)
def test_memory_that_runs_out_later_is_no_fault_either(nvidia_machine, raises):
    result = probe(nvidia_machine, devices=2, raises=raises)
    assert (result.status, result.found) == (0, [("driver/device-busy", "note", [1])])


@pytest.mark.parametrize(
    ("operation", "code"),
    [("matmul", "cuda-runtime/launch-failure"), ("peer", "cuda-runtime/peer-copy")],
)
def test_a_real_fault_is_laid_on_its_own_gpu_only(nvidia_machine, operation, code):
    raises = f"{operation} 1 CUDA error: unspecified launch failure"
    result = probe(nvidia_machine, devices=3, raises=raises)
    assert (result.status, result.found) == (1, [(code, "error", [1])])


def test_rocm_satisfies_require_gpu(rocm_machine):
    result = probe(rocm_machine, "--require-gpu", devices=2)
    assert (result.status, result.found) == (0, [])
    assert outcomes(result, "driver", "torch-kernel", "peer-copy", "all-reduce") == {"passed"}


def test_rocm_without_a_gpu_fails_only_where_one_is_required(rocm_machine):
    assert probe(rocm_machine, devices=0).status == 0
    result = probe(rocm_machine, "--require-gpu", devices=0)
    assert (result.status, codes(result.report)) == (1, ["driver/no-device"])
    assert "NVIDIA" not in result.stdout


def test_on_rocm_too_a_full_gpu_is_skipped(rocm_machine):
    result = probe(rocm_machine, devices=2, states="l.")
    assert (result.status, result.found) == (0, [("driver/device-busy", "note", [0])])
