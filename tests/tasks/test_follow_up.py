"""A survival sheet gives the same times and events in every form, or a message with the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from oscc_tl import UserError
from oscc_tl.recipes import resolve_settings
from oscc_tl.tasks.survival.events import read_events
from oscc_tl.tasks.survival.task import Survival
from oscc_tl.tasks.survival.times import unit_in

N = np.arange(30)
PATIENTS = [f"HN-{n + 101}" for n in N]
DIED = N % 5 < 2
DAYS = np.random.default_rng(0).integers(60, 2500, len(N))
START = pd.Timestamp("2012-01-03") + pd.to_timedelta(41 * N, "D")
END = START + pd.to_timedelta(DAYS, "D")
STATUS = np.where(DIED, "Dead", "Alive")


def events(cells, header, named=()):
    cells = pd.Series(cells)
    return read_events(cells, header, "P" + cells.index.to_series().astype(str), named).tolist()


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [
        *[("Died", *pair) for pair in (("1", "0"), ("1.0", "0.0"), ("Yes", "no"))],
        *[("os_event", *pair) for pair in (("TRUE", "FALSE"), ("1", "0"))],
        ("Local recurrence (Y/N)", "Y", "N"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("DSS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("DFS", "Recurred/Progressed", "DiseaseFree"),
        ("status", "2, Dead", "1, Alive"),
        ("alive or not", "Dead", "Alive"),
        ("Status (0=dead)", "0", "1"),
        ("Status (1 = alive)", "0", "1"),
        ("Status (1: alive; 2: dead)", "2", "1"),
        ("Status [dead=0, alive=1]", "0", "1"),
        ("Status (alive=0 dead=1)", "1", "0"),
        ("Death (1=no, 2=yes)", "2", "1"),
        ("Death (0=yes)", "0", "1"),
    ],
)
def test_events_whose_direction_is_certain(header, yes, no):
    assert events([yes, no, ""], header) == pytest.approx([1, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        *[(header, "0 1") for header in ("status", "VITAL_STATUS", "OS", "censorship", "Estado")],
        *[(header, "0 1") for header in ("Event-free", "No recurrence", "Dead or alive")],
        ("Status (0=NED/AWD, 1=other)", "0 1"),
        *[(header, "0 1") for header in ("Death (Y:0, N:1)", "Death (yes/no = 0/1)", "Dead: 0")],
        ("Died", "1 2"),
        ("Survival (Y/N)", "N Y"),
        ("Alive?", "no yes"),
    ],
)
def test_both_readings_are_offered_with_their_counts(header, values):
    first, second = values.split()
    cells = [first, first, first, second]
    with pytest.raises(UserError) as asked:
        events(cells, header)
    assert f'"{first}"  gives 3 with the event, and 1 censored' in str(asked.value)
    assert f'"{second}"  gives 1 with the event, and 3 censored' in str(asked.value)
    assert events(cells, header, [first]) == [1, 1, 1, 0]
    with pytest.raises(UserError, match="none of --event-values"):
        events(cells, header, ["dead"])


def test_a_code_for_unknown_and_a_mistyped_value():
    found = events(["0", "1", "9"], "Status (0=alive, 1=dead, 9=unknown)")
    assert found == pytest.approx([0, 1, np.nan], nan_ok=True)
    with pytest.raises(UserError, match="none of --event-values DOOC"):
        events(["DOD", "DOC", "NED"], "status", ["DOD", "DOOC"])


def test_several_codes_are_counted_and_none_is_suggested():
    with pytest.raises(UserError, match=r"'AWD' \(1\), 'DOD' \(2\), 'NED' \(1\)\. Name those"):
        events(["DOD", "NED", "DOD", "AWD"], "status")


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        *[(h, "months") for h in ("5-year OS (mo)", "Months from day of surgery", "OSMonths")],
        *[(h, "months") for h in ("OS_MONTHS", "Follow-up [month]", "3 years DFS, mos")],
        *[(h, "days") for h in ("days_to_death", "OS (d)", "survdays")],
        *[(h, "") for h in ("5-year OS", "OS at 5 years", "Time from day of surgery", "time")],
        *[(h, "") for h in ("Years or months", "OS (days/30)")],
    ],
)
def test_a_unit_is_stated_only_where_it_is_certain(heading, unit):
    assert unit_in(heading) == unit


@pytest.fixture
def read(tmp_path):
    for patient in PATIENTS:
        (tmp_path / f"{patient}.h5").touch()

    def read(columns, times, event="status", file="sheet.csv", **flags):
        if columns:
            sheet = pd.DataFrame({"patient": PATIENTS} | columns)
            write = sheet.to_csv if file.endswith("csv") else sheet.to_excel
            write(tmp_path / file, index=False)
        given = {"data": tmp_path, "labels": tmp_path / file, "time_column": times}
        settings = resolve_settings(None, None, given | {"event_column": event} | flags)[1]
        rows = Survival.listed(settings, None).table
        return Survival.of(settings, [], rows), rows

    return read


def assert_true(found, unit="days"):
    task, rows = found
    assert task.truth(rows).tolist() == np.column_stack([DAYS, DIED]).tolist()
    assert task.unit == unit


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT00:00:00", "%d/%m/%Y", "%m/%d/%Y"),
        *("%d.%m.%y", "%d%m%Y", "%m/%d/%y 0:00", "%d-%b-%y", "%B %d, %Y", "%d %B %Y"),
    ],
)
def test_two_dates_give_the_time(read, form):
    dates = {"Surgery": START.strftime(form), "Last contact": END.strftime(form)}
    found = read(dates | {"status": STATUS}, [*dates])
    assert_true(found)
    assert not found[1].isin([*dates["Surgery"], *dates["Last contact"]]).any(axis=None)


def test_dates_of_a_workbook_and_its_day_numbers(read):
    assert_true(read({"a": START, "b": END, "status": STATUS}, ["a", "b"], file="s.xlsx"))
    numbers = [(dates - pd.Timestamp("1899-12-30")).days for dates in (START, END)]
    assert_true(read({"a": numbers[0], "b": numbers[1], "status": STATUS}, ["a", "b"]))


@pytest.mark.parametrize("order", [1, -1])
def test_the_end_may_lie_in_two_columns(read, order):
    # The GDC often gives the dead an earlier follow-up too.
    ends = {
        "days_to_death": np.where(DIED, DAYS.astype(str), "'--"),
        "days_to_last_follow_up": np.where(DIED, np.where(N % 2, "30", "'--"), DAYS.astype(str)),
    }
    assert_true(read(ends | {"status": STATUS}, [*ends][::order]))
    dates = {"died": END.where(DIED), "seen": END.where(~DIED)}
    assert_true(read(dates | {"op": START, "status": STATUS}, ["op", *[*dates][::order]]))


def test_a_unit_in_the_cells_and_one_that_cannot_be(read):
    assert_true(read({"OS": [f"{n} days" for n in DAYS], "status": STATUS}, "OS"))
    assert_true(read({"years": DAYS, "status": STATUS}, "years"), unit="")


def test_the_last_visit_counts_in_any_order_of_rows(read):
    visits = pd.DataFrame(
        {
            "patient": PATIENTS * 3,
            "op": [*START, *[None] * 60],
            "seen": [*[None] * 30, *(START + pd.Timedelta(days=20)), *END],
            "status": [*[""] * 30, *["Alive"] * 30, *STATUS],
        }
    )
    for seed in range(3):
        assert_true(read(visits.sample(frac=1, random_state=seed).to_dict("list"), ["op", "seen"]))
    visits.loc[30, "status"] = "Dead"
    with pytest.raises(UserError, match="disagree on whether or when HN-101 had the event"):
        read(visits.to_dict("list"), ["op", "seen"])


def test_blanks_are_censored_only_when_the_user_says_so(read):
    columns = {"days": DAYS, "died": np.where(DIED, "yes", "")}
    with pytest.raises(UserError, match="18 patients who have a time are blank"):
        read(columns, "days", "died")
    assert_true(read(columns, "days", "died", event_values="yes"))
    columns["died"] = np.where(DIED, "yes", "-")
    assert_true(read(columns, "days", "died", event_values="yes"))
    columns["died"] = np.where(DIED, np.where(N % 2, "Cancer", "Other"), "")
    with pytest.raises(UserError, match="18 patients who have a time are blank"):
        read(columns, "days", "died", event_values="Cancer")


EARLY = (START + pd.offsets.MonthBegin()).strftime("%d/%m/%Y")
HALF_CONVERTED = np.where(END.day <= 12, END.strftime("%Y-%d-%m"), END.strftime("%d/%m/%Y"))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ({"t": np.where(DIED, DAYS, np.nan)}, "18 of the 18 patients without the event"),
        ({"t": np.where(DIED & (N > 5), np.nan, DAYS)}, "9 of the 12 patients with the event"),
        ({"t": np.where(DIED, DAYS, 0)}, "18 of the 18 patients without the event"),
        ({"Date seen": DAYS + 19_000}, "holds dates"),
        ({"t": END.strftime("%y%m%d")}, "holds dates"),
        ({"op": START, "died": END.where(DIED)}, "18 of the 18 patients without the event"),
        *[({"t": dates}, "t holds dates") for dates in (END, END.strftime("%Y%m%d"), END.year)],
        ({"a": EARLY, "b": EARLY}, "may have the day or the month first"),
        ({"a": START, "b": HALF_CONVERTED}, "not written as its others are"),
        ({"a": START.year, "b": END.year}, "no whole date"),
        ({"a": START, "b": DAYS}, "no whole date"),
        ({"a": END, "b": START}, "negative times.*earliest date first"),
        ({"a": DAYS, "b": DAYS + 1}, "one must be the event's"),
        ({"days": np.where(DIED, DAYS, np.nan), "months": DAYS}, "different units"),
    ],
)
def test_times_that_leave_doubt_are_named(read, times, message):
    with pytest.raises(UserError, match=message):
        read(times | {"status": STATUS}, [*times])


def test_a_filter_that_shows_only_the_dead_is_no_cohort(read, tmp_path):
    read({"days": DAYS, "status": STATUS}, "days", file="s.xlsx")
    book = openpyxl.load_workbook(tmp_path / "s.xlsx")
    for n in N[~DIED]:
        book.active.row_dimensions[n + 2].hidden = True
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(UserError, match="18 patients have a hidden row"):
        read(None, "days", file="s.xlsx")


def test_another_set_in_another_unit_is_refused_whatever_its_heading(read):
    task, rows = read({"months": DAYS / 30, "status": STATUS}, "months")
    task.check_external(task.settings, rows.assign(time=DAYS / 12))
    for factor in (1, 1 / 365):
        with pytest.raises(UserError, match="The column months has a median of"):
            task.check_external(task.settings, rows.assign(time=DAYS * factor))
