import os
import shutil

import pytest

from support.wine import Wine


@pytest.fixture(scope="session")
def wine():
    root = os.environ.get("ABICHECK_TEST_WINDOWS")
    if not (root and shutil.which("wine")):
        pytest.skip("needs Wine and a Windows Python: set ABICHECK_TEST_WINDOWS")
    return Wine(os.path.abspath(root))
