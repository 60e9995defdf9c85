"""The distributions that conda-forge publishes under another name than PyPI does."""

from __future__ import annotations

_CONDA_NAMES = {
    "msgpack": "msgpack-python",
    "opencv-contrib-python": "py-opencv",
    "opencv-contrib-python-headless": "py-opencv",
    "opencv-python": "py-opencv",
    "opencv-python-headless": "py-opencv",
    "tables": "pytables",
    "torch": "pytorch",
    "torch-cluster": "pytorch_cluster",
    "torch-geometric": "pytorch_geometric",
    "torch-scatter": "pytorch_scatter",
    "torch-sparse": "pytorch_sparse",
    "torch-spline-conv": "pytorch_spline_conv",
}

# The folder of each of these packages in site-packages holds links to the files of others.
LINKED_INTO = {"pytorch": ("libtorch",)}


def conda_name(distribution: str) -> str:
    return _CONDA_NAMES.get(distribution, distribution)
