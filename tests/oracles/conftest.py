import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("command", "compare")


@pytest.fixture(scope="session")
def data():
    """The folder of real models and photos."""
    folder = os.environ.get("NYBBLE_TEST_DATA")
    if not folder:
        pytest.skip("NYBBLE_TEST_DATA is not set")
    return Path(folder)
