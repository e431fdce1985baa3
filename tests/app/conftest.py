import pytest

from tests.app.using import User
from tests.viewer.conftest import open_tab, tab  # noqa: F401


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def user(home):
    return User(home)
