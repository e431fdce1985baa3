import os
from pathlib import Path

import pytest

REAL_DATA = Path(os.environ.get("OSCC_TL_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["OSCC_TL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real image sets are absent; OSCC_TL_DATA names their folder")
    return REAL_DATA
