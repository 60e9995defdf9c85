"""What is run next, and what is concluded, given the children's answers."""

from dataclasses import replace

import pytest

from abicheck.probe import child, extension
from abicheck.probe.child import Answer, Result
from abicheck.probe.local import LocalProbe
from abicheck.probe.session import Settings
from abicheck.sources.live.read import read_runtime
from support import Venv
from support.scenes import scene_with


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    venv = Venv(tmp_path_factory.mktemp("env"))
    venv.install_torch("2.14.1+cu130", cuda="13.0")
    return replace(read_runtime(str(venv.python)), gpus=(), driver=None)


@pytest.fixture
def probe(runtime, monkeypatch):
    """Two GPUs, on which every check passes unless `fails` gives its error."""

    def run(fails):
        def ask(python, module, arguments, *, name, timeout, variables=None):
            more = {"driver-copy": ["driver-launch"], "torch-import": ["torch-extension"]}
            device, found = arguments.get("device"), []
            for check in [name, *more.get(name, [])]:
                error = fails(check, {**arguments, **(variables or {})})
                found.append(Result(check, "failed" if error else "passed", error or "", device))
            return Answer(found, {"devices": [{"name": "A", "identity": uuid} for uuid in "ab"]})

        monkeypatch.setattr(child, "ask", ask)
        monkeypatch.setattr(
            extension, "build", lambda *_: extension.Build("x.so", True, "", False, ())
        )
        local = LocalProbe(scene_with(runtime), Settings())
        local.run()
        return local.report()

    return run


LAUNCH_FAILURE = "RuntimeError: CUDA error: unspecified launch failure"


@pytest.mark.parametrize("cure", ["NCCL_NVLS_ENABLE", "NCCL_P2P_DISABLE", None])
def test_a_failed_all_reduce_is_narrowed_down(probe, cure):
    report = probe(
        lambda check, given: check == "all-reduce" and cure not in given and LAUNCH_FAILURE
    )
    (finding,) = report.findings
    assert (finding.code, finding.devices) == ("cuda-runtime/all-reduce", (0, 1))
    assert finding.fix.commands[0].split()[-1].startswith(cure or "NCCL_DEBUG")


def test_one_failing_attention_back_end_is_named_and_the_driver_ruled_out(probe):
    error = "efficient attention at head size 128 in torch.float16: CUDA error: invalid argument"
    report = probe(lambda check, given: given.get("backend") == "efficient" and error)
    (finding,) = report.findings
    assert finding.code == "cuda-runtime/attention"
    assert dict(finding.evidence).keys() == {"attention", "ruled out", "means"}
    assert [check.name for check in report.checks if check.result == "failed"] == ["attention"]


def test_a_device_that_the_driver_cannot_use_is_not_given_to_torch(probe):
    seen = []

    def fails(check, given):
        seen.append((check, given.get("device")))
        return (check, given.get("device")) == ("driver-launch", 1) and LAUNCH_FAILURE

    assert [finding.devices for finding in probe(fails).findings] == [(1,)]
    assert [device for check, device in seen if check == "torch-kernel"] == [0]
