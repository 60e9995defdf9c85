"""Prints the file that a real bitsandbytes opens in each case, given a stand-in torch."""

import contextlib
import ctypes
import importlib
import io
import json
import logging
import os
import platform
import sys
import types
import warnings
from unittest import mock


def choice(folder, cuda, hip, gpus, environment, system):
    torch = mock.MagicMock()
    torch.version.cuda, torch.version.hip, torch._C._has_xpu = cuda, hip, False
    torch.cuda.is_available = lambda: bool(gpus)
    torch.cuda.device_count = lambda: len(gpus)
    torch.cuda.device = int
    torch.cuda.get_device_capability = lambda index: divmod(gpus[index], 10)
    package = types.ModuleType("bitsandbytes")  # its __init__ would need the whole of torch
    package.__path__ = [folder]
    opened = []

    def load(path):
        opened.append(os.path.basename(path))
        return mock.MagicMock()

    with (
        mock.patch.dict(sys.modules, torch=torch, bitsandbytes=package),
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(ctypes.cdll, "LoadLibrary", load),
        mock.patch.object(platform, "system", return_value=system),
        mock.patch("subprocess.run", side_effect=FileNotFoundError),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(RuntimeError, AttributeError),  # how older releases give up
    ):
        importlib.import_module("bitsandbytes.cextension")
    return opened[-1] if opened else None


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    print(json.dumps([choice(sys.argv[1], **case) for case in json.load(sys.stdin)]))
