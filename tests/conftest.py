import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VISADO_REAL_DATA")
    if not folder:
        pytest.skip("VISADO_REAL_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def _keep_imports():
    """pytester forgets every module that a run imports, but numpy cannot be imported twice."""

    def forget_only_the_runs_own(_snapshot):
        for name in [name for name in sys.modules if name.startswith(("test_user", "conftest"))]:
            del sys.modules[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_only_the_runs_own)
        yield


@pytest.fixture
def project(_keep_imports, request):
    """Name a user's test file test_user*.py, so that each run imports its own."""
    from kit import Project  # Not at the top: the example loads this file too, without tests/support.

    return Project(request.getfixturevalue("pytester"))
