"""The system's own libraries are missing or too old: glibc, libstdc++, libpython and the rest."""

from __future__ import annotations

import re

from abicheck.findings import Fix
from abicheck.knowledge import gcc
from abicheck.knowledge.packages import SYSTEM_PACKAGES
from abicheck.knowledge.symbols import library_stem
from abicheck.knowledge.torch_wheels import comes_with_torch
from abicheck.logs.cures import packages, torch_builds
from abicheck.logs.cures.steps import apt, conda, either, fix, install, prepend
from abicheck.logs.incident import Incident
from abicheck.logs.spelling import joined
from abicheck.system.text import numbers

# The glibc of each long-lived release, oldest first.
_SYSTEMS_BY_GLIBC = (
    ((2, 28), "Ubuntu 20.04, Debian 10 or RHEL 8"),
    ((2, 31), "Ubuntu 20.04, Debian 11 or RHEL 9"),
    ((2, 34), "Ubuntu 22.04, Debian 12 or RHEL 9"),
    ((2, 35), "Ubuntu 22.04 or Debian 12"),
    ((2, 39), "Ubuntu 24.04 or Debian 13"),
)
# MKL's file names had no version before 2021, and ended in .so.1 during it.
_MKL_BY_VERSION = {"": "mkl<2021", ".1": "mkl=2021"}
_DROPPED_BY_SYSTEMS = {
    "libcrypto.so.1.1": "openssl=1.1",
    "libffi.so.6": "libffi=3.2",
    "libffi.so.7": "libffi=3.3",
    "libjpeg.so.8": "libjpeg-turbo",
    "libjpeg.so.9": "jpeg=9",
    "libssl.so.1.1": "openssl=1.1",
    "libtiff.so.5": "libtiff=4.4",
}
_OF_ROCM = r"lib(?:amdhip64|hip[a-z]+|roc[a-z]+|MIOpen|rccl|hsa-runtime64)"
_CONDAS_LIBRARIES = fix(
    "in a conda environment, put its own libraries on the search path",
    prepend("LD_LIBRARY_PATH", "${CONDA_PREFIX}/lib"),
)


def glibc(incident: Incident) -> Fix | None:
    if not incident.file or "torch_extensions" in incident.file:
        return None
    package, found = incident.package, re.search(r"GLIBC_(2\.\d+)", incident.finding.message)
    needed = numbers(found[1]) if found else (2, 32)
    names = next((names for has, names in _SYSTEMS_BY_GLIBC if has >= needed), "a current release")
    newer = Fix(
        f"run it on a newer system, or in a container of one: {names}. glibc cannot safely be "
        "upgraded by itself"
    )
    if package and (package.has_sdist or package.repository):
        return either(
            packages.conservative(package), packages.from_source(incident, package), newer
        )
    return either(
        newer, Fix("install an older release of its package, or compile it on this machine")
    )


def cxx_runtime(incident: Incident) -> Fix | None:
    finding, facts = incident.finding, incident.facts
    if finding.library != gcc.LIBSTDCXX or not finding.fix:
        return None
    release = re.search(r"\(GCC ([\d.]+)\)", finding.message)
    wanted = "libstdcxx-ng" + (f">={release[1]}" if release else "")
    loaded = re.search(r"(\S*)libstdc\+\+\.so\.6: version", incident.line)
    is_the_systems = bool(loaded and re.search(r"(?<!\w)/(?:usr/)?lib(?:64)?/", loaded[1][:12]))
    ways = (finding.fix, *finding.fix.alternatives)
    if any(command.startswith("conda") for way in ways for command in way.commands):
        return None
    if facts.is_conda:
        preload = [prepend("LD_PRELOAD", "${CONDA_PREFIX}/lib/libstdc++.so.6")]
        updated = fix(
            "update the conda environment's libstdc++"
            + (", and have it load before the system's" if is_the_systems else ""),
            conda(facts, wanted),
            *(preload if is_the_systems else ()),
        )
        is_cached = "torch_extensions" in incident.file
        return either(finding.fix, updated) if is_cached else either(updated, finding.fix)
    if "torch_extensions" in incident.file:
        return None
    from_ubuntu = fix(
        "install a newer libstdc++; on Ubuntu the toolchain archive has one",
        "sudo add-apt-repository -y ppa:ubuntu-toolchain-r/test",
        apt("--only-upgrade", "libstdc++6"),
    )
    from_conda = fix(
        "on any system, and without root, take conda-forge's libstdc++ and load it first",
        f"conda create -y -p \"${{HOME}}/libstdcxx\" -c conda-forge '{wanted}'",
        prepend("LD_PRELOAD", "${HOME}/libstdcxx/lib/libstdc++.so.6"),
    )
    in_conda = fix("in a conda environment, update its libstdc++", conda(facts, wanted))
    return either(
        None if is_the_systems or facts.site else in_conda,
        from_ubuntu if is_the_systems and not facts.is_on("redhat") else None,
        from_conda,
        Fix("compile its package on this machine, with the GCC whose libstdc++ Python loads"),
    )


def libpython(incident: Incident) -> Fix | None:
    """Where the log shows no other Python, the library is only absent or off the search path."""
    wanted = re.search(r"libpython(3\.\d+)", incident.line)
    if wanted is None or incident.facts.python not in (None, wanted[1]):
        return None
    systems = fix(f"install Python {wanted[1]}'s shared library", apt(f"libpython{wanted[1]}"))
    if incident.facts.is_conda:
        return _CONDAS_LIBRARIES
    return systems if incident.facts.site else either(_CONDAS_LIBRARIES, systems)


# From Ubuntu 24.04 and Debian 13 the package holds this under another name, with the same calls.
_RENAMED = {
    "libaio.so.1": fix(
        "if that leaves only libaio.so.1t64, as on Ubuntu 24.04, give it its old name too",
        'sudo ln -s libaio.so.1t64 "/usr/lib/$(uname -m)-linux-gnu/libaio.so.1"',
    )
}


def not_found(incident: Incident) -> Fix | None:
    facts, name = incident.facts, incident.finding.library or ""
    stem = library_stem(name)
    if stem.startswith("libpython"):
        return libpython(incident)
    if stem.startswith(("libav", "libsw")):
        return ffmpeg(incident)
    if stem.startswith("libnvinfer") and (major := numbers(name.partition(".so.")[2])):
        return fix(
            f"install TensorRT {major[0]}, and put its libraries on the search path",
            install(f"tensorrt=={major[0]}.*"),
            prepend("LD_LIBRARY_PATH", "${SITE}/tensorrt_libs"),
        )
    if stem.startswith("libmkl") and (cure := _part_of_mkl(incident, name)):
        return cure
    if stem.startswith("libcudss") and facts.is_on("jetson"):
        return fix(
            "install NVIDIA's cuDSS, and put it on the search path",
            install("--no-deps", "nvidia-cudss-cu12"),
            prepend("LD_LIBRARY_PATH", "${SITE}/nvidia/cu12/lib"),
        )
    if older := _DROPPED_BY_SYSTEMS.get(name):
        return fix(
            f"current systems no longer have {name}: take it from conda-forge, in a folder of its "
            "own. A link to another version of it is not safe",
            joined(
                ["conda", "create", "-y", "-p", f"${{HOME}}/{stem}", "-c", "conda-forge", older]
            ),
            prepend("LD_LIBRARY_PATH", f"${{HOME}}/{stem}/lib"),
        )._replace(alternatives=(Fix("install a newer build of the package that needs it"),))
    if re.match(_OF_ROCM, stem):
        return either(
            fix(
                "on an AMD GPU, install the ROCm of this version, and put it on the search path",
                prepend("LD_LIBRARY_PATH", "/opt/rocm/lib"),
            ),
            Fix("without an AMD GPU, replace the package's ROCm build with its CUDA or CPU build"),
        )
    if names := SYSTEM_PACKAGES.get(stem):
        debians = fix(f"install {names[0]}", "sudo apt-get update", apt(names[0]))
        condas = fix(f"without root, install conda-forge's {names[1]}", conda(facts, names[1]))
        if facts.system == "darwin":
            return fix(
                f"install {names[1]}", f"brew install {names[1]}".replace("llvm-openmp", "libomp")
            )
        return either(debians, _RENAMED.get(name), condas if facts.is_conda else None)
    if name and incident.is_in_torch and comes_with_torch(name):
        return torch_builds.reinstall(facts, "reinstall torch, which brings the libraries it needs")
    if name and facts.is_conda and facts.system == "linux":
        return either(incident.finding.fix, _CONDAS_LIBRARIES)
    return None


def _part_of_mkl(incident: Incident, name: str) -> Fix | None:
    facts, version = incident.facts, name.rpartition(".so")[2]
    if name.startswith("libmkl_sycl"):  # This part is for Intel's GPUs, and is not in `mkl`.
        oneapi = fix(
            "install the release of Intel's oneAPI Base Toolkit that the package was built for, "
            "and source its /opt/intel/oneapi/setvars.sh in the shell that starts Python",
        )
        summary = "reinstall torch's XPU build, which brings the libraries it needs"
        torchs = torch_builds.reinstall(facts, summary)
        return either(torchs, oneapi) if incident.is_in_torch else oneapi
    wanted = _MKL_BY_VERSION.get(version, "mkl<2024.1")
    condas = fix("install the MKL that has this library, with conda", conda(facts, wanted))
    if facts.is_conda:
        return condas
    # Colab's kernel cannot be started with another search path, but pip's folder is in ld.so.conf.
    is_colab = facts.is_on("colab")
    pips = fix(
        "install the MKL that has this library, and let the loader find it",
        install(wanted.replace("=2021", "==2021.*")),
        "sudo ldconfig" if is_colab else prepend("LD_LIBRARY_PATH", "${DATA}/lib"),
    )
    if facts.site and incident.is_in_torch and version not in _MKL_BY_VERSION:
        return None  # torch's XPU build installs this release itself.
    return pips if facts.site or is_colab else either(condas, pips)


def ffmpeg(incident: Incident) -> Fix | None:
    """Every release of torchcodec takes FFmpeg 7, but only its shared libraries will do."""
    facts = incident.facts
    condas = fix("install FFmpeg's shared libraries with conda", conda(facts, "ffmpeg<8"))
    if facts.is_conda:
        return condas
    if facts.system == "win32":
        return fix(
            "install a shared build of FFmpeg, as the usual static one has no DLLs, and pass its "
            "bin folder to os.add_dll_directory before the import",
            "winget install Gyan.FFmpeg.Shared",
        )
    if facts.system == "darwin":
        return fix(
            "install FFmpeg 7, and put its libraries on the search path",
            "brew install ffmpeg@7",
            'export DYLD_FALLBACK_LIBRARY_PATH="$(brew --prefix ffmpeg@7)/lib"',
        )
    return fix("install FFmpeg's shared libraries", "sudo apt-get update", apt("ffmpeg"))


def mkl(incident: Incident) -> Fix | None:
    """Only conda's builds of torch take MKL from outside."""
    return either(
        fix("go back to an MKL that has it", conda(incident.facts, "mkl<2024.1", channel=None)),
        fix("install that MKL with pip", install("mkl<2024.1")),
    )


def _library_in(incident: Incident) -> str | None:
    found = re.search(r"(?<![\w.:/+-])(/[\w./+-]+\.so[\d.]*): cannot ", incident.line)
    return found[1] if found and "..." not in found[1] else None


def static_tls(incident: Incident) -> Fix | None:
    path = _library_in(incident)
    return fix("load it before all others", prepend("LD_PRELOAD", path)) if path else None


def executable_stack(incident: Incident) -> Fix | None:
    """A rule that knows the package has an upgrade to offer, which is better than a patch."""
    own, paths = incident.finding.fix, list(filter(None, [_library_in(incident)]))
    if incident.near(r"lib(?:amdhip64|hiprtc)\.so: cannot"):
        paths = [f"${{SITE}}/torch/lib/lib{name}.so" for name in ("amdhip64", "hiprtc")]
    elif not paths and incident.near(r"libtorch_cpu\.so: cannot"):
        paths = ["${SITE}/torch/lib/libtorch_cpu.so"]
    if not paths or not own or any(" install " in command for command in own.commands):
        return None
    cleared = fix(
        "clear the flag, which is nearly always set by accident; this takes patchelf 0.18",
        joined(["patchelf", "--clear-execstack", *paths]),
    )
    return either(cleared, Fix("upgrade its package"), *own.alternatives)
