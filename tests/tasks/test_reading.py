import numpy as np
import pandas as pd
import pytest

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import notice
from oscc_tl.recipes import resolve_settings
from oscc_tl.report.wording.base import wording_of
from oscc_tl.tasks import task_type
from oscc_tl.tasks.cells import read_numbers, stated

SURVIVAL = {"time_column": "OS days", "event_column": "died"}


def numbers(*cells):
    cells = pd.Series(cells)
    return read_numbers(stated(cells), "depth", "P" + cells.index.to_series().astype(str)).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2.5", "3", "−0,25", ",5", "1e3"], [1.5, 2.5, 3, -0.25, 0.5, 1000]),
        (["1,234.5", "1.234,5", "1 234", "1,234,567"], [1234.5, 1234.5, 1234, 1234567]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "12.125", "3"], [1.234, 12.125, 3]),
        (["35%", "7,5 %", "0"], [35, 7.5, 0]),
        (["67 years old", "51 years old", "90"], [67, 51, 90]),
        (["67 years", "1 Year", "", "2,5years"], [67, 1, np.nan, 2.5]),
        ([*map(str, range(20, 40)), "98"], [*range(20, 40), 98]),
        ([*map(str, range(100, 900, 50)), "990"], [*range(100, 900, 50), 990]),
        (["462", "999", "1459"], [462, 999, 1459]),
        (["19", "999", "90", "-99", "[Not Available]", ""], [19, np.nan, 90, *[np.nan] * 3]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert numbers(*cells) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["3", ">10"], r"text among its numbers: '>10' \(P1\)"),
        (["3", "5 mm", "2020-01-03", "inf"], "'5 mm' .*'2020-01-03' .*'inf'"),
        (["462", "1,459"], "',' may mark decimals or thousands"),
        (["462", "1.459"], "'.' may mark decimals or thousands"),
        ([*map(str, range(5, 50)), "998.0"], "registry's codes: '998.0'"),
        ([*map(str, range(5, 50)), "-1", "-1"], "registry's codes: '-1'"),
        (["3 cm", "5 mm"], "same unit in every cell"),
        ([*map(str, range(5, 50)), "990", "998"], r"registry's codes: '990' \(P45\), '998'"),
        ([*map(str, range(12)), "99", "88"], "registry's codes: '99'"),
        (["35%", "0.4"], "percentages and shares"),
    ],
)
def test_doubtful_numbers_are_named(cells, message):
    with pytest.raises(UserError, match=message):
        numbers(*cells)


@pytest.fixture
def read(tmp_path):
    """The task and the rows, from a manifest with these columns."""

    def read(columns, **flags):
        frame = pd.DataFrame(columns)
        frame = frame.assign(path=[f"{tmp_path}/{n}.png" for n in frame.index])
        (tmp_path / "0.png").touch()
        settings = resolve_settings(None, None, {"data": "x", **flags})[1]
        kind = task_type(settings)
        listing = kind.listed(
            kind.settled(settings), frame.assign(group=[*"ABCDEFGHIJKL"][: len(frame)])
        )
        return kind.of(settings, listing.classes, listing.table), listing.table

    return read


def test_the_plan_counts_events_and_follow_up(read):
    columns = {"os_days": ["100", "400", "800", "900", "NA", "1200"], "Died": [*"110010"]}
    task, rows = read(columns, **SURVIVAL)
    assert task.truth(rows).tolist() == [[100, 1], [400, 1], [800, 0], [900, 0], [1200, 0]]
    assert wording_of(task).plan_lines(rows)["Survival"] == (
        "2 events and 3 censored; median follow-up 900 days; survival is given at 365 days"
    )
    assert notice("part_without_event", noun="split", part="test") in task.check(
        rows.assign(split=["train"] * 3 + ["test"] * 2)
    )
    with pytest.raises(UserError, match="split train has no event"):
        task.check(rows.assign(split=["test"] * 3 + ["train"] * 2))
    task, _ = read(columns, folds=3, **SURVIVAL)
    assert task.check(rows.assign(fold=[0, 1, 2, 2, 1]))[0].values == {"noun": "fold", "part": 2}
    with pytest.raises(UserError, match="counts time in days"):
        task.check_external(task.settings, rows.assign(time_unit="months"))


TIMES = {"OS days": ["5", "9"], "died": ["1", "1"]}


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        (TIMES | {"OS days": ["5", "-3"]}, SURVIVAL, r"negative times: '-3' \(B\)"),
        (TIMES | {"died": ["0", "0"]}, SURVIVAL, "0 events"),
        (TIMES, SURVIVAL | {"survival_at": 60}, "longest time in OS days is 9"),
        (TIMES, SURVIVAL | {"loss": "cpls"}, "--loss cpls .* no meaning for survival"),
        (TIMES, {"time_column": "OS days"}, "both --time-column and --event-column"),
        (TIMES, SURVIVAL | {"grades": ["a", "b"]}, "only one of --grades and --time-column"),
        (TIMES, {"number_column": "dead"}, "--number-column names the column 'dead'"),
        (TIMES, {"number_column": "died"}, "Every died is 1"),
        ({"label": ["G1", "G2", "G4"]}, {"grades": ["g1", "g2"]}, "'G4', which --grades does not"),
        ({"label": ["1", "2"]}, {"grades": [1, 2, 3]}, "lists 3, which no case has"),
        ({"label": ["a", "b"]}, {"grades": "a,b"}, "with spaces"),
        ({"label": ["1,5", "2,25", "7"]}, {}, "3 numbers.*--number-column"),
    ],
)
def test_mistakes_are_named(read, columns, flags, message):
    with pytest.raises(UserError, match=message):
        read(columns, **flags)


def test_grades_keep_the_order_given(read):
    task, rows = read(
        {"label": ["Severe", "mild", "GX", "none"]}, grades=["none", "mild", "severe"]
    )
    assert task.truth(rows).tolist() == [2, 1, 0]
