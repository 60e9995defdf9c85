"""The CPU features that compiler flags ask for, named as /proc/cpuinfo names them.

Source: "x86 Options" in the GCC manual. Only features that compilers use are listed.
"""

from collections.abc import Iterable

_FEATURES = """
    amx_bf16 amx_int8 amx_tile avx avx2 avx512_bf16 avx512_bitalg avx512_fp16 avx512_vbmi2
    avx512_vnni avx512_vp2intersect avx512_vpopcntdq avx512bw avx512cd avx512dq avx512er avx512f
    avx512ifma avx512vbmi avx512vl avx_vnni bmi2 f16c fma fma4 movbe popcnt sse4a ssse3 xop
"""
# The switch for each, after "-m", is its name without the underscore. AMX has a dash for that.
_SWITCHES = {name.replace("amx_", "amx-").replace("_", ""): name for name in _FEATURES.split()}
_SWITCHES |= {"bmi": "bmi1", "sse4.1": "sse4_1", "sse4.2": "sse4_2"}

_V2 = ("popcnt", "sse4_1", "sse4_2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
_ICE_LAKE = (*_V4, "avx512_vnni", "avx512vbmi", "avx512_vbmi2", "avx512ifma", "avx512_vpopcntdq")
_ARCHITECTURES = {
    name: features
    for names, features in {
        "x86-64-v2 nehalem westmere": _V2,
        "sandybridge ivybridge": (*_V2, "avx"),
        "x86-64-v3 core-avx2 haswell broadwell skylake znver1 znver2 znver3": _V3,
        "alderlake raptorlake": (*_V3, "avx_vnni"),
        "x86-64-v4 skylake-avx512": _V4,
        "cascadelake": (*_V4, "avx512_vnni"),
        "cooperlake": (*_V4, "avx512_vnni", "avx512_bf16"),
        "icelake-client icelake-server tigerlake": _ICE_LAKE,
        "znver4 znver5": (*_ICE_LAKE, "avx512_bf16"),
        "sapphirerapids emeraldrapids graniterapids": (*_ICE_LAKE, "avx512_bf16", "avx512_fp16"),
        "bdver1 bdver2": (*_V2, "avx", "fma4", "xop"),
        "knl knm": (*_V3, "avx512f", "avx512er"),
    }.items()
    for name in names.split()
}
# DeepSpeed selects its intrinsics with these.
_DEFINES = {"-D__AVX512__": ("avx512f",), "-D__AVX256__": ("avx2",)}

NATIVE = "-march=native"
# A repair that drops a flag leaves this symbol, since torch keeps writing the flag to build.ninja.
REBUILT_WITHOUT = "abicheck_rebuilt_without_"
KNOWN_FEATURES = frozenset(_SWITCHES.values())


def features_of(flag: str) -> tuple[str, ...]:
    if flag.startswith("-march="):
        return _ARCHITECTURES.get(flag.removeprefix("-march="), ())
    if flag.startswith("-m") and flag[2:] in _SWITCHES:
        return (_SWITCHES[flag[2:]],)
    return _DEFINES.get(flag, ())


def unsupported_flags(flags: list[str], features: Iterable[str]) -> dict[str, list[str]]:
    """Map each flag in force that needs more than `features` to the features that are missing."""
    have = set(features)
    found: list[tuple[str, list[str]]] = []
    off: set[str | None] = set()
    has_later_march = False
    for flag in reversed(flags):  # a later flag overrides an earlier one
        is_march = flag.startswith("-march=")
        lacking = [name for name in features_of(flag) if name not in have and name not in off]
        if lacking and have and not (is_march and has_later_march):
            found.append((flag, lacking))
        has_later_march |= is_march
        if flag.startswith("-mno-"):
            off.add(_SWITCHES.get(flag.removeprefix("-mno-")))
    return dict(reversed(found))
