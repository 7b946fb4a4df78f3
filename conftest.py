"""No test may touch the user's cache, or see what another test left in its own."""

import tempfile
from contextlib import contextmanager

import pytest


@contextmanager
def private_cache():
    with tempfile.TemporaryDirectory(prefix="nybble-test-cache-") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NYBBLE_CACHE_DIR", folder)
        patch.delenv("NYBBLE_CACHE_SIZE", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def cache_of_shared_fixtures():
    with private_cache():
        yield


@pytest.fixture(autouse=True)
def cache_of_one_test():
    with private_cache():
        yield
