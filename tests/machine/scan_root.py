"""Scans the machine whose root is the folder given, and prints the verdicts and the JSON."""

import hashlib  # noqa: F401 - OpenSSL reads its settings as it loads, which is no part of a scan
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from abicheck.kinds.table import KINDS
from abicheck.machine import Machine, frameworks
from abicheck.machine.root import RootFiles
from abicheck.machine.runtime import Account, Host, Python, Runtime, Search
from abicheck.report.as_json import render
from abicheck.scanning.fulfil import fulfil
from abicheck.sources.request import Request

version = "{}.{}".format(*sys.version_info)
sites = (f"/opt/env/lib/python{version}/site-packages",)
files = RootFiles(sys.argv[1])
os.path.exists("/the-scan-begins")
runtime = Runtime(
    Python(
        "/opt/env/bin/python", "/usr/bin/python3", f"{version}.0", "/opt/env", "/usr",
        tuple(EXTENSION_SUFFIXES), sites, sites, None,
    ),
    Host("linux", os.uname().machine, "2.36"),
    Search(default_folders=("/usr/lib",)),
    frameworks.read_torch(f"{sites[0]}/torch", sites, files),
    None,
    {"PATH": "/usr/bin", "LD_LIBRARY_PATH": "relative"},
    account=Account("job", "/home/job"),
)  # fmt: skip
for request in (Request(), Request([f"{sites[0]}/leaves", "/opt/env/include", "/home/job"])):
    report = fulfil(request, Machine(runtime, files, None), KINDS, None)
    print(*(f"{binary.path} {binary.status}" for binary in report.binaries), sep="\n")
    print(render(report))
