"""Getting the build of torch that suits the GPU and the driver."""

from __future__ import annotations

from abicheck.findings import Fix
from abicheck.knowledge import gpus
from abicheck.knowledge.torch_wheels import TORCH_INDEX, has_wheels, index_for
from abicheck.logs.cures.steps import AGAIN, either, export, fix, install, uninstall
from abicheck.logs.facts import Facts
from abicheck.logs.incident import Incident
from abicheck.logs.variables import build_of, release_of
from abicheck.system.text import numbers

_FAMILY = ("torch", "torchvision", "torchaudio")
_JETSON_INDEX = "https://pypi.jetson-ai-lab.io/jp6/cu126"
# That index has wheels for the Python of JetPack 6 alone, and only the Orin runs that JetPack.
_PYTHON_OF_JETPACK_6 = "3.10"
_ANOTHER_JETPACK = r"(?i)jetpack[ :v]{0,3}[457]|\b(?:xavier|tx[12]|thor)\b|jetson[ -]nano"
_BLACKWELL, _TURING, _OLDEST_IN_TORCH_2 = 100, 75, 37
_AMPERE, _HOPPER, _OLDEST_PYTHON_OF_TORCH_2 = 80, 90, 8
# The CUDA 11 build of each torch 1, which runs on Ampere and Ada. Projects often need that torch.
_AMPERE_BUILD_OF_TORCH_1 = {7: "cu110", 8: "cu111", 9: "cu111", 10: "cu113", 11: "cu113"}
_AMPERE_BUILD_OF_TORCH_1 |= {12: "cu116", 13: "cu117"}
_NEED_CUDA_13 = (103, 110, 121)
# The driver's branch for each CUDA major that a message can name.
_BRANCH_OF_CUDA = {11: "470", 12: "535", 13: "580"}


def label_for(facts: Facts, gpu: int | None, driver: str | None = None) -> str | None:
    """Choose an index. Without the driver's version, take the CUDA that most drivers can run."""
    driver = driver or facts.driver
    python = numbers(facts.python)[1] if facts.python else None
    if python and python < _OLDEST_PYTHON_OF_TORCH_2:
        return ("cu117" if python == 7 else "cu113") if (gpu or 0) < _HOPPER else None
    if gpu in _NEED_CUDA_13:
        return "cu130"
    if driver is None and has_wheels("2.8", python or 12) and (gpu or _TURING) >= _TURING:
        return "cu128"
    build = gpus.torch_build_for([gpu or 80], driver, facts.system or "linux", python)
    return build.label if build else None


def from_index(facts: Facts, summary: str, label: str) -> Fix:
    """Keep torch's release if that index has it, since other packages may be built for it."""
    if facts.is_on("jetson"):
        return for_jetson(facts)
    release = (facts.torch or "").partition("+")[0]
    is_there = release.replace(".", "").isdigit() and gpus.torch_build(label, release)
    wanted = (f"torch=={release}" if is_there else "torch", *_FAMILY[1:])
    return fix(summary, uninstall(*_FAMILY), install(*wanted, "--index-url", TORCH_INDEX + label))


def for_jetson(facts: Facts) -> Fix:
    is_another = facts.shows(_ANOTHER_JETPACK) and not facts.shows(r"(?i)jetpack[ :v]{0,3}6")
    if is_another or facts.python not in (None, _PYTHON_OF_JETPACK_6):
        return Fix(
            "install the torch that NVIDIA built for exactly this JetPack, with the JetPack's own "
            "Python, and compile torchvision against it. /etc/nv_tegra_release has the release, "
            'and NVIDIA\'s page "PyTorch for Jetson" lists the wheels'
        )
    return fix(
        "install torch and torchvision as built for Jetson, since PyPI's are not; this index is "
        "for JetPack 6",
        uninstall(*_FAMILY),
        install(*_FAMILY[:2], "--index-url", _JETSON_INDEX),
    )


def beside_a_special_torch(facts: Facts, name: str) -> Fix:
    """No released wheel fits a nightly torch, a container's or a Jetson's."""
    if facts.is_on("jetson"):
        return for_jetson(facts)
    if ".dev" not in (facts.torch or ""):
        return Fix(
            f"torch {facts.torch} is a vendor's or a source build, which no wheel of {name} fits: "
            f"take {name} from where torch came from, or compile it with --no-build-isolation"
        )
    wanted, index = dict.fromkeys((*_FAMILY, name)), f"{TORCH_INDEX}nightly/${{BUILD}}"
    return fix(
        f"install torch and {name} from the same night's builds",
        install("--pre", "--force-reinstall", *wanted, "--index-url", index),
    )


def for_the_gpu(facts: Facts) -> Fix | None:
    gpu = facts.gpu
    if gpu is None:
        return None
    major, minor, *_ = (*numbers(facts.torch or ""), 0, 0)
    if major == 1 and _AMPERE <= gpu < _HOPPER and (old := _AMPERE_BUILD_OF_TORCH_1.get(minor)):
        return same_release_from(f"install this torch's {old} build, which runs on sm_{gpu}", old)
    if gpu < _OLDEST_IN_TORCH_2 or not (label := label_for(facts, gpu)):
        return Fix(
            f"no current torch runs on sm_{gpu}: use the CPU or another GPU, or compile torch 1 "
            f"with TORCH_CUDA_ARCH_LIST={gpu / 10}"
            if gpu < _AMPERE
            else f"torch for sm_{gpu} needs a newer Python or driver than these: make an "
            "environment with Python 3.11, update the driver, and install torch's cu128 build"
        )
    return from_index(facts, f"install torch's {label} build, which has code for sm_{gpu}", label)


def knowing_the_gpu(facts: Facts) -> Fix | None:
    """To compile for a GPU, torch must know its architecture. Running on it is not enough."""
    if facts.is_on("jetson"):
        return for_jetson(facts)
    label = label_for(facts, facts.gpu)
    if label is None:
        return for_the_gpu(facts)
    gpu = f"sm_{facts.gpu}" if facts.gpu else "newer GPUs"
    summary = f"upgrade to torch's {label} build, which knows {gpu}"
    return fix(summary, uninstall(*_FAMILY), install(*_FAMILY, "--index-url", TORCH_INDEX + label))


def for_an_unknown_gpu(facts: Facts) -> Fix | None:
    """Old builds of torch lack only the newest GPUs, and new builds only the oldest."""
    if numbers(facts.cuda or "") >= (12, 8):
        label, gpus_served = "cu126", "a GTX 10, a V100 or an older GPU"
    else:
        label, gpus_served = "cu128", "an RTX 50; for a GTX 10 or a V100 write cu126"
    torchs = (
        "if `torch.ones(1).cuda() + 1` fails too, torch lacks the code (otherwise an extension "
        f"does): install its {label} build, which is for {gpus_served}"
    )
    extension = fix(
        "if that line works, compile the extension for this GPU: in its source folder, delete "
        "`build`, and run this",
        export("TORCH_CUDA_ARCH_LIST", "${CAPABILITY}"),
        install("--no-build-isolation", *AGAIN, "."),
    )
    return either(from_index(facts, torchs, label), extension)


def has_code_for_the_gpu(facts: Facts) -> bool | None:
    """Return whether the log's torch runs on the log's GPU, if it shows both."""
    if facts.gpu is None:
        return None
    label = build_of(facts) or ""
    build = gpus.torch_build(label, facts.torch) if facts.torch else None
    if build:
        return facts.gpu in build.gpus
    if facts.gpu >= _AMPERE and (
        numbers(facts.cuda or "11") < (11,) or numbers(facts.torch or "2") < (1, 7)
    ):
        return False
    if facts.gpu >= _BLACKWELL and facts.torch and numbers(facts.torch) < (2, 7):
        return None if "a0" in facts.torch else False  # NVIDIA's containers had it earlier.
    if facts.cuda and facts.gpu >= _BLACKWELL:
        return numbers(facts.cuda) >= (12, 8)
    return (
        True if _TURING <= facts.gpu < _BLACKWELL and numbers(facts.torch or "2") >= (2,) else None
    )


def with_cuda(incident: Incident) -> Fix | None:
    facts = incident.facts
    if facts.system == "darwin":
        return Fix('macOS has no CUDA: change the program\'s device from "cuda" to "mps" or "cpu"')
    label = label_for(facts, facts.gpu)
    if label is None or facts.is_on("rocm"):
        return None
    cuda = from_index(facts, f"replace this torch with its {label} build", label)
    return either(cuda, Fix('without an NVIDIA GPU, have the program use the device "cpu"'))


def for_the_driver(incident: Incident) -> Fix | None:
    facts = incident.facts
    told = incident.near(r"found version (\d\d?)0(\d)0\)")
    driver = facts.driver or (told and _BRANCH_OF_CUDA.get(int(told[1])))
    if told and int(told[1]) < min(_BRANCH_OF_CUDA):
        return Fix(
            f"update the NVIDIA driver, which serves CUDA {told[1]}.{told[2]} at most; or install "
            f"a torch 1 that was built for that CUDA (conda's cudatoolkit={told[1]}.{told[2]})"
        )
    if told and facts.is_on("arm") and not facts.is_on("jetson") and told[2] in "26":
        return for_jetson(facts)
    label = label_for(facts, facts.gpu, driver) if driver else None
    if label is None or label == build_of(facts):
        return None
    if told and (int(told[1]), int(told[2])) >= (12, 8) and label == "cu126":
        label = "cu128" if (facts.gpu or _TURING) >= _TURING else label
    return either(
        from_index(facts, f"install torch's {label} build, which this driver can run", label),
        Fix("update the NVIDIA driver: CUDA 12 needs release 525 or later, and CUDA 13 needs 580"),
    )


def same_release_from(summary: str, label: str) -> Fix:
    return of_release(summary, release_of("torch"), label)


def of_release(summary: str, release: str, label: str) -> Fix:
    wanted = (f"torch=={release}", *_FAMILY[1:])
    return fix(summary, uninstall(*_FAMILY), install(*wanted, "--index-url", TORCH_INDEX + label))


def reinstall(facts: Facts, summary: str) -> Fix:
    """torch cannot be imported here, so its release is read from the installer's record."""
    index = index_for(facts.torch or "")
    wanted = f"torch=={release_of('torch')}"
    summary += "" if index else " (add the --index-url that it came from, unless that is PyPI)"
    return fix(
        summary, install("--force-reinstall", wanted, *(("--index-url", index) if index else ()))
    )


def made_whole(incident: Incident) -> Fix | None:
    if not incident.finding.symbols:  # One of its files is gone.
        return reinstall(incident.facts, "reinstall torch with the Python that runs it")
    return either(
        fix("stop another torch's libraries from being loaded first", "unset LD_LIBRARY_PATH"),
        reinstall(incident.facts, "reinstall torch, if two of its builds were mixed in one folder"),
        Fix("remove any libc10.so and libtorch*.so that a source build left in /usr/local/lib"),
    )
