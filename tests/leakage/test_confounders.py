import numpy as np
import pandas as pd
import pytest

from oscc_tl.data.splitting.splits import make_folds
from oscc_tl.leakage.confounders import confounder_warnings
from oscc_tl.messages.notices import notice
from tests.notices import codes


def patients(seed, count=60, tiles=3):
    rng = np.random.default_rng(seed)
    site = np.arange(count) % 10
    table = pd.DataFrame({"group": range(count), "site": site, "label": site % 2})
    table["sex"], table["age"] = rng.integers(2, size=count), rng.integers(40, 80, count)
    table = table.loc[table.index.repeat(tiles)].reset_index(drop=True)
    return table.assign(path=table.index, digest=table.index).astype(str)


@pytest.mark.parametrize("seed", range(5))
def test_a_site_that_sent_one_class_is_named_until_it_is_kept_whole(seed):
    table = patients(seed, tiles=20)
    (warning,) = confounder_warnings(table, make_folds(table, 5, seed))
    assert warning == notice("confounder", column="site", score=1.0, chance=0.5)
    assert not confounder_warnings(table, make_folds(table, 5, seed, "site"))


def test_one_site_for_each_class_has_no_cure():
    table = patients(0, count=10)
    table["site"] = table["label"]
    assert codes(confounder_warnings(table, make_folds(table, 5, 0))) == ["inseparable_confounder"]
