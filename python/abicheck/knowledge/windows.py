"""Tells from its name who supplies a DLL.

Sources: the System32 of Wine 8, which mirrors Windows', and the imports of PyTorch's, NVIDIA's and
conda-forge's Windows packages.
"""

import re

from abicheck.system.text import numbers

# Windows maps these at boot, so a copy elsewhere is never loaded in their place.
_KNOWN = """
    advapi32 bcrypt bcryptprimitives cfgmgr32 combase comdlg32 crypt32 gdi32 gdiplus imagehlp imm32
    kernel32 kernelbase msctf msvcrt normaliz nsi ntdll ole32 oleaut32 psapi rpcrt4 sechost
    setupapi shcore shell32 shlwapi ucrtbase user32 wintrust wldap32 ws2_32
"""
_SYSTEM = """
    aclui activeds amsi authz avicap32 avifil32 avrt bluetoothapis cabinet clusapi comctl32 credui
    cryptbase cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d8 d3d9 d3dcompiler_47 dbgeng dbghelp
    dciman32 dcomp ddraw dhcpcsvc dhcpcsvc6 dinput dinput8 dnsapi dsound dwmapi dwrite dxcore dxgi
    dxva2 esent evr faultrep fltlib fontsub fwpuclnt glu32 hid httpapi icu icuin icuuc iphlpapi
    ksuser ktmw32 loadperf lz32 mapi32 mf mfplat mfplay mfreadwrite mgmtapi mmdevapi mpr mprapi
    msacm32 msasn1 mscms mscoree msdelta msdmo msftedit msi msimg32 msvcp_win msvfw32 mswsock ncrypt
    netapi32 netutils newdev ntdsapi odbc32 odbccp32 oleacc oledlg opengl32 pdh powrprof prntvpt
    propsys quartz query qwave rasapi32 rasdlg resutils rstrtmgr rtworkq samlib secur32 sensapi sfc
    shfolder slc snmpapi srvcli sspicli t2embed tapi32 tbs tdh traffic uiautomationcore urlmon
    userenv usp10 uxtheme version virtdisk vssapi webservices websocket wer wevtapi wimgapi
    windowscodecs winhttp wininet winmm winscard winsta winusb wlanapi wsdapi wsnmp32 wsock32
    wtsapi32 xinput1_4 xinput9_1_0 xmllite xolehlp
"""
KNOWN_DLLS = frozenset(f"{name}.dll" for name in _KNOWN.split())
SYSTEM_DLLS = frozenset({"winspool.drv", *(f"{name}.dll" for name in _SYSTEM.split())})

# A graphics driver puts these into System32.
DRIVER_DLLS = frozenset(
    {"nvcuda.dll", "nvml.dll", "nvapi64.dll", "nvcuvid.dll", "nvencodeapi64.dll", "opencl.dll"}
)

CXX_LIBRARY = "msvcp140.dll"
SHIPPED_WITH_PYTHON = ("vcruntime140.dll", "vcruntime140_1.dll")
LOADED_BY_TORCH = ("vcruntime140.dll", CXX_LIBRARY, "vcruntime140_1.dll")

# From this toolset std::mutex is initialised at compile time, in a way that older copies of
# msvcp140.dll crash on. Code that opts out still calls the library's initialiser.
CONSTEXPR_MUTEX = (14, 40)
LOCKS_A_MUTEX, INITIALISES_A_MUTEX = "_Mtx_lock", "_Mtx_init_in_situ"

REDISTRIBUTABLE_NAMES = {"x86_64": "x64", "aarch64": "arm64", "i686": "x86"}

_VC_RUNTIME = r"(?:vcruntime|msvcp|concrt|vcomp|vcamp|vccorlib|mfc)140u?(?:_[a-z\d_]+)?\.dll"
_DEVELOPERS_ONLY = (
    r"(?:vcruntime|msvcp|msvcr|concrt|vcomp)\d+(?:_\d|_threads)?d(?:_[a-z_]+)?\.dll"
    r"|ucrtbased\.dll|libomp140d?\.\w+\.dll"
)


def is_api_set(name: str) -> bool:
    return name.lower().startswith(("api-ms-", "ext-ms-"))


def is_vc_runtime(name: str) -> bool:
    """Return whether the DLL is in the Visual C++ Redistributable, of 2015 or later."""
    return bool(re.fullmatch(_VC_RUNTIME, name.lower())) and not is_developers_only(name)


def is_developers_only(name: str) -> bool:
    """Return whether the DLL comes only with Visual Studio, and is in no redistributable."""
    return bool(re.fullmatch(_DEVELOPERS_ONLY, name.lower()))


def requirement_for(name: str) -> str | None:
    """Return what torch 2.3 requires, for a DLL that this puts into the prefix's Library\\bin."""
    return "mkl<=2021.4.0,>=2021.1.1" if name.lower().startswith("mkl_") else None


def python_dlls(version: str, free_threaded: bool) -> tuple[str, str]:
    """Return the names of the interpreter's own DLL and of the stable ABI's DLL."""
    major, minor = numbers(version)[:2]
    mark = "t" if free_threaded else ""
    return f"python{major}{minor}{mark}.dll", f"python{major}{mark}.dll"
