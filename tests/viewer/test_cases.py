import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import confusion_matrix, silhouette_score

from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.viewer import layout
from oscc_tl.viewer.search import searched
from tests.viewer.visiting import Visitor, write_scores


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    return write_scores(folder), Visitor(folder / "scores.csv")


def test_the_most_confidently_wrong_come_first(scored):
    files, visitor = scored
    ill = files["p_tumour"]
    for threshold in (None, 0.8):
        called = ill >= (threshold or 0.5)
        beyond = logit(ill) - logit((ill[called].min() + ill[~called].max()) / 2)
        for_truth = beyond.where(files["label"] == "tumour", -beyond)
        assert for_truth[visitor.page(threshold=threshold)["cases"]].is_monotonic_increasing


def test_patients_lead_with_the_sheets_columns(scored):
    _, visitor = scored
    table = visitor.page("group", sort="name")["table"]
    assert visitor.get("about")["leading"] == "group"
    assert table["name"].tolist() == [f"P{number}" for number in range(30)]
    assert table["site"].tolist()[:3] == ["Leeds", "=Pune", "<i>Oslo"]
    assert visitor.get(f"case/group/{table.index[11]}")["files"] == [22, 23]


@pytest.mark.parametrize("threshold", [None, 0, 0.3, 0.99])
def test_the_matrix_and_its_cells_follow_the_filter_and_the_threshold(scored, threshold):
    files, visitor = scored
    files = files[files["site"] == "Leeds"]
    called = files["p_tumour"] >= (0.5 if threshold is None else threshold)
    where = {"site": "Leeds", "label": "normal", "predicted": "tumour"}
    page = visitor.page(where=where, threshold=threshold)
    assert page["matrix"] == confusion_matrix(files["label"] == "tumour", called).tolist()
    assert set(page["cases"]) == set(files.index[called & (files["label"] == "normal")])


def test_subgroups_count_their_cases_and_searches_need_every_word(scored):
    files, visitor = scored
    right = (files["label"] == files["predicted"]).groupby(files["site"]).mean()
    rows = visitor.page(by="site", where={"site": "Leeds"})["subgroups"]["rows"]
    assert rows == [[site, 20, f"{share:.0%}"] for site, share in right.items()]
    found = visitor.page("group", search="oslo male")["table"]["name"]
    assert set(found) == {f"P{number}" for number in (2, 11, 14, 23, 26)}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("male", [0, 2]),
        ("STAGE ii", [0]),
        ("male stage iii", [2]),
        ("group 3", [1]),
        ("fold 3", [0, 2]),
        ('"3 group"', []),
        ("hpv+", [0]),
        ("hpv", [0, 1]),
        ("smoker", [0]),
        ("TCGA-CV", [0, 1]),
        ("é_7", [2]),
        ("2.5", [1]),
        ("5", []),
        ('" (', [0, 1, 2]),
    ],
)
def test_a_search_takes_whole_words_and_phrases(text, rows):
    table = {
        "name": ["TCGA-CV-1", "TCGA-CV-2", "e\u0301_7.png"],
        "sex": ["MALE", "female", "male"],
        "stage": ["Stage II", "Stage IIA", "III"],
        "report": ["group 31", "group 3", "group 13"],
        "Fold": ["3", "1", "3"],
        "remarks": ["HPV+, smoker", "HPV-, non-smoker, 2.5 cm", ""],
    }
    columns = [(title, Column(pd.Series(cells))) for title, cells in table.items()]
    assert np.flatnonzero(np.ones(3, bool) & searched(columns, text)).tolist() == rows


def test_a_filter_follows_from_patients_to_their_files_and_back(scored):
    files, visitor = scored
    for subgroup, *_ in visitor.page("group", by="age")["subgroups"]["rows"]:
        patients = visitor.page("group", where={"age": subgroup})["table"]["name"]
        theirs = files.index[files["group"].isin(patients)]
        assert set(visitor.page(where={"age": subgroup})["cases"]) == set(theirs)
    assert visitor.page("group", where={"group": "P7"})["table"]["name"].tolist() == ["P7"]
    assert visitor.page(where={"images": "3"})["found"] == 0


@pytest.mark.parametrize("seed", range(10))
def test_each_stop_of_the_threshold_passes_one_more_probability(seed):
    random = np.random.default_rng(seed)
    ill = expit(random.normal(0, 8, 60)).astype("float32").round(random.integers(2, 12))
    columns, cases = {"p_ill": Column(ill.astype(str))}, ClassificationCases(["well", "ill"], "ill")
    ill, own = columns["p_ill"].numbers, random.random()
    stops, stop = cases.stops(columns, np.ones(60, bool), 1000, own)
    assert [len(set(ill[ill < each])) for each in stops] == list(range(len({*ill, 1})))
    assert ((ill >= stops[stop]) == (ill >= own)).all()


def test_numbers_sort_as_numbers_with_blanks_last(scored):
    ages = [str(age) for age in range(5, 95, 3) if age != 14]
    for descending, expected in ((False, ages), (True, ages[::-1])):
        table = scored[1].page("group", sort="age", descending=descending)["table"]
        assert table["age"].tolist() == [*expected, ""]


def test_stepping_walks_the_filtered_list(scored):
    _, visitor = scored
    query = {"where": {"site": "=Pune"}, "sort": "age"}
    listed = visitor.page(**query)["cases"]
    for place, case in enumerate(listed):
        one = visitor.get(f"case/file/{case}", q=json.dumps(query))
        assert [one["previous"], case, one["next"]] == [None, *listed, None][place : place + 3]
        assert (one["place"], one["found"]) == (place + 1, 20)


@pytest.mark.parametrize("seed", range(20))
def test_every_number_lies_in_the_subgroup_that_names_it(seed):
    random = np.random.default_rng(seed)
    numbers = random.geometric(random.uniform(0.02, 0.4), 200) / 2
    cells = np.where(random.random(200) < 0.1, "", np.char.replace(numbers.astype(str), ".", ","))
    column = Column(pd.Series(cells))
    names = column.subgroups[0]
    assert (sum(map(column.among, names)) == 1).all()
    assert (column.among("") == (cells == "")).all()
    for name in names[:-1]:
        ends = [float(end.replace(",", ".")) for end in name.split(" to ")]
        members = numbers[column.among(name)]
        assert (members.min(), members.max()) == (ends[0], ends[-1])


def test_the_map_shows_a_batch_effect_beyond_its_landmarks(monkeypatch):
    monkeypatch.setattr(layout, "LANDMARKS", 60)
    random, batch = np.random.default_rng(0), np.arange(300) // 100
    places = layout.laid_out(random.normal(size=(300, 64)) + random.normal(size=(3, 64))[batch])
    assert silhouette_score(places, batch) > 0.6
    for few in (1, 2, 9):
        places = layout.laid_out(random.normal(size=(few, 8)))
        assert places.shape == (few, 2) and np.abs(places - 0.5).max() < 0.5001


@pytest.mark.parametrize(
    ("calls", "shown"), [(["No tumour", "tumour"], True), (["tumour"] * 2, False)]
)
def test_a_cut_off_is_shown_only_if_it_gives_the_calls(calls, shown):
    cases, ill = ClassificationCases(["stroma", "tumour"], "tumour"), np.array([0.62, 0.8])
    columns = {"p_stroma": Column((1 - ill).astype(str)), "p_tumour": Column(ill.astype(str))}
    columns["predicted"] = Column(pd.Series(calls), cases.names)
    found = cases.cut_offs(columns, [Calibration(cutoffs=[0.25, 0.75])], np.zeros(2, int))
    assert (found and found[:].tolist()) == (["0.75"] * 2 if shown else None)
