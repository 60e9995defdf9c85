"""What a plain scan makes of declared requirements, and of packages that were displaced."""

import json
import sys

import pytest

from support import EXT_SUFFIX, Venv, abicheck, codes, extension, scan
from support.snippets import uses

UNMET = "packaging/requirement-unmet"
THIS_PYTHON = "{}.{}".format(*sys.version_info)


def general(venv, *arguments):
    result = scan(*arguments, python=venv.python)
    return result.status, [(f["code"], f["severity"]) for f in result.report["findings"]]


@pytest.mark.parametrize(
    ("line", "is_unmet"),
    [
        ("base>=2", True),
        ("absent", True),
        ("base~=1.4", True),
        (f'absent; python_version == "{THIS_PYTHON}"', True),
        ("Base (>=1,<2)", False),
        ('absent; python_version < "3"', False),
        ('absent; sys_platform == "win32"', False),
        ('absent; extra == "gpu"', False),
        ("base>>2", False),
    ],
)
def test_an_unmet_requirement_is_a_warning(venv, line, is_unmet):
    venv.install("base", "1.0")
    venv.install("app", requires=[line])
    assert general(venv) == (0, [(UNMET, "warning")] * is_unmet)


def test_markers_are_those_of_the_interpreter_under_test(venv):
    (venv.site / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 99, 0)")
    venv.install(
        "app", requires=['late; python_version > "3.98"', 'early; python_version < "3.98"']
    )
    [finding] = scan(python=venv.python).report["findings"]
    assert "requires late" in finding["message"]


def test_an_extra_counts_when_another_package_asks_for_it(venv):
    venv.install("lib", requires=['inner[fast]; extra == "gpu"'])
    venv.install("inner", requires=['absent; extra == "fast"'])
    assert general(venv) == (0, [])
    venv.install("app", requires=["lib[GPU]"])
    assert general(venv) == (0, [(UNMET, "warning")])


def test_an_egg_infos_requirements_are_read(venv):
    venv.install("base", "1.0")
    info = venv.site / "app-1.0.egg-info"
    info.mkdir()
    sections = 'base>=2\n\n[gpu]\nabsent\n\n[:python_version < "3"]\nabsent\n'
    (info / "requires.txt").write_text(sections)
    [finding] = scan(python=venv.python).report["findings"]
    assert finding["message"] == "app 1.0 requires base>=2, and you have 1.0"


def test_condas_packages_go_by_condas_own_dependencies(venv):
    venv.install("app", requires=["opencv-python"], installer="conda")
    assert general(venv) == (0, [])


@pytest.mark.parametrize(
    ("installed", "needed", "is_broken"),
    [("1.22.4", "1.23", True), ("2.0.2", "2.3", True), ("1.26.4", "1.25", False)],
)
def test_a_module_that_needs_a_newer_numpy_is_an_error(venv, installed, needed, is_broken):
    files = {"numpy/__init__.py": "", "numpy/version.py": f"version = '{installed}'"}
    venv.install("numpy", installed, files)
    check = f"compiled against NumPy C-API version 0x%x (NumPy {needed}) but the running NumPy"
    source = uses("PyImport_ImportModule") + f'const char *said = "{check}";'
    extension(venv.site / "app" / f"op{EXT_SUFFIX}", source)
    venv.install(
        "app", files={"app/__init__.py": "from . import op"}, requires=[f"numpy>={needed}"]
    )
    result = scan(python=venv.python)
    assert (result.status, codes(result.report)) == (int(is_broken), [])
    assert codes(result.binary()) == ["numpy-abi/mismatch"] * is_broken


def conda_record(venv, name, version, paths):
    rows = [{"_path": str(path.relative_to(venv.root)), "size_in_bytes": 1} for path in paths]
    record = {"name": name, "version": version, "paths_data": {"paths": rows}}
    (venv.root / "conda-meta").mkdir(exist_ok=True)
    (venv.root / "conda-meta" / f"{name}-{version}-cpu_1.json").write_text(json.dumps(record))


def condas_add_on(venv, libraries, source=""):
    needs = [libraries / "libc10.so"]
    extension(venv.site / "vision" / f"_C{EXT_SUFFIX}", source, needs=needs, runpath=str(libraries))
    files = {"vision/__init__.py": "import torch\nfrom . import _C"}
    venv.install("vision", files=files, requires=["torch"], installer="conda")


def test_a_torch_that_conda_records_and_that_is_gone_is_the_cause(venv, tmp_path):
    condas_add_on(venv, Venv(tmp_path / "libtorch").install_torch())
    conda_record(venv, "pytorch", "2.5.1", [venv.site / "torch/__init__.py"])
    result = scan(python=venv.python)
    [finding] = result.report["findings"]
    assert (result.status, finding["code"]) == (1, "packaging/torch-gone")
    assert finding["fix"]["commands"][0].endswith("--force-reinstall pytorch=2.5.1=cpu_1")


def test_a_log_that_misses_condas_torch_is_not_told_to_use_pip(venv, tmp_path):
    conda_record(venv, "pytorch", "2.5.1", [venv.site / "torch/__init__.py"])
    (tmp_path / "log").write_text("ModuleNotFoundError: No module named 'torch'\n")
    told = abicheck("explain", tmp_path / "log", "--python", venv.python, "--format=json")
    [finding] = told.report["findings"]
    assert finding["fix"]["commands"][0].endswith("--force-reinstall pytorch=2.5.1=cpu_1")


def test_a_torch_that_is_only_required_is_a_warning_until_an_import_fails(venv):
    venv.install("app", files={"app/__init__.py": "import torch"}, requires=["torch>=2"])
    assert general(venv) == (0, [("packaging/torch-gone", "warning")])
    assert general(venv, "--confirm") == (1, [("packaging/torch-gone", "error")])


@pytest.mark.parametrize(("source", "severity"), [("", "note"), (uses("_ZN3c103oldEv"), "error")])
def test_pip_over_condas_torch_is_named_as_the_cause(venv, source, severity):
    condas_add_on(venv, venv.install_torch("2.13.0"), source)
    conda_record(venv, "pytorch", "2.5.1", [venv.site / "torch-2.5.1.dist-info/RECORD"])
    assert general(venv)[1] == [("packaging/pip-over-conda", severity)]


@pytest.mark.parametrize("paths", [[], ["."]])
def test_an_interrupted_repair_is_an_error(venv, paths):
    extension(venv.site / f"op{EXT_SUFFIX}")
    (venv.root / ".abicheck-packages" / "pending").mkdir(parents=True)
    result = scan(*paths, python=venv.python, cwd=venv.site)
    assert (result.status, codes(result.report)) == (1, ["packaging/repair-interrupted"])


def test_a_lost_module_that_both_branches_import_is_an_error(venv):
    module = extension(venv.site / "pkg" / f"_core{EXT_SUFFIX}")
    swig = 'if __package__ or "." in __name__:\n    from . import _core\nelse:\n    import _core\n'
    venv.install("pkg", files={"pkg/__init__.py": swig})
    module.unlink()
    assert general(venv) == (1, [("packaging/file-missing", "error")])


@pytest.mark.parametrize("has_an_old_build", [False, True])
def test_all_who_want_another_numpy_get_one_fix_that_breaks_no_other(venv, has_an_old_build):
    files = {"numpy/__init__.py": "", "numpy/version.py": "version = '1.24.4'"}
    venv.install("numpy", "1.24.4", files)
    venv.install("plots", requires=["numpy>=1.25,<4"])
    venv.install("stats", requires=["numpy>=2.0,<3"])
    if has_an_old_build:
        source = uses("PyCapsule_GetPointer", "PyCapsule_Type", "PyImport_ImportModule")
        source += 'const char *said = "module compiled against ABI version 0x%x";'
        extension(venv.site / "frames" / f"op{EXT_SUFFIX}", source)
    venv.install("frames", files={"frames/__init__.py": ""}, requires=["numpy>=1.20"])
    first, second = (finding["fix"] for finding in scan(python=venv.python).report["findings"])
    assert first == second
    assert any(command.endswith("'numpy<3,>=2.0'") for command in first["commands"])
    assert ("--packages --keep numpy" in first["commands"][-1]) == has_an_old_build
    assert first["summary"].endswith(": frames") == has_an_old_build
