"""Ops that were built into DeepSpeed's wheel. They have no JIT fallback, so none is repaired."""

from __future__ import annotations

import os
import sys
from typing import Any

from .checks import faults_in
from .deepspeed_model import warn
from .diagnoses import is_diagnosed, report_failure
from .errors import contained, say_once
from .mending import wrap
from .sound import is_known_sound

_SUFFIXES = (".so", ".pyd")


def patch(deepspeed: Any) -> None:
    wrap(deepspeed, "initialize", _initialize)
    for name, module in list(sys.modules.items()):
        if name.endswith("op_builder.builder") and hasattr(module, "OpBuilder"):
            wrap(module.OpBuilder, "load", _load)


def _initialize(original: Any, *args: Any, **kwargs: Any) -> Any:
    with contained():
        if os.environ.get("LOCAL_RANK", "0") in ("0", "-1"):
            _check_prebuilt(os.path.join(sys.modules["deepspeed"].__path__[0], "ops"))
    with contained("the model"):
        warn(args, kwargs)
    return original(*args, **kwargs)


def _check_prebuilt(folder: str) -> None:
    paths = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
    unchecked = [path for path in paths if path.endswith(_SUFFIXES) and not is_known_sound(path)]
    faults = faults_in(unchecked).values() if unchecked else ()
    diagnoses = [fault.diagnosis for fault in faults if fault.is_error]
    if diagnoses:
        say_once(
            folder, f"{len(diagnoses)} of DeepSpeed's prebuilt ops may not load\n{diagnoses[0]}"
        )


def _load(original: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(*args, **kwargs)
    except ImportError as error:
        fault, path = None, error.path or ""
        if not is_diagnosed(error) and path.endswith(_SUFFIXES):
            with contained():
                fault = faults_in([path]).get(path)
        if fault and fault.is_error:
            report_failure(error, path, fault.diagnosis)
        raise
