"""Every diagnosis of a binary, root cause first."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module

from abicheck.diagnose import (
    cpu_isa,
    driver,
    gpu_arch,
    numpy_abi,
    python_abi,
)
from abicheck.diagnose.case import Case
from abicheck.diagnose.platform_diagnosis import diagnosis_of
from abicheck.diagnose.torch import torch_pin
from abicheck.findings import Finding

Diagnosis = Callable[[Case], Iterable[Finding]]


def _if_it_fails(module: str) -> Diagnosis:
    """For a module that only explains the loader's problems. A file with none never imports it."""
    return lambda case: () if case.resolution.loads else import_module(module).diagnose(case)


# A cause that would also bring the ones below it stands above them: a wheel for another torch
# usually lacks its CUDA libraries too. missing_library and missing_symbol take what is left.
DIAGNOSES: tuple[Diagnosis, ...] = (
    _if_it_fails("abicheck.diagnose.wrong_platform"),
    python_abi.diagnose,
    _if_it_fails("abicheck.diagnose.torch.torch_abi"),
    lambda case: diagnosis_of(case.scene).diagnose(case),
    cpu_isa.diagnose,
    _if_it_fails("abicheck.diagnose.cuda_libraries"),
    _if_it_fails("abicheck.diagnose.missing_library"),
    _if_it_fails("abicheck.diagnose.missing_symbol"),
    numpy_abi.diagnose,
    torch_pin.diagnose,
    driver.diagnose,
    gpu_arch.diagnose,
)


def diagnose(case: Case) -> list[Finding]:
    found = (finding for diagnosis in DIAGNOSES for finding in diagnosis(case))
    return [diagnosis_of(case.scene).annotated(finding, case) for finding in found]
