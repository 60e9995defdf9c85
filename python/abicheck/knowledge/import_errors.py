"""The words by which a failed import shows that native code is at fault."""

import re

_CANNOT = r"(?:cannot|can't|could not|couldn't|unable to|failed to)"
_A_LIBRARY = r"(?:(?:shared|native|dynamic|\bC) librar|\blib(?!rar)\w|\.so\b|\.dll\b)"
_OF_A_MISSING_LIBRARY = (
    r"cannot open shared object file",
    # A package's own words, after it has looked for a library by name
    rf"{_CANNOT} (?:load|find|locate|open) .{{0,80}}{_A_LIBRARY}",
    rf"{_CANNOT} load .{{0,40}}\blibrary",
    r"library (?:was )?not found",
)
_OF_A_MISSING_OPERATOR = r"operator \S+::\S+ does not exist"
_PHRASES = (
    *_OF_A_MISSING_LIBRARY,
    # glibc's loader
    r"undefined symbol",
    r"version `[^']+' not found",
    r"symbol \S+ version \S+ not defined",
    r"static TLS block",
    r"cannot enable executable stack",
    r"invalid ELF header|wrong ELF class|file too short|failed to map segment",
    # Windows' loader
    r"DLL load failed",
    r"\[WinError (?:126|127|193|1114)\]",
    r"or one of its dependencies",
    # Python, about an extension module
    r"dynamic module does not define",
    r"module was compiled for Python",
    # NumPy's and Cython's checks of layouts
    r"may indicate binary incompatibility",
    r"_ARRAY_API not found|multiarray failed to import|compiled using NumPy 1",
    r"compiled against (?:ABI|API|NumPy C-API) version",
    # torch, after a library of operators has failed to load, or beside one for another CUDA
    _OF_A_MISSING_OPERATOR,
    r"compiled with different CUDA",
)

NATIVE_FAILURE = re.compile("|".join(_PHRASES), re.IGNORECASE)
# An optional part of a package fails in these ways on a machine that has no use for it.
MISSING_PART = re.compile("|".join((*_OF_A_MISSING_LIBRARY, _OF_A_MISSING_OPERATOR)), re.IGNORECASE)
# A module for another system fails for want of these parts of the standard library.
OTHER_SYSTEM = re.compile(
    r"(?:import name|module named|no attribute) '(?:[\w.]+\.)?_?(?:"
    r"winreg|winapi|winsound|msvcrt|overlapped|windll|oledll|WinDLL|OleDLL|WinError|WINFUNCTYPE|"
    r"HRESULT|scproxy|fcntl|termios|pwd|grp|posix|curses)'"
)
# On a machine without NVIDIA's driver, these say nothing of a machine that has one.
DRIVER_LIBRARY = re.compile(r"\b(?:libcuda\.so|libnvidia-[\w-]+\.so|nvcuda\.dll|nvml\.dll)")
# What torch and Triton raise when a package asks for a GPU while it is being imported.
NO_GPU = re.compile("Found no NVIDIA driver|No CUDA GPUs are available|0 active drivers")
