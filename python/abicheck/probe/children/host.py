"""The checks that need no GPU. They share one child, since each would import torch."""

from __future__ import annotations

from .protocol import check


def _import_torch() -> str:
    import torch

    return f"torch {torch.__version__}"


def main(path: str | None) -> None:
    if check("torch-import", _import_torch):
        from . import extension_host  # It imports torch.

        extension_host.main(path)
