"""Test folders mirror the packages."""

from pathlib import Path

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "python" / "abicheck"
OF_THE_WHOLE_PRODUCT = ("compatibility", "gpu", "install", "real")


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    strays = {str(f) for f in folders if not (SOURCE / f / "__init__.py").exists()}
    assert strays == set(OF_THE_WHOLE_PRODUCT)
