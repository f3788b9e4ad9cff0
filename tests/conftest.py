import math
import os
from unittest import mock

import pytest
import sharing
from hypothesis import settings

from benchfw._core import credentials, usage_reports

usage_reports.switch_off()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Threads that spin while they wait would take the cores from the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session", autouse=True)
def shared_session(tmp_path_factory):
    # No test asserts a time, so parallel test processes need not wait for each other.
    os.environ["BENCHFW_LOCK"] = str(tmp_path_factory.mktemp("lock") / "lock")
    with sharing.session():
        yield


@pytest.fixture(autouse=True)
def shared_test():
    # One test's password is another's ordinary word.
    with sharing.one_test(), mock.patch.dict(credentials._given):
        yield


@pytest.fixture
def whole_warm_up(monkeypatch):
    """For a test of slow starts, or one that needs as many calls as a user's run makes."""
    monkeypatch.setattr(sharing, "LOOK_SECONDS", math.inf)


@pytest.fixture
def dynamo_ahead(monkeypatch):
    """For code, such as an optimiser, that would import Dynamo in each worker, for a second."""
    monkeypatch.setattr(sharing, "WITH_TORCH", (*sharing.WITH_TORCH, "torch._dynamo"))
