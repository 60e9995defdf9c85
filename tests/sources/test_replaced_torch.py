"""`--torch` judges what is built on torch, and nothing of the torch that it would replace."""

import json

from support import EXT_SUFFIX, extension, library, scan
from support.snippets import uses

GONE = uses("_ZN3c104goneEv")


def test_no_file_of_the_installed_torch_is_judged(venv):
    lib = venv.install_torch("2.5.1", c10="namespace c10 { void gone() {} }")
    needs = [lib / "libc10.so"]
    extension(venv.site / f"functorch/_C{EXT_SUFFIX}", GONE, needs=needs)
    info = venv.install("torch", "2.5.1", {"functorch/__init__.py": ""}, installer="conda")
    (info / "RECORD").unlink()  # conda's torch has only an egg-info.
    (info / "top_level.txt").write_text("functorch\ntorch\n")
    (lib / "libtorch_cuda.so").symlink_to(
        library(venv.root / "lib/libtorch_cuda.so", GONE, needs=needs)
    )
    library(venv.root / "lib/libshm.so", GONE, needs=needs)
    record = {"name": "libtorch", "version": "2.5.1"}
    record["paths_data"] = {"paths": [{"_path": "lib/libshm.so"}]}
    (venv.root / "conda-meta").mkdir()
    (venv.root / "conda-meta/libtorch-2.5.1-0.json").write_text(json.dumps(record))
    own = extension(venv.site / f"pkg/mod{EXT_SUFFIX}", GONE, needs=needs)
    venv.install("pkg", files={"pkg/__init__.py": "from . import mod"})
    for paths in ([], [venv.root / "lib"]):
        found = scan(*paths, "--torch", "2.13", python=venv.python).binary()
        assert (found["path"], found["status"]) == (str(own), "broken")
