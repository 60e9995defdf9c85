"""Builds small DLLs with mingw-w64, and runtimes that stand for a Windows machine."""

import shutil
import struct
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pefile
import pytest

from abicheck.kinds.platforms.windows.platform import bare_windows
from abicheck.kinds.table import KINDS
from abicheck.machine.disk import Disk
from abicheck.sources import wheels

_PREFIX = "x86_64-w64-mingw32-"
_VERSION = """1 VERSIONINFO FILEVERSION %d,%d,0,0
BEGIN BLOCK "VarFileInfo" BEGIN VALUE "Translation", 0x409, 1200 END END
"""

needs_mingw = pytest.mark.skipif(not shutil.which(_PREFIX + "gcc"), reason="needs mingw-w64")


def tool(name, *arguments, cwd=None):
    done = subprocess.run([_PREFIX + name, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def dll(path, exports=(), imports=None, *, delayed=None, forwards=None, version=None, source=""):
    """Builds a DLL with no C runtime, and returns its path. Its `run` calls every import.

    exports:          names; "#12" is an ordinal with no name
    imports, delayed: {DLL: [names]}
    forwards:         {name: "dll.name"}
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        inputs, used = [], []
        for option, dlls in (("-l", imports), ("-y", delayed)):
            for library, names in (dlls or {}).items():
                stem = f"in{len(inputs)}"
                lines = "\n".join(map(_entry, names))
                Path(work, f"{stem}.def").write_text(f"EXPORTS\n{lines}\n")
                tool("dlltool", "-D", library, "-d", f"{stem}.def", option, f"{stem}.a", cwd=work)
                inputs.append(f"{stem}.a")
                used += map(_symbol, names)
        if version:
            Path(work, "version.rc").write_text(_VERSION % version)
            tool("windres", "version.rc", "version.o", cwd=work)
            inputs.append("version.o")
        code = [f'.globl "{_symbol(name)}"\n"{_symbol(name)}": ret' for name in exports]
        calls = [f'call "{symbol}"' for symbol in used]
        run = [".globl run", "run: sub $40, %rsp", *calls, "add $40, %rsp", "ret"]
        Path(work, "code.s").write_text(
            "\n".join([".text", *code, *run, *_delay_table(delayed), ""])
        )
        Path(work, "main.c").write_text(source + "\nint start(void) { return 1; }\n")
        lines = [*map(_entry, exports), *(f'{k} = "{v}"' for k, v in (forwards or {}).items())]
        lines += ["delay_table"] if delayed else []
        Path(work, "out.def").write_text("\n".join(["EXPORTS", *lines, "run", ""]))
        inputs += ["-lmingwex", "-lmsvcrt", "-lkernel32"] if delayed else []
        options = ["-shared", "-nostdlib", "-s", "-Wl,-e,start", "-o", path]
        tool("gcc", *options, "main.c", "code.s", "out.def", *inputs, cwd=work)
    if delayed:
        pe = pefile.PE(data=path.read_bytes())
        table = next(s for s in pe.DIRECTORY_ENTRY_EXPORT.symbols if s.name == b"delay_table")
        pe.OPTIONAL_HEADER.DATA_DIRECTORY[13].VirtualAddress = table.address
        pe.write(str(path))
    return path


def _delay_table(delayed):
    """GNU ld makes delayed calls work, but leaves out the directory that MSVC's linker writes."""
    if not delayed:
        return []
    lines, data = [".data", ".globl delay_table", "delay_table:"], []
    for i, (library, names) in enumerate(delayed.items()):
        lines += [".long 1", f".rva dll{i}", ".long 0, 0", f".rva names{i}", ".long 0, 0, 0"]
        data += [f'dll{i}: .asciz "{library}"', f"names{i}:"]
        data += [*(f".rva name{i}_{j}\n.long 0" for j in range(len(names))), ".quad 0"]
        data += [f'name{i}_{j}: .short 0\n.asciz "{name}"' for j, name in enumerate(names)]
    return [*lines, ".zero 32", *data]


def dll_32(path):
    """An empty DLL for 32-bit x86."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "code.s").write_text("ret\n")
        tool("as", "--32", "code.s", "-o", "code.o", cwd=work)
        Path(work, "script").write_text("SECTIONS { .text __image_base__ + 0x1000 : { *(.text) } }")
        options = ["-m", "i386pe", "-T", "script", "-shared", "-s", "-e", "0"]
        tool("ld", *options, "code.o", "-o", path, cwd=work)
    return path


def _symbol(name):
    return name.replace("#", "ordinal")


def _entry(name):
    return f"{_symbol(name)} @{name[1:]} NONAME" if name.startswith("#") else f'"{name}"'


def patch(path, *, machine=None, linker=None):
    """Rewrites header fields that mingw-w64 for x86-64 cannot set."""
    data = bytearray(path.read_bytes())
    (signature,) = struct.unpack_from("<I", data, 0x3C)
    if machine:
        struct.pack_into("<H", data, signature + 4, machine)
    if linker:
        struct.pack_into("<BB", data, signature + 26, *linker)
    path.write_bytes(data)
    return path


def from_tags(*sites):
    """The Windows that win_amd64 wheels for Python 3.11 describe."""
    bare = bare_windows("win_amd64", "3.11")
    return wheels.with_packages(bare, list(map(str, sites)), [], Disk(), KINDS)


def machine(python, system_root, *sites, added=(), path=(), **variables):
    """A Windows whose folders are on this disk."""
    runtime = from_tags(*sites)
    home = {"image": f"{python}/python.exe", "prefix": str(python), "base_prefix": str(python)}
    return replace(
        runtime,
        python=runtime.python._replace(**home),
        search=runtime.search._replace(default_folders=tuple(map(str, added))),
        environment={"SYSTEMROOT": str(system_root), "PATH": ":".join(map(str, path)), **variables},
    )
