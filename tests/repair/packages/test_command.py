"""`repair --packages` from end to end, with a real installer and an index of compiled wheels."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from abicheck.repair.packages import transaction
from abicheck.repair.packages.consent import Consent, Declined
from abicheck.repair.packages.model import Change
from abicheck.system.errors import AbicheckError
from support import EXT_SUFFIX, Venv, abicheck, codes, extension, library
from support.changing import scene_of
from support.index import LocalIndex, build_wheel
from support.snippets import defines, uses

pytestmark = pytest.mark.slow

OLD, NEW, LATER = (f"_ZN3c106check{n}Ev" for n in (1, 2, 3))
NUMPY_CHECK = """
extern void *PyCapsule_Type, *PyCapsule_GetPointer(), *PyImport_ImportModule();
void *used[] = {&PyCapsule_Type, PyCapsule_GetPointer, PyImport_ImportModule};
const char *said[] = {"module compiled against ABI version", "numpy.%s._multiarray_umath"};
"""


@pytest.fixture(scope="module")
def torches(tmp_path_factory):
    """The files of miniature torches. Each minor release exports another symbol."""
    made = {}
    for version, symbol in (("2.91.0", OLD), ("2.91.1", OLD), ("2.92.0", NEW)):
        venv = Venv(tmp_path_factory.mktemp("torch"))
        venv.install_torch(version, c10=f'extern "C" int {symbol}() {{ return 1; }}')
        files = (path for path in (venv.site / "torch").rglob("*") if path.is_file())
        made[version] = {str(path.relative_to(venv.site)): path for path in files}
    return made


class World:
    """An environment, and the only index that it knows."""

    def __init__(self, venv, index, folder, torches):
        self.venv, self.index, self.folder, self._torches = venv, index, folder, torches
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {**index.environment(), "PATH": path, "UV_CACHE_DIR": str(folder / "uv")}

    def publish(self, name, version, files=None, yanked=False, **options):
        wheel = build_wheel(self.folder / "wheels", name, version, files, **options)
        return self.index.add(wheel, yanked=yanked)

    def torch(self, version):
        return self.publish("torch", version, self._torches[version])

    def op(self, name, version, symbol, imports_torch=True, **options):
        """Publishes an extension of torch that needs this symbol."""
        needs = [self._torches["2.91.0"]["torch/lib/libc10.so"]]
        module = extension(
            self.folder / f"{name}{version}" / f"_C{EXT_SUFFIX}", uses(symbol), needs=needs
        )
        lines = [options.pop("init", ""), "import torch" * imports_torch, "from . import _C"]
        files = {f"{name}/__init__.py": "\n".join(lines), **options.pop("files", {})}
        return self.publish(name, version, {**files, f"{name}/{module.name}": module}, **options)

    def numpy(self, version):
        init = "new = 1" if version >= "2" else ""
        files = {"numpy/__init__.py": init, "numpy/version.py": f"version = '{version}'"}
        return self.publish("numpy", version, files)

    def built_on_numpy(self, name, version, core, requires):
        module = extension(self.folder / name / version / f"m{EXT_SUFFIX}", NUMPY_CHECK % core)
        files = {f"{name}/__init__.py": "from . import m", f"{name}/{module.name}": module}
        return self.publish(name, version, files, requires=[requires])

    def uv(self, *arguments):
        command = ["uv", "pip", *arguments, "--python", self.venv.python]
        return subprocess.run(
            command, env={**os.environ, **self.env}, capture_output=True, text=True
        )

    def install(self, *wheels):
        """As if by name: a path would be recorded as the package's origin."""
        pins = ["==".join(wheel.name.split("-")[:2]) for wheel in wheels]
        done = self.uv("install", "--no-deps", "--link-mode=copy", *pins)
        assert done.returncode == 0, done.stderr

    def versions(self):
        return {
            p["name"]: p["version"] for p in json.loads(self.uv("list", "--format=json").stdout)
        }

    def imports(self, name):
        command = [self.venv.python, "-B", "-c", f"import {name}"]
        return subprocess.run(command, capture_output=True).returncode == 0

    def repair(self, *options):
        arguments = ["--python", self.venv.python, "--format", "json", *options]
        return abicheck("repair", "--packages", *arguments, env=self.env)

    def assert_cured(self, name, changes, *options):
        """One command cures it, a second has nothing to do, and undo needs no index."""
        before = self.versions()
        result = self.repair(*options)
        assert result.status == 0, result.stdout + result.stderr
        assert self.versions() == {**before, **changes}
        assert {(row["path"], row["result"]) for row in result.report["repairs"]} == {
            (changed, "done") for changed in changes
        }
        assert self.imports(name)
        assert self.uv("check").returncode == 0
        again = self.repair()
        assert (again.status, again.report.get("repairs")) == (0, None)
        self.index.status = 503
        assert self.repair("--undo").status == 0
        assert self.versions() == before


@pytest.fixture
def world(venv, tmp_path, torches):
    with LocalIndex() as index:
        yield World(venv, index, tmp_path, torches)


@pytest.fixture
def mismatched(world):
    """Only release 3 of `op` fits the installed torch: 1 and 2 are too old, and 4 is too new."""
    first = world.op("op", "1.0", OLD)
    world.op("op", "2.0", OLD)
    world.op("op", "2.5", NEW, yanked=True)
    world.op("op", "2.6rc1", NEW)
    world.op("op", "3.0", NEW, requires=["helper>=1"])
    world.op("op", "4.0", LATER)
    world.publish("helper", "1.0")
    world.install(world.torch("2.92.0"), first)
    assert not world.imports("op")
    return world


def test_the_release_that_fits_is_installed_with_its_dependencies(mismatched):
    mismatched.assert_cured("op", {"op": "3.0", "helper": "1.0"})


def test_a_dry_run_changes_nothing_and_its_commands_are_the_cure(mismatched):
    before, result = mismatched.versions(), mismatched.repair("--dry-run")
    assert (result.status, mismatched.versions()) == (1, before)
    for row in result.report["repairs"]:
        assert row["result"] == "planned"
        for command in row["commands"]:
            subprocess.run(command, shell=True, check=True, env={**os.environ, **mismatched.env})
    assert mismatched.imports("op")


def test_a_kept_package_stays_and_torch_moves_to_it(mismatched):
    mismatched.torch("2.91.0")
    assert "--keep op" in mismatched.repair("--dry-run").stdout
    mismatched.assert_cured("op", {"torch": "2.91.0"}, "--keep", "OP")


@pytest.mark.parametrize("options", [["--keep", "opp"], ["."], ["--source", "."]])
def test_bad_options_are_refused(mismatched, options):
    result = mismatched.repair(*options)
    assert (result.status, result.stderr.startswith("abicheck: ")) == (2, True)


@pytest.mark.parametrize(
    ("switch", "value"), [("status", 500), ("wrong_hash", True), ("login", ("me", "secret"))]
)
def test_a_bad_index_changes_nothing(mismatched, switch, value):
    before = mismatched.versions()
    setattr(mismatched.index, switch, value)
    result = mismatched.repair()
    assert (result.status, mismatched.versions()) == (2, before)
    assert result.stderr.splitlines()[-1].startswith("abicheck: ")


def test_where_nothing_fits_torch_is_left_alone_and_removal_is_only_offered(world):
    world.torch("2.91.0")
    world.op("op", "2.0", LATER)
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    before, result = world.versions(), world.repair()
    assert (result.status, codes(result.report), world.versions()) == (
        1,
        ["packaging/no-cure"],
        before,
    )
    assert "uninstall" in result.report["findings"][0]["fix"]["alternatives"][0]["commands"][0]


def test_the_torch_that_an_application_pins_is_restored(world):
    world.torch("2.92.0")
    world.op("app", "1.0", OLD, requires=["torch==2.91.0"])
    app = world.op("app", "2.0", NEW, requires=["torch==2.92.0"])
    world.install(world.torch("2.91.0"), app, world.op("op", "3.0", NEW))
    world.assert_cured("app, op", {"torch": "2.92.0"})


def test_a_release_that_fails_its_real_import_is_rolled_back(world):
    world.op("op", "2.0", NEW, init="import os; os.abort()")
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    before, result = world.versions(), world.repair()
    assert (result.status, codes(result.report)[0]) == (1, "packaging/cure-failed")
    assert world.versions() == before


@pytest.mark.parametrize("failure", ["import os; os.abort()", "import torch; torch.gone"])
def test_after_a_release_that_fails_its_real_import_the_next_one_is_tried(world, failure):
    world.op("op", "2.0", NEW, init=failure)
    world.op("op", "3.0", NEW)
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    world.assert_cured("op", {"op": "3.0"})


def test_a_second_fault_in_python_is_an_error_and_the_cure_of_the_first_stays(world):
    world.torch("2.92.0")
    later = {"op/__init__.py": "import torch\nfrom . import _C\nraise KeyError('boom')"}
    world.install(world.torch("2.91.0"), world.op("op", "1.0", NEW, files=later))
    result = world.repair("--keep", "op")
    assert (result.status, codes(result.report)) == (1, ["packaging/still-fails"])
    assert "boom" in str(result.report["findings"][0]["evidence"])
    assert world.versions()["torch"] == "2.92.0"


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--gpu", "sm_90"], 0)])
def test_a_release_whose_import_wants_a_gpu_is_kept_but_not_passed(world, options, status):
    world.op("op", "2.0", NEW, init="raise RuntimeError('No CUDA GPUs are available')")
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    result = world.repair(*options)
    assert (result.status, world.versions()["op"]) == (status, "2.0")
    assert "No CUDA GPUs" in result.stdout


def test_an_extension_that_counts_on_its_user_to_import_torch_is_cured(world):
    world.op("op", "2.0", NEW, imports_torch=False)
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD, imports_torch=False))
    world.assert_cured("torch, op", {"op": "2.0"})


def test_a_change_that_stops_a_working_package_is_rolled_back(world):
    world.op("op", "2.0", NEW)
    user = {"user/__init__.py": "import importlib.metadata as m; assert m.version('op') == '1.0'"}
    user = world.publish("user", "1.0", user, requires=["op"])
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD), user)
    assert "`import user`" in world.repair().report["findings"][0]["message"]
    assert world.imports("user")


def test_one_older_numpy_beats_several_upgrades(world):
    numpy, built = world.numpy, world.built_on_numpy
    for version in ("1.25.0", "1.26.4", "2.0.0"):
        numpy(version)
    built("a", "2.0", "_core", "numpy")
    built("b", "2.0", "_core", "numpy")
    old = built("a", "1.0", "core", "numpy"), built("b", "1.0", "core", "numpy<1.26")
    world.install(numpy("2.4.0"), *old)
    kept = world.repair("--dry-run", "--keep", "numpy").report["repairs"]
    assert sorted((row["action"], row["path"]) for row in kept) == [("upgrade", n) for n in "ab"]
    world.assert_cured("a, b", {"numpy": "1.25.0"})


def test_the_package_that_dropped_a_symbol_goes_back(world):
    def provider(version, symbol):
        built = library(world.folder / version / "libffi9.so", defines(symbol))
        files = {"ffi/__init__.py": "", "ffi/libffi9.so": built}
        return world.publish("ffi", version, files), built

    (_, old), _, (newest, _) = map(
        provider, ("1.0", "2.0", "3.0"), ("ffi_old", "ffi_new", "ffi_new")
    )
    path = world.folder / f"m{EXT_SUFFIX}"
    extension(path, uses("ffi_old"), needs=[old], runpath="$ORIGIN/../ffi")
    files = {"lang/__init__.py": "from . import m", f"lang/{path.name}": path}
    world.install(newest, world.publish("lang", "1.0", files, requires=["ffi>=1"]))
    world.assert_cured("lang", {"ffi": "1.0"})


def test_a_lost_binary_is_installed_again(world):
    world.install(world.torch("2.92.0"), world.op("op", "3.0", NEW))
    (world.venv.site / f"op/_C{EXT_SUFFIX}").unlink()
    world.assert_cured("op", {"op": "3.0"})
    assert not world.imports("op")


def test_the_name_of_a_package_from_a_folder_never_reaches_the_index(world):
    world.op("private", "2.0", NEW)
    world.install(world.torch("2.92.0"), world.op("private", "1.0", OLD))
    origin = {"url": (world.folder / "gone").as_uri(), "dir_info": {}}
    (world.venv.site / "private-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    world.index.requests.clear()
    assert (world.repair().status, world.index.requests) == (1, [])


def test_a_pin_is_met_again_even_where_the_symbols_resolve(world):
    world.torch("2.92.0")
    world.install(world.torch("2.91.0"), world.op("app", "1.0", OLD, requires=["torch==2.91.1"]))
    world.torch("2.91.1")
    world.assert_cured("app", {"torch": "2.91.1"})


def pure(world, name, version, init="", files=None, **options):
    return world.publish(name, version, {f"{name}/__init__.py": init, **(files or {})}, **options)


def test_where_an_import_fails_its_unmet_requirement_is_met_first(world):
    pure(world, "base", "2.0", "added = 1")
    pure(world, "base", "3.0")
    pure(world, "app", "2.0")
    app = pure(world, "app", "1.0", "from base import added", requires=["base>=2,<3"])
    world.install(pure(world, "base", "1.0"), app)
    world.assert_cured("app", {"base": "2.0"})


def test_a_release_that_has_to_go_does_not_get_its_own_requirements_first(world):
    pure(world, "util", "1.0")
    pure(world, "core", "2.0", requires=["util"])
    old = pure(world, "core", "1.0", "from util import gone", requires=["util<2"])
    app = pure(world, "app", "1.0", "import core", requires=["core>=2"])
    world.install(pure(world, "util", "2.0"), old, app)
    world.assert_cured("app", {"core": "2.0"})


def test_an_unmet_requirement_of_a_package_that_works_is_left_alone(world):
    pure(world, "base", "2.0")
    world.install(pure(world, "base", "1.0"), pure(world, "app", "1.0", requires=["base>=2"]))
    result = world.repair()
    assert (result.status, world.versions()["base"]) == (0, "1.0")


def test_a_change_that_cures_nothing_does_not_stay(world):
    pure(world, "base", "2.0")
    app = pure(world, "app", "1.0", "raise KeyError('boom')", requires=["base>=2"])
    world.install(pure(world, "base", "1.0"), app)
    assert (world.repair().status, world.versions()["base"]) == (1, "1.0")


def test_a_package_that_imported_before_its_cure_still_has_to(world):
    world.torch("2.91.1")
    only_there = "import torch; assert torch.__version__ == '2.91.0'"
    app = world.op("app", "1.0", OLD, requires=["torch==2.91.1"], init=only_there)
    world.install(world.torch("2.91.0"), app)
    assert (world.repair().status, world.imports("app")) == (1, True)


def test_an_import_that_nothing_cures_is_no_pass(world):
    world.install(pure(world, "app", "1.0", "raise KeyError('boom')"))
    result = world.repair()
    assert (result.status, codes(result.report)[0]) == (1, "packaging/import-fails")


def test_a_release_whose_public_submodule_fails_is_passed_over(world):
    world.op("op", "2.0", NEW, files={"op/api.py": "from torch import gone"})
    world.op("op", "3.0", NEW, files={"op/api.py": "", "op/plot.py": "import optional"})
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    world.assert_cured("op.api", {"op": "3.0"})


def test_a_release_is_not_parted_from_the_package_whose_extra_pins_it(world):
    world.op("op", "2.0", NEW)
    front = pure(world, "front", "1.0", requires=['op==1.0; extra == "cpu"'])
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD), front)
    assert (world.repair().status, world.versions()["op"]) == (1, "1.0")


NEEDS_NUMPY_2 = "import numpy; numpy.new"
USERS_OF_NUMPY_2 = {
    "egg-info": {"user-1.0.egg-info/requires.txt": "numpy>=2", "user/__init__.py": ""},
    "undeclared egg-info": {"user-1.0.egg-info/PKG-INFO": "", "user/__init__.py": NEEDS_NUMPY_2},
    "namespace": {
        "user-1.0.dist-info/RECORD": "space/user/__init__.py,,",
        "space/user/__init__.py": NEEDS_NUMPY_2,
    },
    "extra": {"user-1.0.dist-info/METADATA": 'Requires-Dist: numpy>=2; extra == "fast"'},
}


@pytest.mark.parametrize("kind", USERS_OF_NUMPY_2)
def test_every_kind_of_package_that_needs_numpy_2_keeps_it(world, kind):
    world.numpy("1.26.4")
    world.built_on_numpy("a", "2.0", "_core", "numpy")
    world.install(world.numpy("2.4.0"), world.built_on_numpy("a", "1.0", "core", "numpy"))
    for name, text in USERS_OF_NUMPY_2[kind].items():
        (world.venv.site / name).parent.mkdir(parents=True, exist_ok=True)
        (world.venv.site / name).write_text(text)
    result = world.repair()
    done = [(row["action"], row["path"]) for row in result.report["repairs"]]
    assert (result.status, done) == (0, [("upgrade", "a")])


def test_packages_that_overwrite_each_other_are_parted(world):
    def build(name, source, files):
        module = extension(world.folder / name / f"m{EXT_SUFFIX}", source)
        return world.publish(name, "1.0", {f"cv/{module.name}": module, **files})

    loads_all = "import os\nif 'extra.py' in os.listdir(__path__[0]): from . import extra"
    world.install(build("cv", "int a;", {"cv/__init__.py": "new = 1", "cv/extra.py": "1 / 0"}))
    world.install(build("cv-headless", "int b[9000] = {1};", {"cv/__init__.py": loads_all}))
    assert not world.imports("cv")
    assert (world.repair().status, world.versions()) == (0, {"cv-headless": "1.0"})
    assert world.imports("cv")


def test_changed_bytes_are_cured_by_a_reinstall(world):
    world.install(pure(world, "app", "1.0", "value = 1"))
    (world.venv.site / "app/__init__.py").write_text("value = \0")
    world.assert_cured("app", {"app": "1.0"})


def test_the_last_line_says_what_was_tested(mismatched):
    result = abicheck(
        "repair", "--packages", "--python", mismatched.venv.python, env=mismatched.env
    )
    assert "3 of 3 packages imported" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("typed", "options", "torch"),
    [("y\n", [], "2.91.0"), ("\n", [], "2.92.0"), ("", ["--yes"], "2.91.0")],
)
def test_a_terminal_is_asked_before_torch_is_replaced(world, typed, options, torch):
    world.torch("2.91.0")
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD, requires=["torch==2.91.0"]))
    world.index.requests.clear()
    ours, theirs = os.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-m", "abicheck", "repair", "--packages", *options]
    done = subprocess.run(
        [*command, "--python", world.venv.python],
        env={**os.environ, **world.env},
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        timeout=300,
    )
    shown = os.read(ours, 1 << 16).decode()
    assert shown.count("Replace torch 2.92.0 with 2.91.0?") == (not options)
    assert (done.returncode, world.versions()["torch"]) == (int(torch == "2.92.0"), torch)


def test_a_large_download_is_asked_about_once():
    asked = []
    consent = Consent(lambda question: asked.append(question) or len(asked) > 1)
    consent.require(Change("a", None, "1", "wheel", size=600_000_000))
    second = Change("b", None, "1", "wheel", size=600_000_000)
    with pytest.raises(Declined):
        consent.require(second)
    consent.require(second)
    consent.require(second._replace(name="c"))
    assert asked == ["Download 1.2 GB or more? That is for a and b."] * 2


def test_the_downloads_of_a_killed_run_are_cleared_by_the_next(mismatched, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    mismatched.env["TMPDIR"] = str(temporary)
    command = [sys.executable, "-m", "abicheck", "repair", "--packages"]
    with subprocess.Popen(
        [*command, "--python", mismatched.venv.python],
        env={**os.environ, **mismatched.env},
        stderr=subprocess.PIPE,
        text=True,
    ) as running:
        assert any(line.startswith("upgrade op") for line in running.stderr)
        running.kill()
    assert list(temporary.rglob("*.whl"))
    assert mismatched.repair().status == 0
    assert not list(temporary.rglob("*.whl"))


@pytest.mark.parametrize(
    "lines",
    [
        ['base>=3; extra == "hub"'],
        ['base>=3; extra == "hub"', 'side[gpu]; extra == "hub"', 'absent; extra == "gpu"'],
    ],
)
def test_an_extra_that_is_only_guessed_does_not_block_a_certain_requirement(world, lines):
    pure(world, "base", "2.0", "added = 1")
    app = pure(world, "app", "1.0", "from base import added", requires=["base<3"])
    world.install(pure(world, "base", "3.0"), app, pure(world, "side", "1.0", requires=lines))
    world.assert_cured("app", {"base": "2.0"})


@pytest.mark.parametrize("undo", [[], ["--undo"]])
def test_a_running_job_is_asked_about_even_when_the_output_is_piped(mismatched, undo):
    assert not undo or mismatched.repair().status == 0
    before, (ours, theirs) = mismatched.versions(), os.openpty()
    os.write(ours, b"n\n")
    command = [sys.executable, "-m", "abicheck", "repair", "--packages", *undo]
    job = [mismatched.venv.python, "-c", "import torch; print(flush=True); input()"]
    with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        done = subprocess.run(
            [*command, "--python", mismatched.venv.python],
            env={**os.environ, **mismatched.env},
            stdin=theirs,
            capture_output=True,
            timeout=300,
        )
        running.kill()
    assert f"(pid {running.pid})" in os.read(ours, 1 << 16).decode()
    assert (done.returncode != 0, mismatched.versions()) == (True, before)


def test_a_pre_release_that_a_package_pins_is_installed(world):
    pure(world, "base", "2.0rc1")
    world.install(pure(world, "app", "1.0", "import base", requires=["base==2.0rc1"]))
    world.assert_cured("app", {"base": "2.0rc1"})


def test_a_rebuild_that_leaves_out_the_native_code_is_no_cure(world):
    project = world.folder / "project"
    bare = build_wheel(project / "dist", "op", "1.0")
    backend = f"import shutil\ndef build_wheel(to, *_):\n    shutil.copy({str(bare)!r}, to)\n"
    (project / "backend.py").write_text(f"{backend}    return {bare.name!r}\n")
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (project / "pyproject.toml").write_text(system)
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    origin = {"url": project.as_uri(), "dir_info": {}}
    (world.venv.site / "op-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    result = world.repair()
    assert (result.status, "left out all native code" in result.stdout) == (1, True)
    assert (world.venv.site / f"op/_C{EXT_SUFFIX}").exists()


def test_the_overlay_for_a_read_only_environment_sees_it_and_takes_the_cure(
    mismatched, monkeypatch
):
    runtime, before = scene_of(mismatched.venv).runtime, mismatched.versions()
    with monkeypatch.context() as patch:
        patch.chdir(mismatched.folder)
        patch.setattr(os, "access", lambda *_: False)  # The tests may run as root.
        with pytest.raises(AbicheckError) as refusal:
            transaction.require_changeable(runtime)
    make, option = str(refusal.value).split("`")[1::2]
    lines = [
        make,
        f"abicheck repair --packages {option}",
        "overlay/bin/python -c 'import op, torch'",
    ]
    variables = {**os.environ, **mismatched.env}
    subprocess.run(" && ".join(lines), shell=True, check=True, env=variables, cwd=mismatched.folder)
    assert (mismatched.versions(), mismatched.imports("op")) == (before, False)


def test_the_package_that_is_kept_of_a_clash_gets_what_it_requires(world):
    def build(name, source, init, **options):
        module = extension(world.folder / name / f"m{EXT_SUFFIX}", source)
        files = {f"cv/{module.name}": module, "cv/__init__.py": init}
        return world.publish(name, "1.0", files, **options)

    pure(world, "runtime", "1.0")
    world.install(build("cv-cpu", "int a;", ""))
    world.install(build("cv-gpu", "int b[9000] = {1};", "import runtime", requires=["runtime"]))
    assert (world.repair().status, world.versions()) == (0, {"cv-gpu": "1.0", "runtime": "1.0"})


def test_a_release_that_only_lacks_a_system_library_is_named(world):
    codec = library(world.folder / "system/libavutil.so.59", defines("av_version"))

    def release(version, symbol):
        needs = [codec, world._torches["2.91.0"]["torch/lib/libc10.so"]]
        source = uses(symbol) + "int av_version(); int v() { return av_version(); }"
        module = extension(world.folder / version / f"_C{EXT_SUFFIX}", source, needs=needs)
        files = {"op/__init__.py": "import torch\nfrom . import _C", f"op/{module.name}": module}
        return world.publish("op", version, files)

    first, *_ = map(release, ("1.0", "2.0", "3.0", "4.0"), (OLD, OLD, NEW, NEW))
    world.install(world.torch("2.92.0"), first)
    [finding] = [f for f in world.repair().report["findings"] if f["code"] == "packaging/no-cure"]
    assert "op 3.0: it fits, but needs libavutil.so.59" in str(finding["evidence"])
    assert "repair --packages" in finding["fix"]["commands"][-1]
    world.env["LD_LIBRARY_PATH"] = str(codec.parent)
    assert (world.repair().status, world.versions()["op"]) == (0, "3.0")


def test_a_release_that_imports_without_its_parts_for_torch_beats_an_ancient_one(world):
    core = library(world.folder / "libcore.so", defines("core"))
    needs = [world._torches["2.91.0"]["torch/lib/libc10.so"]]
    part = library(world.folder / "libpart_pytorch_2.91.0.so", uses(OLD), needs=needs)

    def release(version, init, *binaries):
        return pure(world, "graphs", version, init, {f"graphs/{b.name}": b for b in binaries})

    release("0.1", "from collections import Mapping", core)
    release("1.0", "", core, part)
    loads = f"import ctypes, torch; ctypes.CDLL(__path__[0] + '/{part.name}')"
    world.install(world.torch("2.92.0"), release("2.0", loads, core, part))
    assert "2.0 to 1.0" in world.repair("--dry-run").report["repairs"][0]["detail"]
    world.repair()
    assert (world.versions()["graphs"], world.imports("graphs")) == ("1.0", True)


def test_a_package_that_loads_its_requirements_library_itself_gets_that_requirement(world):
    cudart = library(world.folder / "libcudart.so.12", defines("cudaFree"))
    pure(world, "runtime", "1.0", files={f"runtime/{cudart.name}": cudart})
    module = extension(world.folder / f"m{EXT_SUFFIX}", uses("cudaFree"), needs=[cudart])
    init = f"import ctypes, runtime; ctypes.CDLL(runtime.__path__[0] + '/{cudart.name}')"
    options = {"files": {f"app/{module.name}": module}, "requires": ["runtime"]}
    pure(world, "app", "2.0", f"{init}; from . import m", **options)
    world.install(pure(world, "app", "1.0", f"{init}; from . import m", **options))
    assert (world.repair().status, world.versions()) == (0, {"app": "1.0", "runtime": "1.0"})
    assert not [request for request in world.index.requests if "app-2.0" in request.path]


@pytest.mark.parametrize("keeper", ["conda", "project"])
def test_what_conda_or_a_project_holds_is_not_offered_for_removal(world, keeper, monkeypatch):
    world.install(world.torch("2.92.0"), world.op("op", "1.0", OLD))
    if keeper == "conda":
        (world.venv.site / "op-1.0.dist-info/INSTALLER").write_text("conda\n")
    else:
        project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["op"]\n'
        (world.folder / "pyproject.toml").write_text(project)
        (world.folder / "uv.lock").write_text('[[package]]\nname = "op"\nversion = "1.0"\n')
        world.env["UV_PROJECT_ENVIRONMENT"] = str(world.venv.root)
        monkeypatch.chdir(world.folder)
    result = world.repair()
    assert (codes(result.report), "uninstall" in result.stdout) == (["packaging/no-cure"], False)
