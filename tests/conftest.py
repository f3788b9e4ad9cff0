import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_machine_lock(tmp_path_factory):
    """No test asserts a time, so parallel test processes need not wait for each other."""
    os.environ["BENCHFW_LOCK"] = str(tmp_path_factory.mktemp("lock") / "lock")


# Threads that spin while they wait would take the cores from the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
