"""How much a missing library matters, and who is taken to supply one."""

import pytest

from abicheck.binary.model import BadBinary
from abicheck.qa import contents
from support import mingw
from support.compiler import extension, library

UNSTABLE = "void PyCode_NewEmpty(void); void f(void) { PyCode_NewEmpty(); }"


@pytest.fixture
def absent(tmp_path):
    return library(tmp_path / "libabsent.so.1")


def statuses(report):
    return {binary.path.rpartition("/")[2]: binary.status for binary in report.binaries}


@pytest.mark.parametrize(
    ("name", "source", "severity"),
    [
        ("part.so", "from . import part", "error"),
        ("part.so", "from pkg import layer", "error"),
        ("part.so", "try:\n    from . import part\nexcept ImportError:\n    pass", "warning"),
        ("part.so", "def later():\n    from . import part", "warning"),
        ("part.so", "", "warning"),
        ("_C.so", "try:\n    from . import _C\nexcept ImportError:\n    pass", "error"),
        ("_pkg.so", "", "error"),
    ],
)
def test_a_module_matters_as_much_as_its_package_needs_it(
    package, check, absent, name, source, severity
):
    extension(package / "works.so")
    extension(package / name, needs=[absent])
    (package / "__init__.py").write_text(source)
    (package / "layer.py").write_text("from .part import f")
    assert check() == {"undeclared-library": severity}
    assert statuses(check.report)[name] == ("broken" if severity == "error" else "unused")


def test_the_only_module_is_never_optional(package, check, absent):
    library(package / "libhelper.so")
    extension(package / "part.so", needs=[absent])
    assert check() == {"undeclared-library": "error"}


def test_a_library_matters_as_much_as_what_loads_it(package, check, absent):
    extension(package / "works.so")
    inner = library(package / "libinner.so", needs=[absent])
    assert check() == {"undeclared-library": "note"}
    (package / "later.py").write_text("import ctypes\nctypes.CDLL('libinner.so')")
    assert check() == {"undeclared-library": "warning"}
    extension(package / "part.so", needs=[inner], runpath="$ORIGIN")
    (package / "__init__.py").write_text("from . import part")
    assert check() == {"undeclared-library": "error"}
    assert statuses(check.report)["part.so"] == "broken"


def test_a_missing_library_is_one_finding(package, check, absent):
    for name in ("a", "b", "c", "_core"):
        extension(package / f"{name}.so", needs=[absent])
    extension(package / "works.so")
    check()
    (finding,) = check.report.all_findings()
    assert (finding.severity, finding.library) == ("error", "libabsent.so.1")
    assert finding.evidence == (("also needed by", "pkg/a.so, pkg/b.so and pkg/c.so"),)


def test_a_module_per_system_library_is_a_warning(package, check, tmp_path):
    for kind, number in (("one", 12), ("other", 40)):
        needed = library(tmp_path / f"libmpi.so.{number}")
        extension(package / f"M.{kind}.cpython-311-x86_64-linux-gnu.so", needs=[needed])
    assert check() == {"undeclared-library": "warning"}


@pytest.mark.parametrize(
    ("needed", "module", "severity"),
    [("libblas-0a1b2c3d.so", "part.so", "error"), ("libzstd.so.1", "_core.so", "warning")],
)
def test_the_library_itself_can_decide(package, check, tmp_path, needed, module, severity):
    extension(package / "works.so")
    extension(package / module, needs=[library(tmp_path / needed)])
    assert check() == {"undeclared-library": severity}


@pytest.mark.parametrize(
    ("needed", "runpath", "dependency"),
    [
        ("libq7.so.4", None, "q7-solver"),
        ("libother.so", "$ORIGIN/../q7/lib", "q7-solver"),
        ("libKitCore.so", None, "pkg-kit"),
    ],
)
def test_a_dependency_supplies_a_library(package, check, tmp_path, needed, runpath, dependency):
    extension(package / "m.so", needs=[library(tmp_path / needed)], runpath=runpath)
    assert check(requires=[dependency]) == {}
    assert f"that {dependency} supplies {needed}" in check.report.not_checked[0]
    assert check(requires=["numpy"]) == {"undeclared-library": "error"}


@pytest.mark.parametrize(
    ("requires", "wheel", "is_supplied"),
    [
        (["torch>=2.15"], {}, False),
        (["torch>=2.10"], {}, False),  # A new installation gets the newest.
        (["torch>=2.10,<2.15"], {}, True),
        (["torch>=2.10"], {"tag": "cp310-cp310-linux_x86_64"}, True),  # 2.14 is its last torch.
        (["torch"], {"version": "1.0+torch2.8"}, True),
        (["torch>=2.15", "nvidia-curand"], {}, True),
    ],
)
def test_curand_comes_only_with_some_releases_of_torch(
    package, check, tmp_path, requires, wheel, is_supplied
):
    extension(package / "_C.so", needs=[library(tmp_path / "libcurand.so.10")])
    found = check(requires=requires, **wheel)
    assert found == ({} if is_supplied else {"undeclared-library": "error"})
    for finding in check.report.all_findings():
        assert [text for _, text in finding.evidence] == ["does not bring libcurand.so.10"]


def test_a_wheel_gets_the_libraries_of_the_torch_that_built_it(
    package, check, tmp_path, uses_torch, only_in
):
    uses_torch(only_in("2.8"))
    extension(package / "_core.so", needs=[library(tmp_path / "libcurand.so.10")])
    assert check(requires=["torch"]) == {"torch-range": "error"}


def test_a_dependency_does_not_supply_every_library(package, check, tmp_path, absent):
    needs = [library(tmp_path / "libhelper.so"), absent]
    extension(package / "m.so", needs=needs, runpath="$ORIGIN/../helper")
    assert check(requires=["helper"]) == {"undeclared-library": "error"}


@pytest.mark.parametrize(
    ("needed", "expected"), [("libhelper.abi3.so.6", {}), ("libhelper.so", {"abi3": "warning"})]
)
def test_a_dependency_may_define_python_symbols(package, check, tmp_path, needed, expected):
    extension(package / "m.abi3.so", UNSTABLE, needs=[library(tmp_path / needed)])
    assert check(tag="cp39-abi3-linux_x86_64", requires=["helper"]) == expected


def test_an_unread_library_is_not_undeclared(package, check, monkeypatch):
    big = library(package / "libbig.so.2")
    extension(package / "m.so", needs=[big], runpath="$ORIGIN")
    read_binary = contents.read_binary

    def refuse_the_big_one(path):
        if path.endswith(big.name):
            raise BadBinary("too-large", "is over a limit")
        return read_binary(path)

    with monkeypatch.context() as patch:
        patch.setattr(contents, "read_binary", refuse_the_big_one)
        assert check() == {"not-judged": "note"}
    big.write_bytes(big.read_bytes()[:3000])
    assert check() == {"damaged-binary": "error"}
    big.write_text("libbig.so.2.0.1")  # This is what zip makes of a symbolic link.
    assert check() == {"damaged-binary": "error"}


@mingw.needs_mingw
@pytest.mark.parametrize(
    ("needed", "expected"),
    [("WebServices.dll", {}), ("absent.dll", {"undeclared-library": "error"})],
)
def test_windows_supplies_its_own_dlls(package, check, needed, expected):
    mingw.dll(package / "_C.pyd", imports={needed: ["f"]})
    assert check(tag="cp311-cp311-win_amd64") == expected
