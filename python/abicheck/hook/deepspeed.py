"""The hook's wrappers for DeepSpeed: they check its prebuilt ops and the model, and only warn."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from .checks import faults_in
from .diagnoses import is_diagnosed, report_failure
from .errors import contained, say_once
from .mending import wrap
from .model import mistakes
from .sound import is_known_sound

_SUFFIXES = (".so", ".pyd")
_POSITIONAL = ("args", "model", "optimizer", "model_parameters")
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", "LOCAL_RANK")


def patch(deepspeed: Any) -> None:
    wrap(deepspeed, "initialize", _initialize)
    for name, module in list(sys.modules.items()):
        if name.endswith("op_builder.builder") and hasattr(module, "OpBuilder"):
            wrap(module.OpBuilder, "load", _load)


def _initialize(original: Any, *args: Any, **kwargs: Any) -> Any:
    with contained():
        if os.environ.get("LOCAL_RANK", "0") in ("0", "-1"):
            package = os.path.dirname(sys.modules["deepspeed"].__file__ or "")
            _check_prebuilt(os.path.join(package, "ops"))
    with contained("the model"):
        _check_model(args, kwargs)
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


def _check_model(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    given = {**dict(zip(_POSITIONAL, args)), **kwargs}
    rank = next(filter(None, map(os.environ.get, _RANK_VARIABLES)), "0")
    if rank not in ("0", "-1") or not hasattr(given.get("model"), "parameters"):
        return
    for found in mistakes(given["model"], _groups(given), training=_is_for_training(given)):
        say_once(found.code, f"warning: {found.message}  [{found.code}]\n  Fix: {found.fix}")


def _groups(given: Mapping[str, Any]) -> Any:
    if hasattr(given.get("optimizer"), "param_groups"):
        return given["optimizer"].param_groups
    listed = given.get("model_parameters")
    if not isinstance(listed, (list, tuple)) or not listed:
        return None  # looking into a generator would use it up
    groups = listed if isinstance(listed[0], dict) else [{"params": listed}]
    return groups if all(isinstance(g.get("params"), (list, tuple)) for g in groups) else None


def _is_for_training(given: Mapping[str, Any]) -> bool:
    """Return whether there is an optimizer. Frozen reference and teacher models have none."""
    if given.get("optimizer") is not None or given.get("model_parameters") is not None:
        return True
    config = given.get("config") or given.get("config_params")
    config = config or getattr(given.get("args"), "deepspeed_config", None)
    if isinstance(config, (str, os.PathLike)) and os.path.isfile(config):
        try:
            with open(config, encoding="utf-8") as file:
                config = json.load(file)
        except (OSError, ValueError):
            return False
    return isinstance(config, dict) and bool(config.get("optimizer"))
