import json
import os
import shutil
import sys

import pytest

from support import EXT_SUFFIX, Venv, codes, extension, scan
from support.snippets import uses


def test_each_binary_is_tied_to_its_distribution(venv):
    extension(venv.site / f"cv9/cv9{EXT_SUFFIX}")
    venv.install("opencv-nine", "9.1", {"cv9/__init__.py": ""})
    owner = scan(python=venv.python).binary()["owner"]
    assert owner == {"kind": "distribution", "name": "opencv-nine", "version": "9.1"}


def editable(venv, project, files):
    info = venv.install("proj", files=files)
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (info / "direct_url.json").write_text(json.dumps(origin))


def test_an_editable_package_on_the_path_is_scanned_but_not_its_build_tree(venv, tmp_path):
    extension(tmp_path / f"proj/mod{EXT_SUFFIX}", uses("gone"))
    extension(tmp_path / f"build/lib/proj/mod{EXT_SUFFIX}", uses("gone"))
    (tmp_path / "proj/__init__.py").touch()
    editable(venv, tmp_path, {"__editable__.proj-1.0.pth": f"{tmp_path}\n"})
    binary = scan(python=venv.python).binary()
    assert (binary["status"], binary["owner"]["name"]) == ("broken", "proj")
    assert binary["findings"][0]["fix"]["commands"][-1].endswith(f"-e {tmp_path}")


def test_an_editable_package_behind_an_import_hook_is_scanned(venv, tmp_path):
    module = extension(tmp_path / f"proj/mod{EXT_SUFFIX}")
    (tmp_path / "proj/__init__.py").touch()
    mapping = {"proj": str(tmp_path / "proj")}
    editable(venv, tmp_path, {"__editable___proj_finder.py": f"MAPPING = {mapping!r}\n"})
    assert scan(python=venv.python).binary()["path"] == str(module)


def test_a_copy_earlier_on_the_path_wins(venv, tmp_path):
    for site, source in [(venv.site, uses("gone")), (tmp_path, "")]:
        extension(site / f"pkg/mod{EXT_SUFFIX}", source)
        venv.install("pkg", files={"pkg/__init__.py": ""}, site=site)
    result = scan(python=venv.python, env={"PYTHONPATH": str(tmp_path)})
    assert result.status == 0
    assert result.binary(venv.site / f"pkg/mod{EXT_SUFFIX}")["status"] == "unused"
    assert result.report["findings"][0]["path"] == str(tmp_path / "pkg")


def test_the_user_site_hides_a_package_of_the_environment(tmp_path, home):
    venv = Venv(tmp_path / "env")
    version = "python{}.{}".format(*sys.version_info)
    user_site = home / ".local/lib" / version / "site-packages"
    # A virtual environment comes before ~/.local, so this one poses as a later site folder.
    (venv.root / "pyvenv.cfg").write_text(
        (venv.root / "pyvenv.cfg").read_text().replace("packages = false", "packages = true")
    )
    later = tmp_path / "later"
    for site, source in [(later, ""), (user_site, uses("gone"))]:
        extension(site / f"pkg/mod{EXT_SUFFIX}", source)
        venv.install("pkg", files={"pkg/__init__.py": ""}, site=site)
    (user_site / "later.pth").write_text(f"{later}\n")
    result = scan(user_site, later, python=venv.python)
    assert result.binary(user_site / f"pkg/mod{EXT_SUFFIX}")["status"] == "broken"
    assert codes(result.report) == ["packaging/shadowed-copy"]
    assert result.report["findings"][0]["fix"]["commands"] == ["export PYTHONNOUSERSITE=1"]


def test_a_linked_folder_is_entered_once_and_never_upwards(tmp_path):
    extension(tmp_path / "outside/other.so")
    module = extension(tmp_path / "root/real/mod.so")
    os.symlink("real", tmp_path / "root/alias")
    os.symlink("../..", tmp_path / "root/real/up")
    assert scan(tmp_path / "root").binary()["path"] == str(module)


@pytest.mark.parametrize("folder", ["~kg", "~kg.libs", "pkg.bak", "pkg-old"])
def test_a_leftover_that_no_import_can_name_is_unused(venv, folder):
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}")
    venv.install("pkg", "2.0", {"pkg/__init__.py": ""})
    shutil.copytree(venv.site / "pkg-2.0.dist-info", venv.site / "~kg-1.0.dist-info")
    left = extension(venv.site / folder / f"mod{EXT_SUFFIX}", uses("gone"))
    if not folder.endswith(".libs"):
        (left.parent / "__init__.py").touch()
    result = scan(python=venv.python)
    assert (result.status, result.binary(left)["status"]) == (0, "unused")


def test_a_package_with_a_hashed_name_is_no_leftover(venv):
    extension(venv.site / f"0f3a__mypyc/mod{EXT_SUFFIX}", uses("gone"))
    venv.install("pkg", files={"0f3a__mypyc/__init__.py": ""})
    assert scan(python=venv.python).binary()["status"] == "broken"


@pytest.mark.parametrize("name", ["RECORD", "METADATA", "top_level.txt", "direct_url.json"])
def test_damaged_metadata_hides_no_failure(venv, name):
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("gone"))
    info = venv.install("pkg", files={"pkg/__init__.py": ""})
    (info / name).write_bytes(b'Requires-Dist: torch (\0\n"\xff\0.so,,\n/\0.py,\n../x.so\n')
    assert scan(python=venv.python).binary()["status"] == "broken"
