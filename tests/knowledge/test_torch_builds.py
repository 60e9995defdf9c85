"""The tables of torch's builds and pairings, against its binaries and known turning points."""

import pytest

from abicheck.knowledge import torch_facts
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.recipes import recipe_for
from abicheck.knowledge.torch_builds import build_of, builds, has_new_string_abi, triton_for
from abicheck.knowledge.torch_index import index_for
from abicheck.knowledge.torch_wheels import comes_with_torch, has_wheels


def test_the_builds_on_pypi_agree_with_their_binaries():
    """The symbol index is read from the binaries, so it checks what was entered by hand."""
    for release in index_for("linux", "x86_64").releases:
        build = build_of(release.version)
        assert build, f"torch {release.version} is indexed, but the tables lack it"
        assert build.cuda == release.cuda
        assert set(map(str, build.gpus)) == set(release.gpus)
        assert has_new_string_abi(build) == release.cxx11abi


@pytest.mark.parametrize(
    "platform", [("linux", "x86_64"), ("linux", "aarch64"), ("win32", "x86_64")]
)
def test_every_platform_has_a_cuda_build_of_the_last_known_release(platform):
    found = [build for build in builds(*platform) if build.cuda]
    assert found[-1].release == torch_facts.KNOWN_UP_TO
    assert all(build.gpus and build.pythons for build in found)


@pytest.mark.parametrize(
    ("label", "last"), [("cu118", "2.7"), ("cu126", "2.14"), ("cu128", "2.11")]
)
def test_a_build_ends(label, last):
    assert [build.release for build in builds() if build.label == label][-1] == last


def test_the_last_build_for_a_v100_is_for_cuda_12():
    assert [build for build in builds() if build.runs_on(Sm(70))][-1] == build_of("2.14.1+cu126")


def test_the_builds_of_torch_26_differ_in_their_strings():
    assert build_of("2.6.0").label == "cu124"
    assert not has_new_string_abi(build_of("2.6.0"))
    assert has_new_string_abi(build_of("2.6.0+cu126"))


def test_pythons_come_and_go():
    assert has_wheels("2.14.1", 10)
    assert not has_wheels("2.15.0", 10)
    assert not has_wheels("2.99.0", 10)
    assert not build_of("2.11.0+cu128").has_wheels_for("3.15.0")


@pytest.mark.parametrize(
    ("torch", "triton"), [("2.3.1", "2.3"), ("2.11.0+cu128", "3.6"), ("2.15.0", "3.9")]
)
def test_triton(torch, triton):
    assert triton_for(torch) == triton


def test_tritons_port_to_windows_lacks_some_releases():
    assert triton_for("2.14.1", "triton-windows") == "3.8"
    assert triton_for("2.4.0", "triton-windows") is None


@pytest.mark.parametrize(
    ("library", "last", "first_without"),
    [("libcurand.so.10", "2.14.1", "2.15.0"), ("libnvToolsExt.so.1", "2.10.0", "2.11.0")],
)
def test_a_library_stops_coming_with_torch(library, last, first_without):
    assert comes_with_torch(library)
    assert comes_with_torch(library, last)
    assert not comes_with_torch(library, first_without)


@pytest.mark.parametrize(
    ("package", "torch", "release"),
    [
        ("torchvision", "2.6.0+cu126", "==0.21.0"),
        ("xformers", "2.7.0", "==0.0.30"),
        ("torchao", "2.9.0", "==0.14.1"),
        ("torchao", "2.9.1", "==0.15.*"),
        ("fbgemm-gpu", "2.16.0", "==1.11.*"),
        ("torchtext", "2.4.0", None),
    ],
)
def test_a_pairing(package, torch, release):
    assert recipe_for(package).release_for(torch) == release


@pytest.mark.parametrize("package", ["torchvision", "torchaudio", "torchcodec", "torchao"])
def test_the_pairings_reach_the_last_known_release(package):
    assert recipe_for(package).release_for(torch_facts.versions()[-1])


def test_nothing_is_claimed_of_a_torch_that_is_too_new():
    assert build_of("2.99.0") is None
    assert triton_for("2.99.0") is None
    assert recipe_for("torchvision").release_for("2.99.0") is None


@pytest.mark.parametrize("package", ["flash-attn", "mamba-ssm"])
def test_a_source_that_insists_on_cxx17(package):
    assert recipe_for(package).sdist_compiles_with("2.13.0+cu130")
    assert not recipe_for(package).sdist_compiles_with("2.14.0")
