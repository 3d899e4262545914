import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VISADO_REAL_DATA")
    if not folder:
        pytest.skip("VISADO_REAL_DATA does not name the folder of real data")
    return Path(folder).resolve()
