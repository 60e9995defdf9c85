"""DGL has one library for each patch release of torch, and its makers have stopped adding them.

Sources: its installation page, and the files in its wheels.
"""

from __future__ import annotations

from abicheck.findings import Fix
from abicheck.logs.cures import torch_builds
from abicheck.logs.cures.steps import fix, install
from abicheck.logs.incident import Incident
from abicheck.system.text import numbers

_LAST_TORCH = "2.4.0"
_ITS_PAGE = "https://data.dgl.ai/wheels/torch-2.4/cu121/repo.html"
# PyPI's last wheels for Windows and for macOS both have a library for this torch.
_TORCH_OF_PYPIS_WHEELS = "2.2.1"


def cure(incident: Incident) -> Fix | None:
    """Go back to a torch that DGL serves, where no wheel can fit the one that is installed."""
    facts = incident.facts
    if not incident.near(r"DGL C\+\+|Graphbolt C\+\+"):
        return None
    if facts.system in ("win32", "darwin"):
        return fix(
            "DGL no longer has new wheels for this system: go back to a torch that the last ones "
            "serve, which takes Python 3.12 or older",
            install(f"torch=={_TORCH_OF_PYPIS_WHEELS}", "torchvision", "torchaudio"),
            install("torchdata==0.7.1", "numpy<2"),
        )
    if numbers(facts.torch or "0") <= numbers(_LAST_TORCH):
        return None
    summary = f"go back to torch {_LAST_TORCH}, the last that DGL supports, and install its DGL"
    torchs = torch_builds.of_release(summary, _LAST_TORCH, "cu121")
    dgls = install("--force-reinstall", "--no-deps", "--no-index", "dgl", "--find-links", _ITS_PAGE)
    return fix(summary, *torchs.commands, dgls)
