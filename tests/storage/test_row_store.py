import sys

import numpy as np
import pytest

from oscc_tl.storage.row_store import RowStore


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a device that is always full")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_full_disk_is_one_error_that_names_the_folder(monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115, PTH123
    store = RowStore((4,))
    with pytest.raises(OSError, match=r"No space.*scratch"):
        store.put(0, np.zeros(4))
    store.__del__()
