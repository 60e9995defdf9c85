"""`check_model` on what `deepspeed.initialize` is given. It only warns."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from .errors import say_once
from .model import mistakes

_POSITIONAL = ("args", "model", "optimizer", "model_parameters")
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", "LOCAL_RANK")


def warn(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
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
