import pytest

from abicheck.knowledge.system_libraries import system_package


@pytest.mark.parametrize(
    ("library", "packages"),
    [
        ("libmpi.so.40", ("libopenmpi-dev", "openmpi")),
        ("libmpi.so.12", (None, "mpich")),
        ("/opt/mpi/lib/libmpi.so.12", (None, "mpich")),
        ("libglib-2.0.so.0", ("libglib2.0-0", "libglib")),
        ("libunheard.so.1", None),
    ],
)
def test_the_number_of_a_library_can_decide_its_package(library, packages):
    assert system_package(library) == packages
