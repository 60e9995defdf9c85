"""The picked library is judged and the others are not, on miniature packages."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from abicheck.kinds.bitsandbytes import chooser
from abicheck.sources.live.gpus import assuming
from abicheck.sources.live.read import read_runtime
from support import abicheck, codes, library, scan
from support.scenes import scene_with

pytestmark = pytest.mark.slow

ABSENT, CPU = "bitsandbytes-setup/no-library", "bitsandbytes-setup/cpu-library"


@pytest.fixture
def check(venv):
    return lambda *options, **env: scan(*options, python=venv.python, env=env)


def in_use(result):
    found = (b for b in result.report["binaries"] if "libbitsandbytes_" in b["path"])
    return {
        b["path"].rpartition("libbitsandbytes_")[2]: b["status"]
        for b in found
        if b["status"] != "unused"
    }


def test_with_no_gpu_the_cpu_library_is_right(install, check):
    install("0.43.3", cuda121="sm_80")
    result = check("--strict")
    assert (result.status, in_use(result)) == (0, {"cpu.so": "ok"})


def test_other_variants_are_unused_whatever_their_faults(install, check):
    folder = install("0.43.3", cuda124="sm_80", cuda121="sm_50", cuda124_nocublaslt="sm_80")
    (folder / "libbitsandbytes_cpu.so").write_text("damaged")
    result = check("--gpu=89")
    assert (result.status, in_use(result)) == (0, {"cuda124.so": "ok"})


def test_a_named_file_is_judged_though_not_picked(install, check):
    folder = install("0.43.3", cuda124="sm_80", cuda121="sm_50")
    result = check(folder / "libbitsandbytes_cuda121.so", "--gpu=89")
    assert (result.status, result.binary()["status"]) == (1, "broken")
    assert "--no-binary" not in result.stdout


@pytest.mark.parametrize(
    ("version", "code", "used"),
    [("0.41.3", ABSENT, {}), ("0.43.3", CPU, {"cpu.so": "broken"}), ("0.47.0", ABSENT, {})],
)
def test_an_absent_pick_is_cured_by_the_override_offered(install, check, version, code, used):
    install(version, cuda118="sm_80", cuda121="sm_80", cuda122="sm_75", cuda125="sm_80")
    result = check("--gpu=89")
    (finding,) = result.report["findings"] + result.binary("bitsandbytes_cpu.so")["findings"]
    assert (result.status, finding["code"], in_use(result)) == (1, code, used)
    assert finding["fix"]["commands"] == ["export BNB_CUDA_VERSION=121"]
    cured = check("--gpu=89", BNB_CUDA_VERSION="121")
    assert (cured.status, in_use(cured)) == (0, {"cuda121.so": "ok"})


def test_the_newest_rule_settles_for_a_near_build(install, check):
    install("0.50.2", cuda118="sm_80", cuda121="sm_80", cuda126="sm_80")
    result = check("--gpu=89")
    assert (result.status, in_use(result)) == (0, {"cuda121.so": "ok"})


@pytest.mark.parametrize("value", ["12.4", "", "999", "../x"])
def test_a_bad_override_is_to_be_cleared(install, check, value):
    install("0.50.2", cuda124="sm_80")
    (finding,) = check("--gpu=89", BNB_CUDA_VERSION=value).report["findings"]
    assert (finding["code"], finding["fix"]["commands"]) == (ABSENT, ["unset BNB_CUDA_VERSION"])


def test_no_code_for_the_gpu_leads_to_a_release_then_to_the_source(install, check):
    install("0.43.3", cuda124="sm_80")
    result = check("--gpu=90")
    (finding,) = result.binary("cuda124.so")["findings"]
    assert (result.status, finding["code"]) == (1, "gpu-arch/no-kernel-image")
    assert finding["fix"]["commands"][-1].endswith("bitsandbytes==0.51.0")
    assert "repair --source" in finding["fix"]["alternatives"][0]["commands"][-1]


@pytest.mark.parametrize(
    ("cuda", "gpu", "release"),
    [
        ("12.4", "52", "0.47.0"),
        ("11.7", "86", "0.45.5"),
        ("12.4", "120", None),
        ("14.0", "90", None),
    ],
)
def test_the_release_offered_serves_this_cuda_and_gpu(install, check, cuda, gpu, release):
    install("0.46.1", cuda=cuda)
    (finding,) = check(f"--gpu={gpu}").report["findings"]
    assert (f"bitsandbytes=={release}" if release else "--source") in finding["fix"]["commands"][-1]


def test_a_missing_nvidia_library_leads_to_its_wheel(install, check, tmp_path):
    folder = install("0.45.5", cuda124="sm_80")
    source = "void get_context(void) {} void cget_managed_ptr(void) {}"
    needs = [library(tmp_path / "libcusparse.so.12")]
    library(folder / "libbitsandbytes_cuda124.so", source, needs=needs)
    picked = check("--gpu=89").binary("cuda124.so")
    assert (picked["status"], codes(picked)) == ("broken", ["cuda-libraries/missing"])
    assert "nvidia-cusparse-cu12" in str(picked["findings"][0]["fix"])


def test_the_cpu_library_under_a_cuda_name_is_seen(install, check):
    folder = install("0.45.5", cuda124="sm_80")
    shutil.copy(folder / "libbitsandbytes_cpu.so", folder / "libbitsandbytes_cuda124.so")
    (finding,) = check("--gpu=89").binary("cuda124.so")["findings"]
    assert (finding["code"], finding["fix"]["summary"]) == (CPU, "reinstall bitsandbytes")


def test_a_function_looked_up_on_import_is_required(install, check):
    folder = install("0.45.5", cuda124="sm_80")
    library(folder / "libbitsandbytes_cuda124.so", "void get_context(void) {}")
    result = check("--gpu=89")
    assert codes(result.binary("cuda124.so")) == ["bitsandbytes-setup/missing-export"]


@pytest.mark.parametrize(
    ("absent", "expected"), [(7, []), (30, ["bitsandbytes-setup/other-release"])]
)
def test_other_missing_names_are_no_error(install, check, absent, expected):
    install("0.45.5", python="".join(f"lib.c{n}()\n" for n in range(absent)), cuda124="sm_80")
    result = check("--gpu=89")
    assert (result.status, codes(result.binary("cuda124.so"))) == (0, expected)


def test_a_cpu_only_torch_beside_a_gpu_is_a_warning(install, check):
    install("0.45.5", cuda=None, cuda124="sm_80")
    result = check("--gpu=89")
    assert (result.status, codes(result.binary("bitsandbytes_cpu.so"))) == (0, [CPU])


def test_rocm(install, check):
    install("0.50.2", cuda=None, hip="7.1.25424", rocm70="", rocm714="", cuda124="sm_80")
    assert in_use(check()) == {"rocm70.so": "ok"}
    assert in_use(check(BNB_ROCM_VERSION="714")) == {"rocm714.so": "ok"}


def test_other_scans_import_none_of_this(venv, tmp_path):
    script = "import abicheck, sys; abicheck.scan(sys.argv[1]); print(*sys.modules)"
    path = library(tmp_path / "op.so")
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert "abicheck.diagnose.choosers" in modules
    assert "bitsandbytes" not in modules


def test_the_oldest_rule_goes_by_the_libcudart_it_finds(install, check, tmp_path):
    install("0.39.1", cuda118="sm_80", cuda124="sm_80")
    (tmp_path / "libcudart.so").symlink_to(library(tmp_path / "libcudart.so.11.8.89"))
    assert in_use(check("--gpu=89", LD_LIBRARY_PATH=str(tmp_path))) == {"cuda118.so": "ok"}


def test_a_release_without_dlls_on_windows(install, venv):
    folder = install("0.41.1", cuda124="sm_80")
    runtime = assuming(read_runtime(str(venv.python)), ["89"])
    runtime = replace(runtime, platform=runtime.platform._replace(system="win32", glibc=None))
    (finding,) = chooser.Bitsandbytes().chooser(str(folder), scene_with(runtime)).findings()
    assert (finding.code, finding.severity) == ("bitsandbytes-setup/no-dll", "error")
    assert finding.advice[0].summary.endswith("libbitsandbytes_cuda124.dll")


def test_the_probe_lists_it_only_where_it_is_installed(install, venv):
    def listed():
        options = ("--python", venv.python, "--format=json")
        checks = abicheck("probe", *options, env={"CXX": "/nonexistent"}).report["checks"]
        return [check["result"] for check in checks if check["name"] == "bitsandbytes"]

    assert listed() == []
    install("0.45.5")
    assert listed() == ["skipped"]


def test_a_pick_that_cannot_be_told_is_said_to_be_so(install, check):
    install("0.38.1", cuda124="sm_80")
    assert "which library bitsandbytes 0.38.1 picks here" in check().report["not_checked"]


@pytest.mark.parametrize(("version", "status"), [("0.40.1", 1), ("0.40.1.post1", 0)])
def test_the_release_that_needs_a_gpu_to_import(install, check, version, status):
    install(version, cuda124="sm_80")
    assert check().status == status
