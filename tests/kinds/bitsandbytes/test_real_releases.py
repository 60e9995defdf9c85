"""The prediction against the real packages' own code, and the live check on the CPU back end."""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from abicheck.kinds.bitsandbytes import choice as selection
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.bitsandbytes import RELEASES
from abicheck.machine.disk import Disk
from abicheck.machine.runtime import Gpu, Torch
from abicheck.packages.installed import Installed
from abicheck.probe import child
from abicheck.sources.live.read import read_runtime

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("bitsandbytes")]

_ENVIRONMENT = dict(os.environ)  # pip's configuration may lie in the real home folder
_PLATFORMS = {"Linux": "manylinux_2_24_x86_64", "Windows": "win_amd64"}
_TORCHES = [(cuda, None) for cuda in ("11.6", "11.8", "12.0", "12.4", "12.7", "13.1", "14.0")]
_TORCHES += [(None, "6.1.40091"), (None, "7.1.25424")]
_GPUS = [[], [61], [89], [80, 70]]
_SETTINGS = [{}, *({"BNB_CUDA_VERSION": value} for value in ("121", "12.1", ""))]
_SETTINGS += [{"BNB_ROCM_VERSION": "72", "CUDA_VERSION": "120"}]
_OTHER_RULES = [
    "0.40.1",
    "0.42.0",
    "0.43.0",
    "0.44.1",
    "0.45.5",
    "0.46.1",
    "0.47.0",
    "0.48.2",
    "0.49.2",
]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    def release(version, system="Linux"):
        site = tmp_path_factory.getbasetemp() / f"bitsandbytes-{version}-{system}"
        if not site.exists():
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site]
            pip += ["--only-binary=:all:", "--platform", _PLATFORMS[system]]
            subprocess.run([*pip, f"bitsandbytes=={version}"], env=_ENVIRONMENT, check=True)
        return site / "bitsandbytes"

    return release


@pytest.mark.parametrize(
    ("version", "system"),
    [
        ("0.41.3", "Linux"),
        ("0.43.3", "Linux"),
        ("0.50.2", "Linux"),
        pytest.param("0.51.0", "Linux", marks=pytest.mark.exhaustive),
        *(pytest.param(v, "Linux", marks=pytest.mark.exhaustive) for v in _OTHER_RULES),
        *(pytest.param(v, "Windows", marks=pytest.mark.exhaustive) for v in ("0.43.3", "0.50.2")),
    ],
)
def test_the_predicted_library_is_the_one_opened(release, version, system):
    folder, base = release(version, system), read_runtime(sys.executable)
    names = selection.libraries_in(str(folder), Disk())
    cases = [
        {"cuda": cuda, "hip": hip, "gpus": gpus, "environment": variables, "system": system}
        for (cuda, hip), gpus, variables in itertools.product(_TORCHES, _GPUS, _SETTINGS)
        if gpus or not hip  # AMD's GPUs are not seen, so one is assumed
        if gpus or version != "0.40.1"  # a bug of its own ends the import
    ]

    def predicted(case):
        runtime = replace(
            base,
            platform=base.platform._replace(system="win32" if system == "Windows" else "linux"),
            torch=Torch("2.5.0", "", case["cuda"], case["hip"]),
            gpus=tuple(Gpu(Sm(number), "") for number in case["gpus"]),
            environment=case["environment"],
            driver=None,
            driver_fault=None,
        )
        return selection.pick(version, names, runtime, Installed(base.python, Disk())).loaded

    command = [sys.executable, Path(__file__).with_name("real_choice.py"), folder]
    real = json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))
    assert len(set(real)) > 3
    assert [(c, name) for c, name in zip(cases, real, strict=True) if predicted(c) != name] == []
    for row in (row for row in RELEASES if row.version == version):
        variants = filter(None, map(selection.variant_of, names))
        assert {v.digits for v in variants if v.backend == "cuda"} == set(row.cuda)


def test_the_live_checks_own_code_works_on_the_cpu(release, cpu_python):
    (result,) = child.ask(
        str(cpu_python),
        child.of_package("bitsandbytes"),
        {"device": 0, "kind": "cpu"},
        name="",
        timeout=300,
        variables={"PYTHONPATH": str(release("0.50.2").parent)},
    ).results
    assert result.result == "passed", result.detail
