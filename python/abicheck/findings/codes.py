"""Every finding code, with what it means and what the rest of abicheck may assume about it.

To add a code, add a row beside the others of its family and run `python tools/findings_page.py`,
which writes docs/findings.md from this table. A healthy scan has no use for the table, so modules
that a scan loads import it inside the function that needs it.
"""

# ruff: noqa: E501

from __future__ import annotations

from typing import Literal, NamedTuple

from abicheck.findings import Severity


class Code(NamedTuple):
    meaning: str  # Markdown, like `fix`, with links relative to docs/
    fix: str  # the usual one; a finding carries the fix for its own case
    severity: Severity = "error"  # the usual one; `meaning` names the exceptions
    # The cheapest rebuild of a cache entry that cures it. Recompiling cures whatever relinking
    # does. None means that the same sources and flags would give the same fault again.
    cure: Literal["relink", "recompile"] | None = None
    # The binary loads, and only needs machine code for one more GPU.
    lacks_gpu_code: bool = False
    # A running job may have loaded by itself the library or symbol that a fresh interpreter lacks.
    job_may_supply: bool = False
    # The error number that Windows gives when this keeps a DLL from loading.
    windows_error: Literal[126, 127, 193, 1114] | None = None


# fmt: off
CODES = {
    "cxx-runtime/version-too-old": Code("It needs a `GLIBCXX_`, `CXXABI_` or other version that the copy of GCC's library which loads here lacks.", "Relink the cache entry, take the old copy out of `LD_LIBRARY_PATH`, update conda's copy, or preload a newer one.", cure="relink"),
    "cxx-runtime/missing-symbol": Code("It needs a symbol that the libstdc++ which loads lacks, with no version to show it: new headers, linked against an old library.", "Relink the cache entry, or have a newer libstdc++ load.", cure="relink"),
    "cxx-runtime/not-linked": Code("It uses libstdc++ without depending on it.", "Link with `g++`, not `gcc`.", cure="relink"),
    "cxx-runtime/probe-failed": Code("Code from this compiler does not work with the libstdc++ that loads.", "Use a matching compiler.", cure="relink"),
    "cxx-runtime/ranks-differ": Code("Some ranks load another libstdc++.", "Make the machines alike, or keep their caches apart.", "warning"),
    "cxx-runtime/two-openmp": Code("A log shows two OpenMP runtimes in one process, or MKL at odds with the one that loaded.", "Take the packages from one source; `KMP_DUPLICATE_LIB_OK` only silences the check."),

    "glibc/version-too-old": Code("It needs a newer `GLIBC_` version than this system's.", "Rebuild. Never upgrade glibc alone.", cure="recompile"),
    "glibc/missing-symbol": Code("It needs a symbol that this glibc lacks.", "Rebuild.", cure="recompile"),
    "glibc/executable-stack": Code("It asks for an executable stack, which `dlopen` refuses from glibc 2.41.", "`patchelf --clear-execstack`"),
    "glibc/static-tls": Code("Its thread-local data does not fit in the room kept for libraries opened later.", "Preload it."),
    "glibc/no-dlopen": Code("It was linked with `-z nodlopen`.", "Preload it."),

    "torch-abi/missing-symbol": Code("Built against another torch release. The needed signature is shown beside the offered one.", "Install the release made for this torch, or rebuild.", cure="recompile", windows_error=127),
    "torch-abi/other-variant": Code("It needs a torch library that this build lacks, such as CUDA's on a CPU torch.", "Install the release made for this torch, or rebuild.", cure="recompile", windows_error=126),
    "torch-abi/mixed-installation": Code("torch's own libraries are incomplete or come from different builds.", "Take the other torch out of `LD_LIBRARY_PATH`, or reinstall torch."),
    "torch-abi/cpu-only-torch": Code("The machine has an NVIDIA GPU, and torch is built without CUDA. A warning until it breaks a binary.", "Install a CUDA build.", cure="recompile"),
    "torch-abi/no-torch": Code("It needs torch, and the interpreter has none. `unknown` unless it is installed there.", "Pass the right `--python`.", windows_error=126),
    "torch-abi/torch-does-not-import": Code("It cannot be judged while `import torch` fails.", "Follow the finding about torch.", "note"),
    "torch-abi/import-fails": Code("`import torch` fails in a live check, and the files do not show why.", "What the error says.", cure="recompile"),
    "torch-abi/ranks-differ": Code("Some ranks have another torch.", "Use one environment.", "warning"),
    "torch-abi/pin-mismatch": Code("Its symbols resolve, but it uses torch's C++ ABI and [another release built it](packaging.md#which-torch-built-it), so it can crash. A warning where only its package's requirement says so.", "Install the release for this torch, or rebuild.", cure="recompile"),
    "torch-abi/crash": Code("A log shows a crash in native code, and no cause. An extension for another torch is one of several.", "Rebuild the extension in use; `PYTHONFAULTHANDLER=1` shows where it dies."),
    "torch-abi/hidden-failure": Code("A log shows operators that are missing because their library's load error was hidden.", "`abicheck scan` shows the error.", cure="recompile"),

    "cxx11-abi/mismatch": Code("The function exists, but with the other `_GLIBCXX_USE_CXX11_ABI`.", "Install the matching build, or rebuild.", cure="recompile"),

    "python-abi/wrong-tag": Code("Its name is tagged for another Python or platform, so `import` passes it over.", "Reinstall with this interpreter.", cure="recompile"),
    "python-abi/other-libpython": Code("It is linked to another release's libpython.", "Reinstall with this interpreter.", cure="recompile", windows_error=126),
    "python-abi/missing-symbol": Code("It uses a part of the C API that this Python lacks.", "Reinstall with this interpreter.", cure="recompile", windows_error=127),

    "numpy-abi/built-for-numpy-1": Code("It loads, then refuses the installed NumPy 2.", "Upgrade the package, rebuild, or install `numpy<2`.", cure="recompile"),
    "numpy-abi/mismatch": Code("It needs a newer NumPy than the installed one, or a log shows that it was built against another.", "Upgrade NumPy, or reinstall the package.", cure="recompile"),

    "cuda-libraries/missing": Code("One of NVIDIA's libraries is not found, often because it is another CUDA major's.", "Install the build for this torch, or NVIDIA's wheel in a folder of its own. A symlink to another major does not work.", cure="recompile", job_may_supply=True, windows_error=126),
    "cuda-libraries/shadowed": Code("`LD_LIBRARY_PATH` or `LD_PRELOAD` brings in another version. A warning where torch still imports.", "Take that entry out of the variable.", job_may_supply=True),
    "cuda-libraries/off-the-path": Code("A log shows a package that opens one of NVIDIA's libraries by name, and does not look where pip puts it.", "Add the wheel's folder to `LD_LIBRARY_PATH`."),
    "cuda-libraries/mixed-versions": Code("The copy that loads lacks a symbol or version that is needed.", "Install the NVIDIA wheels that torch pins, or rebuild.", cure="recompile", job_may_supply=True, windows_error=127),

    "driver/not-installed": Code("It needs a library of the NVIDIA driver, which is absent.", "Run it where the driver is; give a container `--gpus all`.", windows_error=126),
    "driver/no-answer": Code("NVML is installed, but failed, crashed or hung, so no GPU is known.", "See `nvidia-smi`; judge with `--gpu`.", "warning"),
    "driver/container": Code("A log shows a container that was not given the GPU, or a part of its driver.", "Set up NVIDIA's container toolkit, or ask for the missing capability."),
    "driver/stub": Code("The `libcuda` that loads is the toolkit's stub (error 34).", "Take `stubs` out of `LD_LIBRARY_PATH`."),
    "driver/too-old-for-runtime": Code("A CUDA call was refused for the driver's age, or its absence (errors 35, 36, 200).", "Update the driver, or use builds for an older CUDA."),
    "driver/device-busy": Code("The GPU is held by another process, or needs a reset (error 46). In `probe` a note, where [another job has the GPU](gpu.md#gpus-that-are-shared-split-or-mixed).", "`nvidia-smi`"),
    "driver/no-device": Code("The driver sees no GPU (error 100). In `probe` a note, unless `--require-gpu`.", "Check `CUDA_VISIBLE_DEVICES`."),
    "driver/mismatched-parts": Code("The driver's libraries and kernel module do not belong together (errors 221, 803).", "Reboot, or reinstall the driver."),
    "driver/ptx-too-new": Code("The only code for this GPU is PTX that the driver is too old to compile (error 222).", "Update the driver, or rebuild for this GPU.", cure="recompile", lacks_gpu_code=True),
    "driver/fabric-manager": Code("The NVSwitch fabric manager is stopped or mismatched (error 802).", "Start the matching one."),
    "driver/forward-compatibility": Code("CUDA's compat package is used on a GPU that does not allow it (error 804).", "Take it off the library path."),
    "driver/unknown-error": Code("CUDA error 999.", "Reload `nvidia_uvm`, or reboot."),
    "driver/not-working": Code("The driver alone fails a live check.", "Read its Xid reports."),
    "driver/ranks-differ": Code("Some ranks have another driver.", "Make the machines alike.", "warning"),

    "missing-library/not-found": Code("A needed library is not found. Every path tried is listed, and any copy nearby.", "Reinstall the package that lost it, add the copy's folder to `LD_LIBRARY_PATH`, or install it.", cure="recompile", job_may_supply=True, windows_error=126),
    "missing-library/opened-by-name": Code("A library that the package opens by name while it runs is not found. An error where the import, or the GPU's use, depends on it.", "Install that library.", "warning"),
    "missing-library/system-package": Code("A log shows that a package lacks a library or program of the system's, such as FFmpeg or EGL.", "Install the package that is named."),
    "missing-library/torch-not-imported": Code("A log shows one of torch's own libraries as missing.", "Import torch first.", cure="recompile", job_may_supply=True),

    "missing-symbol/undefined": Code("No library defines a symbol, and no other family explains it.", "Rebuild.", cure="recompile", job_may_supply=True, windows_error=127),
    "missing-symbol/other-package": Code("It needs symbols that the installed release of another package does not export.", "Install releases of the two that were made for each other.", cure="recompile", windows_error=127),
    "missing-symbol/not-linked": Code("A library in the process defines it, but the binary does not depend on that library.", "Link to it.", cure="recompile", job_may_supply=True),
    "missing-symbol/version": Code("The copy of a library that loads lacks a needed version.", "Stop the environment from forcing that copy in, or rebuild.", cure="recompile", job_may_supply=True),
    "missing-symbol/mkl-too-new": Code("It needs `iJIT_` symbols that MKL 2024.1 dropped.", "Install `mkl<2024.1`.", job_may_supply=True),

    "toolchain/no-compiler": Code("`$CXX`, or else `c++`, is not a working compiler.", "Set `CXX`, or install one.", "warning"),
    "toolchain/compiler-too-old": Code("It is older than torch's headers need.", "Set `CXX` to a newer one, or install one.", "warning"),
    "toolchain/compiler-too-new": Code("It is newer than the libstdc++ that loads, so its builds may not load.", "Set `CXX` to an older one, or start the job with `abicheck run`.", "warning"),
    "toolchain/no-ninja": Code("torch needs ninja to load any JIT extension.", "Install it.", "warning"),
    "toolchain/no-python-headers": Code("There is no `Python.h`.", "Install Python's development package.", "warning"),
    "toolchain/no-nvcc": Code("`CUDA_HOME` is unset and cannot be guessed, or has no nvcc.", "Set it, or install the toolkit.", "warning"),
    "toolchain/nvcc-mismatch": Code("nvcc is of another CUDA major than torch.", "Use the matching toolkit.", "warning"),
    "toolchain/host-compiler-too-new": Code("nvcc refuses this GCC.", "Set `CC` to an older `gcc`. Triton fails if it names `g++`.", "warning"),
    "toolchain/unsupported-architecture": Code("nvcc does not know an architecture that is asked for.", "Change `TORCH_CUDA_ARCH_LIST`.", "warning"),
    "toolchain/build-failed": Code("The C++ extension of `probe` does not compile or link.", "The fix of the warning before it, or the compiler's output."),
    "toolchain/cuda-build-failed": Code("The CUDA part of `probe`'s extension does not compile or link. A warning where there is no GPU.", "The fix of the warning before it, or the compiler's output."),
    "toolchain/probe-failed": Code("The probe extension was built, but does not work with this torch.", "Use the kind of compiler that built torch."),
    "toolchain/not-built": Code("A log shows a package without its compiled module.", "Reinstall it, and read the build's errors."),
    "toolchain/incomplete-toolkit": Code("A build lacks a header or a library of the CUDA toolkit. A warning in a scan.", "Install it, or point `CUDA_HOME` at a whole toolkit."),
    "toolchain/missing-dependency": Code("A log shows a build that lacks a header, library or tool from outside CUDA.", "Install the package that is named."),
    "toolchain/build-isolation": Code("A log shows a build that cannot see torch, because pip or uv runs it in an environment of its own.", "Repeat the install with `--no-build-isolation`."),
    "toolchain/old-source": Code("A log shows source code that uses what this torch, CUDA, Python or build tool has dropped.", "Make the change that is named, or use a release of the source's time."),
    "toolchain/no-c-compiler": Code("Triton is used here, and `$CC`, or else `gcc` or `clang`, is not a working C compiler.", "Set `CC`, or install GCC.", "warning"),
    "toolchain/no-libcuda": Code("Triton or FlashInfer links with the driver's libcuda, and would not find it.", "Set the variable given.", "warning"),
    "toolchain/triton-release": Code("Triton is not of the minor release that this torch goes with.", "Install that release.", "warning"),
    "toolchain/triton-ptxas": Code("The ptxas that Triton uses is missing, or does not suit this GPU, the driver or Triton itself. A warning in a scan.", "Set `TRITON_PTXAS_PATH`, or upgrade torch."),
    "toolchain/built-without-gpu": Code("A log shows that the CPU build of a package other than torch is installed.", "Install its GPU build."),

    "cpu-isa/flags": Code("The entry's flags ask for instructions that this CPU lacks. `-march=native` alone is no evidence.", "`abicheck repair`", cure="recompile"),
    "cpu-isa/level": Code("An ELF note asks for a higher x86-64 level than this CPU's.", "Rebuild.", cure="recompile"),
    "cpu-isa/illegal-instruction": Code("It was seen to die of SIGILL.", "Rebuild on this CPU.", cure="recompile"),
    "cpu-isa/ranks-differ": Code("Some ranks have other CPU features.", "Keep their caches apart.", "warning"),

    "jit-cache/stale": Code("Built before the present torch was installed, which rebuilds it [only if its sources or flags change](caches.md#after-an-upgrade-of-torch).", "`abicheck repair`", "warning", cure="recompile"),
    "jit-cache/half-built": Code("The last build left no library.", "`abicheck repair`", "warning", cure="recompile"),
    "jit-cache/damaged": Code("A file other than a library is empty, cut short or gone, and the library that keeps the cache does not mend that. A warning where it only costs speed.", "`abicheck repair`"),
    "jit-cache/compiled-again": Code("It will be compiled again on next use: Triton's files are damaged or were moved, or torch now compiles with other flags.", "None is needed.", "note"),
    "jit-cache/set-aside": Code("The command that built the library could not be found, so it was only set aside.", "Start the job with `abicheck run`.", "warning"),
    "jit-cache/dead-lock": Code("No process holds the lock, and this torch would wait on it for ever.", "`abicheck repair`"),
    "jit-cache/locked": Code("A lock whose holder cannot be checked, as on a network file system.", "If no job is building it, `abicheck repair --break-locks`.", "warning"),
    "jit-cache/building": Code("A running process holds the lock.", "Wait.", "note"),
    "jit-cache/unwritable": Code("You cannot write to the cache, and the library that keeps it takes a lock there even to load. A warning for Triton, which does not.", "Set the variable that moves the cache."),
    "jit-cache/repair-failed": Code("A repair or undo did not succeed, and the entry is as it was. The finding quotes the compiler or the system.", "What the output says."),
    "jit-cache/untrusted": Code("Another user owns the entry, or anyone may write to it, so its commands are not run.", "Close the folder, or use a cache of your own.", "warning"),
    "jit-cache/login-node": Code("The rebuild would be for this machine's CPU or GPU, and this looks like a login node.", "Repair inside a job.", "warning"),
    "jit-cache/other-runtime": Code("The entry was repaired for an unlike machine that shares this cache.", "Set the `TORCH_EXTENSIONS_DIR` given.", "warning"),
    "jit-cache/shared-by-machines": Code("A job on several machines keeps Triton's cache on a network file system.", "Set `TRITON_CACHE_DIR` to a local folder.", "warning"),
    "jit-cache/foreign": Code("The entry belongs to another interpreter or torch.", "Scan with that `--python`.", "note"),
    "jit-cache/other-engine": Code("A log shows a TensorRT engine, or a cached kernel, that was made for another release or GPU.", "Build it again here."),

    "windows-dll/only-on-path": Code("A needed DLL is on `PATH`, where Python 3.8 and later do not look (error 126).", "`os.add_dll_directory` before the import.", windows_error=126),
    "windows-dll/vc-runtime-missing": Code("A DLL of the Visual C++ runtime is absent (126).", "Install Microsoft's redistributable, or conda's `vc14_runtime`.", windows_error=126),
    "windows-dll/vc-runtime-too-old": Code("The copy that loads lacks an export (127).", "Install Microsoft's redistributable; rename a private copy that hides the system's.", windows_error=127),
    "windows-dll/old-msvcp140": Code("Code linked by MSVC 14.40 or later locks a mutex in an older `msvcp140.dll` (1114, or a crash).", "Install Microsoft's redistributable; rename a private copy that hides the system's.", windows_error=1114),
    "windows-dll/old-msvcp140-in-package": Code("A package ships such a copy, which breaks torch if the package is imported first.", "Import torch first.", "warning"),
    "windows-dll/developers-runtime": Code("It needs a debug runtime or `libomp140`, which only Visual Studio installs (126).", "Use a release build, or another release.", windows_error=126),
    "windows-dll/delay-load": Code("A delay-loaded DLL, or an export of it, is missing. It loads, and crashes if it makes that call.", "Put the DLL's folder on `PATH`.", "warning"),
    "windows-dll/not-found": Code("A log shows error 126, or a DLL failure of which no more can be told.", "`abicheck scan` names the DLL."),
    "windows-dll/missing-export": Code("A log shows error 127.", "`abicheck scan` names the function."),
    "windows-dll/bad-format": Code("A log shows error 193.", "`abicheck scan` names the file."),
    "windows-dll/init-failed": Code("A log shows error 1114.", "Update the Visual C++ runtime; import torch before Qt."),

    "wrong-platform/other-architecture": Code("Built for another CPU or word size.", "Reinstall or rebuild.", cure="recompile", windows_error=193),
    "wrong-platform/other-system": Code("Built for another operating system.", "Reinstall or rebuild.", cure="recompile", windows_error=193),
    "wrong-platform/other-libc": Code("Built for musl.", "Reinstall or rebuild.", cure="recompile"),
    "wrong-platform/no-build": Code("A log shows a package, or a part of one, that has no build for this system or Python.", "Use the port or the substitute that is named."),
    "wrong-platform/page-size": Code("Not aligned for this kernel's pages.", "Reinstall or rebuild.", cure="recompile"),
    "wrong-platform/truncated": Code("Empty, or cut short.", "Reinstall or rebuild.", cure="recompile", windows_error=193),
    "wrong-platform/corrupt": Code("Its headers or tables are damaged.", "Reinstall or rebuild.", cure="recompile", windows_error=193),
    "wrong-platform/broken-link": Code("A symlink that leads nowhere, or in a circle.", "Reinstall or rebuild.", cure="recompile"),
    "wrong-platform/not-a-library": Code("A program or an object file.", "Reinstall or rebuild.", cure="recompile"),
    "wrong-platform/not-a-binary": Code("Text, a linker script, an archive, a special file or a Git LFS pointer.", "Reinstall or rebuild, or `git lfs pull`.", cure="recompile", windows_error=193),
    "wrong-platform/over-limit": Code("It, or a library that it needs, is over a [limit](limits.md#limits-on-input), so it was not checked.", "None.", "note"),
    "wrong-platform/unreadable": Code("A file or folder could not be read, so it was not checked.", "Scan as a user who can read it.", "warning"),
    "wrong-platform/not-modelled": Code("There is no model of this system's loader, so the status is `unknown`.", "None.", "note"),

    "packaging/file-missing": Code("A file that the installer's record lists is gone. An error where the package then fails.", "Reinstall the package.", "warning"),
    "packaging/file-changed": Code("A file has another size or hash than the installer's record says. An error where the package then fails. `repair --packages` also uses it to say where it saved your copy of a file, and to name a link that it replaced or a conda script that it cannot undo.", "Reinstall the package.", "warning"),
    "packaging/file-overwritten": Code("Two distributions own one file with different contents. An error where something then fails.", "Uninstall one, then reinstall the other.", "warning"),
    "packaging/import-fails": Code("A real import of the package failed or crashed, and no other finding gives the reason. What the log rules know of the error is quoted.", "Meet an unmet requirement, or what the error says."),
    "packaging/requirement-unmet": Code("A package requires another, which is absent or of a release that it does not admit. An error where the package then fails.", "Install a release that it admits.", "warning"),
    "packaging/torch-gone": Code("torch is recorded as installed, or a package requires it, and its files are not there. An error where a package then fails.", "Install that torch again.", "warning"),
    "packaging/pip-over-conda": Code("pip has replaced a package that conda still records as its own. An error where a package then fails.", "Uninstall pip's copy, then have conda install its own again.", "note"),
    "packaging/repair-interrupted": Code("A `repair --packages` was cut short, or is still running, so the packages may be half replaced.", "`abicheck repair --packages --undo`"),
    "packaging/not-checked": Code("A check that was asked for could not be made, so `--strict` fails.", "What the message says.", "warning"),
    "packaging/release-mismatch": Code("A log shows two packages, or a package and its compiled module, whose releases were not made for each other.", "Install the pair that is named."),
    "packaging/restart-needed": Code("A log shows a process that holds modules from before an install.", "Restart the kernel."),
    "packaging/not-confirmed": Code("A real import settled nothing: it timed out, was killed from outside, or lacks a GPU that the scan only assumes.", "Try the import yourself.", "warning"),
    "packaging/no-cure": Code("`repair --packages` found no change that cures this package, and lists what it tried.", "Get a build from its makers, or uninstall it.", "warning"),
    "packaging/cure-failed": Code("A plan was declined, could not be installed, or failed its verification, so the packages are as they were.", "What the message says."),
    "packaging/still-fails": Code("`repair --packages` cured one fault of the package, and it or a public submodule now fails for another. The change stays.", "What the error says, or `--undo`."),
    "packaging/locked-project": Code("A project's tool would undo a change of packages, so none was made.", "Run the project's own command, as shown.", "warning"),
    "packaging/other-plan": Code("The next best plan to the one that is shown.", "Pass `--keep` to see it.", "note"),
    "packaging/shadowed-copy": Code("Two copies of a package are on `sys.path`. A warning where the one in `~/.local` wins.", "`export PYTHONNOUSERSITE=1`", "note"),
    "packaging/torch-range": Code("Requires-Dist admits a torch that lacks the binary's symbols, or that did not build a binary which uses the C++ ABI. A warning where the wheel's name states its torch, or where the wheel has a file per torch release and none for an admitted one.", "Narrow the requirement as shown."),
    "packaging/torch-range-open": Code("The binary uses torch's C++ ABI, and the requirement admits more than one minor release.", "Require the one that built it, or move to the stable ABI.", "warning"),
    "packaging/torch-undeclared": Code("The binary uses torch, which the wheel does not require. A warning where the package imports torch, the part is optional, or the name states its torch.", "Require the releases shown."),
    "packaging/torch-in-name": Code("It does not fit the torch in the wheel's name.", "Correct the name or the build."),
    "packaging/torch-other-build": Code("It has the C++ string ABI that PyPI's torch lacks, and the name does not say so. A warning where the version has a local label, or for one of several files per torch release.", "Build against PyPI's torch, or add `cxx11abiTRUE` or `FALSE`."),
    "packaging/torch-other-cuda": Code("It counts on torch for CUDA's libraries, and an admitted torch from PyPI brings another major's.", "Depend on NVIDIA's wheel, or name the CUDA.", "warning"),
    "packaging/torch-unsupported": Code("A torch release that [must be supported](packaging.md#configuration) is not admitted, or does not fit it.", "Build for that release."),
    "packaging/gpu-unsupported": Code("It has no code for a GPU that must be supported.", "Extend `TORCH_CUDA_ARCH_LIST`."),
    "packaging/cuda-in-name": Code("It needs another CUDA major than the name says, or the name says `cpu`.", "Correct the name or the build."),
    "packaging/cxx11abi-in-name": Code("It has the other `_GLIBCXX_USE_CXX11_ABI` than the name says.", "Correct the name or the build."),
    "packaging/python-tag": Code("It is for one Python, and the tag admits another.", "Build it for the tag's Python."),
    "packaging/abi3": Code("The tag admits many Pythons, and it calls what is not in the oldest one's stable ABI. A warning where a dependency's library may define the symbol.", "Define `Py_LIMITED_API`, or build a wheel per Python."),
    "packaging/platform-tag": Code("It is for another system, machine or C library than the tag. A note where a variant of it fits.", "Correct the tag."),
    "packaging/manylinux-tag": Code("It needs a newer glibc, libstdc++ or libgcc than the tag allows.", "Build in an older image, or raise the tag."),
    "packaging/undeclared-library": Code("It needs a library that neither the wheel, the platform nor a dependency supplies. Reported once per library: a warning for an optional part or a variant, and a note for a plug-in.", "Bundle it, or declare its wheel."),
    "packaging/library-out-of-reach": Code("A bundled library is on no RPATH, and no Python source names it.", "Add its folder, relative to `$ORIGIN`.", "warning"),
    "packaging/build-rpath": Code("Its RPATH names a folder of the build machine.", "Keep only `$ORIGIN` paths.", "warning"),
    "packaging/damaged-binary": Code("A binary or its GPU code is cut off or corrupt. A warning for a file that is only named like one, unless another binary needs it.", "Rebuild it, or leave it out."),
    "packaging/not-judged": Code("The wheel is for neither Linux nor Windows, or the binary is over a [limit](limits.md#limits-on-input).", "None.", "note"),

    "cuda-runtime/invalid-argument": Code("CUDA error 1: often too much shared memory for this GPU, or a bad copy.", "`CUDA_LAUNCH_BLOCKING=1`, `abicheck probe`"),
    "cuda-runtime/initialization": Code("CUDA error 3, most often after a fork.", "Start workers with spawn."),
    "cuda-runtime/launch-limits": Code("A launch is over the GPU's limits (errors 9 and 701), or the GPU does not keep them.", "Find the kernel."),
    "cuda-runtime/illegal-access": Code("A kernel made a bad access or ran a bad instruction (errors 700, 715, 716).", "Find the kernel."),
    "cuda-runtime/launch-failure": Code("A kernel died or was stopped (errors 702, 719).", "Read the driver's Xid reports."),
    "cuda-runtime/hardware": Code("Memory or an NVLink has failed (errors 214, 220).", "Report the machine."),
    "cuda-runtime/check-failed": Code("A live check crashed, hung or gave wrong output.", "Read the driver's Xid reports."),
    "cuda-runtime/peer-copy": Code("Copies between GPUs fail.", "Turn off PCIe ACS or the IOMMU; `NCCL_P2P_DISABLE=1`."),
    "cuda-runtime/attention": Code("An attention back end fails on this GPU.", "Upgrade torch, or turn that back end off."),
    "cuda-runtime/all-reduce": Code("NCCL fails. The finding says whether it works without NVLS or peer-to-peer.", "The variable that helped."),
    "cuda-runtime/rank-lost": Code("A rank gave no report.", "Probe its machine alone."),
    "cuda-runtime/memcpy-kind": Code("The kind of a copy is no `cudaMemcpyKind`.", "Use one that is."),
    "cuda-runtime/memcpy-size": Code("The size is negative, or was before it became a `size_t`.", "Compute it in 64 bits."),
    "cuda-runtime/memcpy-null": Code("A null pointer, or a tensor with no memory.", "Allocate or gather it."),
    "cuda-runtime/memcpy-overrun": Code("The copy runs past a storage or allocation. A warning where it only leaves a view.", "Copy less."),
    "cuda-runtime/memcpy-direction": Code("The kind contradicts where the memory is. A warning for pinned memory taken as the device's.", "Pass `cudaMemcpyDefault`."),
    "cuda-runtime/memcpy-overlap": Code("The two ranges overlap.", "Copy through a buffer.", "warning"),
    "cuda-runtime/memcpy-not-contiguous": Code("A tensor's bytes are not its elements in order.", "Use `Tensor.copy_`.", "warning"),
    "cuda-runtime/memcpy-not-checked": Code("What could not be told, and why.", "Pass tensors.", "note"),
    "cuda-runtime/library-call": Code("A log shows a failed call into cuBLAS, cuDNN or their kin.", "Rule out mixed libraries, then `CUDA_LAUNCH_BLOCKING=1`."),

    "gpu-arch/no-kernel-image": Code("It has [no code for the GPU](gpu.md#what-runs-where), or a launch found none (errors 98, 209, 218).", "`abicheck scan` names the binary; rebuild it, or install a build for that GPU.", cure="recompile", lacks_gpu_code=True),
    "gpu-arch/some-kernels-missing": Code("A part of it, or a lesser library of torch, has no code for the GPU.", "Rebuild it for that GPU.", "warning", cure="recompile"),
    "gpu-arch/unsupported-feature": Code("A log shows a kernel or data type that does not suit this GPU, however it is built.", "Choose the implementation or type that is named."),
    "gpu-arch/no-rocm-code": Code("A log shows a ROCm build with no code for this AMD GPU.", "Install a build for its gfx target, or name a close one in `HSA_OVERRIDE_GFX_VERSION`."),
    "gpu-arch/torch-first": Code("It has no code for the GPU, and neither has torch.", "Follow the finding about torch.", "note", cure="recompile"),
    "gpu-arch/corrupt-fat-binary": Code("The headers of its GPU code are damaged. A warning on a machine with no driver.", "Reinstall or rebuild it.", cure="recompile"),
    "gpu-arch/ranks-differ": Code("Some ranks have another GPU.", "Make the machines alike, or keep their caches apart.", "warning"),

    "bitsandbytes-setup/no-library": Code("The library that it [picks](packages.md#bitsandbytes) is absent, or it refuses the override. A warning where no GPU would be used.", "Set or clear `BNB_CUDA_VERSION`, or install a release that ships the library."),
    "bitsandbytes-setup/cpu-library": Code("It ends up on CPU code beside a GPU. A warning where torch cannot use that GPU either.", "Set or clear `BNB_CUDA_VERSION`, or install another release; reinstall it if the CPU library was copied over a CUDA one."),
    "bitsandbytes-setup/no-dll": Code("A release before 0.43, which holds only Linux libraries, is installed on Windows.", "Install a newer one."),
    "bitsandbytes-setup/missing-export": Code("Its library lacks a function that it looks up on import.", "Reinstall it."),
    "bitsandbytes-setup/other-release": Code("Its library lacks many of the functions that it names.", "Reinstall it, or rebuild from the installed release's source.", "warning"),
    "bitsandbytes-setup/build-failed": Code("`repair --source` could not build a sound library, and changed nothing.", "Follow the message."),
    "bitsandbytes-setup/probe-failed": Code("A 4-bit round trip or a paged optimizer step fails on a GPU where torch works.", "Run `abicheck scan`."),

    "not-abi/out-of-memory": Code("Memory ran out.", "A smaller batch or model."),
    "not-abi/no-such-device": Code("The program asks for a GPU that it was not given.", "Fewer ranks, or more GPUs."),
    "not-abi/index-assert": Code("An index is out of range: usually a token id or a label.", "Compare ids with the embedding's size."),
    "not-abi/network": Code("Ranks cannot reach each other.", "Name the interface, or free the port."),
    "not-abi/nothing-to-train": Code("No parameter in the optimizer gets a gradient.", "Prepare the model for k-bit training before adding adapters."),
    "not-abi/zero-vocabulary": Code("The vocabulary size is 0, after resizing embeddings under ZeRO-3.", "Upgrade transformers, or set the size again."),
    "not-abi/vocabulary-mismatch": Code("The embedding has fewer rows than the config has tokens.", "Resize the embeddings."),
    "not-abi/partitioned-weight": Code("A weight that ZeRO-3 has partitioned is used as if it were whole.", "Gather it first."),
    "not-abi/shared-memory": Code("`/dev/shm` is too small.", "A larger `--shm-size`."),
    "not-abi/killed": Code("The process was killed from outside.", "See whether memory ran out."),
    "not-abi/dtype": Code("Tensors have dtypes that do not fit.", "Cast, or use autocast."),
    "not-abi/device": Code("Tensors are on different devices.", "Move them."),
    "not-abi/shape": Code("Tensors have shapes that do not fit.", "Compare configuration, checkpoint and inputs."),
    "not-abi/missing-module": Code("A Python package is missing, or is another version.", "Install it."),
    "not-abi/forked-cuda": Code("CUDA is used in a process that was forked after CUDA had started.", "Start workers with spawn."),
    "not-abi/removed-api": Code("A package uses a name that another's installed release has dropped, or does not have yet.", "Install the release that is named."),
    "not-abi/unsupported-operation": Code("This back end, mode or setting does not offer what the program asks for.", "Change the setting that is named."),
    "not-abi/checkpoint": Code("A checkpoint is damaged, or torch refuses to load it.", "Download it again, or load it as shown."),
    "not-abi/system-limit": Code("A disk is full, or a limit on files, threads or locked memory is reached.", "Raise the limit that is named."),
    "not-abi/python-exception": Code("An ordinary exception, with nothing to suggest a binary.", "Read the traceback."),
}
# fmt: on
