"""Every text of a report follows from the run's plan and results, and cites files that exist.

A new task, input or method needs a row in `RUNS`, and a new sentence a row in `CLAIMS`.
"""

import html
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import oscc_tl
from oscc_tl.report import run_report
from oscc_tl.report.tables import writing
from oscc_tl.report.verdict import summary_lines
from oscc_tl.runs.record import CutRecord, read_record
from oscc_tl.storage.tables import read_table
from oscc_tl.tasks.metrics import metrics_of
from tests.outlines.drawing import train_outlines, write_outlined
from tests.runs import simulated
from tests.tasks.cohort import KINDS, write_cohort

pytestmark = pytest.mark.slow
TWO = {"label_column": "grade", "relabel": ["moderate="], "positive_class": "severe"}
EXTERNAL = {"clinical": ["age", "sex"], "external": "site=B"}


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    sheet = write_cohort(folder := tmp_path_factory.mktemp("bags"), 72)
    sheet["site"] = ["B" if number >= 48 else "A" for number in sheet.index]
    sheet.to_csv(folder / "sheet.csv", index=False)
    sheet[48:].to_csv(folder / "part.csv", index=False)
    pd.read_csv(folder / "manifest.csv").drop(columns="fold").to_csv(
        folder / "all.csv", index=False
    )
    return folder


def trained(**flags):
    def make(request, out):
        folder = request.getfixturevalue("bags")
        given = {"data": folder / "all.csv", "labels": folder / "sheet.csv", "report": False}
        split = {} if "test_fraction" in flags else {"folds": 2}
        oscc_tl.train(out=out, **given, **{"aggregate": "mean"} | split | flags)
        return out

    return make


def on_part_of_the_sheet(command, **flags):
    def make(request, out):
        folder, run = request.getfixturevalue("bags"), out.with_name("parent")
        trained(external="site=B", **flags)(request, run)
        given = {"data": folder / "all.csv", "labels": folder / "part.csv", "report": False}
        columns = {name: flags[name] for name in flags.keys() & {"label_column", "relabel"}}
        command(run, out=out, **given, **columns)
        return out

    return make


def shared(name):
    return lambda request, out: request.getfixturevalue(name)


def slides(request, out):
    record = simulated.make_record(head_start="probe", epochs=0)
    record.data.cut, record.training.epochs_run = CutRecord(noun="slide", tiles=900), 0
    simulated.write_run(out, record, simulated.make_held_out(images=24, groups=0))
    return out


def outlines(request, out):
    return train_outlines(write_outlined(out.with_name("set")), out, external="site=C")


# How each run is made, and the title of its report.
RUNS = {
    "two classes, external": (
        trained(**TWO, **EXTERNAL),
        "Grade (mild or severe) from slides, age",
    ),
    "three classes, one split": (
        trained(label_column="grade", test_fraction=0.3),
        "Grade (mild, moderate or severe) from slides",
    ),
    "grades": (trained(**KINDS["grades"], clinical="age"), "Grade (mild < moderate < severe) from"),
    "number": (trained(**KINDS["number"]), "Depth from slides"),
    "survival, external": (trained(**KINDS["survival"], **EXTERNAL), "Time to the event (status)"),
    "attention that gains nothing": (
        trained(
            **KINDS["survival"],
            aggregate="attention",
            epochs=1,
            learning_rate=0,
            test_fraction=0.3,
            val_fraction=0.1,
        ),
        "Time to the event (status) from slides",
    ),
    "evaluation": (on_part_of_the_sheet(oscc_tl.evaluate, **KINDS["number"]), "Depth from slides"),
    "adapted": (on_part_of_the_sheet(oscc_tl.adapt, **TWO), "Grade (mild or severe) from slides"),
    "fine-tuned tiles": (shared("tiny_run"), "Normal or tumour from images"),
    "patients with several labels": (shared("tiny_folds"), "Normal or tumour from images"),
    "cut slides": (slides, "Normal or OSCC from slides"),
    "outlines, external": (outlines, "Outlines of Tumour from photographs"),
}


@dataclass
class Facts:
    """What a run did, read from its files and not by the report's code."""

    folder: Path

    def __post_init__(self):
        self.record, self.metrics = (
            json.loads((self.folder / name).read_text("utf-8"))
            for name in ("run.json", "metrics.json")
        )
        vars(self).update(self.record["settings"])
        self.kind, self.test = self.record["kind"], self.metrics["test"]
        self.trained = self.kind in ("single", "cross-validation")
        self.classes = not (self.grades or self.number_column or self.time_column or self.masks)
        self.bags, self.mixed = self.record["data"]["bags"], False
        if self.test["grouped"] and not self.masks:
            labels = read_table(self.folder / "predictions.csv").groupby("group")["label"]
            self.mixed = labels.nunique().max() > 1 and bool(self.test["per_group"])
        self.refitted = (self.record["adaptation"] or {}).get("refitted")


# A pattern, and just when some text of the report is to match it.
CLAIMS = {
    r"The inputs are the \w+s: ": lambda run: run.trained and not run.clinical,
    r"The inputs are the \w+s(,| and) age": lambda run: run.clinical,
    "Multivariable analysis|pre-validation": lambda run: run.clinical,
    "not from the image alone": lambda run: run.clinical and run.time_column,
    "weighed the same|class-weighted|class_weights": lambda run: run.classes or run.masks,
    "Dice|Bland|each patch": lambda run: run.masks,
    "(?i)calibrated by|temperature": lambda run: not run.masks,
    "(?i)positive class": lambda run: run.record["positive_class"],
    "(?i)screening call": lambda run: run.record["positive_class"],
    "Kaplan|censored": lambda run: run.time_column,
    "Adam|learning_rate|batch_size": lambda run: run.epochs,
    "cpls_beta|smoothing 0": lambda run: False,
    r"test_fraction|early event|late event|\d (\w+ )?bags|[Ee]ach bag|We lost": lambda run: False,
    "(?i)attention": lambda run: run.aggregate == "attention",
    r"aggregate attention\b|image model: gated": lambda run: (
        run.aggregate == "attention" and run.record["training"]["best_epoch"]
    ),
    "image_size|First weights": lambda run: not run.bags,
    "pooled the out-of-fold": lambda run: run.kind == "cross-validation",
    "no part in any fitting|Development and external": lambda run: run.external,
    "No cohort was kept": lambda run: run.trained and not run.external,
    "has no test set": lambda run: run.trained and run.final_fit and not run.external,
    "(term|floor) of its own,": lambda run: run.clinical or run.refitted or "shifts" in run.tables,
    "ridge classifier": lambda run: "sites" in run.tables,
    r"with one label \(of": lambda run: run.mixed,
    "in the development cohort": lambda run: not run.trained,
    "no row in the sheet": lambda run: False,
    "Pale patches": lambda run: "data:image/jpeg" in run.page,
}


@pytest.fixture(scope="module", params=RUNS)
def run(request, tmp_path_factory):
    make, title = RUNS[request.param]
    home = tmp_path_factory.mktemp("truth")
    facts, out = Facts(make(request, home / "run")), home / "report"

    def note(figure, folder, name, dpi):
        facts.figures.add(name)
        return {"src": "", "width": 0}

    facts.title, facts.out, facts.figures = title, out, set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_report, "save_figure", note)
        patch.setattr(writing, "write_word", lambda path, _: path.touch())
        patch.setattr(run_report.score_figures, "tsne_figure", lambda *_: None)
        facts.page = oscc_tl.report(facts.folder, out=out).read_text("utf-8")
    facts.tables = {path.stem for path in out.glob("tables/*.csv")}
    words = html.unescape(re.sub("<style>.*</style>|<[^>]*>", " ", facts.page, flags=re.S))
    facts.text = " ".join(words.split())
    return facts


def test_a_claim_is_made_just_where_it_is_true(run):
    said = {claim: bool(re.search(claim, run.text)) for claim in CLAIMS}
    assert said == {claim: bool(holds(run)) for claim, holds in CLAIMS.items()}


def test_every_file_that_a_text_cites_exists(run):
    cited = set(re.findall(r"[\w/]+\.(?:csv|md|pdf|html|json|bib|tex|docx)\b", run.text))
    drawn = {f"figures/{name}.pdf" for name in run.figures}
    # Drawn into the run's own folder, a report brings key.csv.
    absent = [n for n in cited - drawn - {"key.csv"} if not (run.out / n).exists()]
    assert len(cited) > 10 and [name for name in absent if not (run.folder / name).exists()] == []


def test_the_first_screen_gives_the_question_the_cohort_and_the_result(run):
    assert html.unescape(re.search("<h1>(.*)</h1>", run.page)[1]).startswith(run.title)
    first = run.text[: run.text.index("what was left out")]
    rows = read_table(run.folder / "split.csv")
    patients = rows.drop_duplicates("group")
    assert f"{len(rows)} " in first and (not run.test["grouped"] or f"{len(patients)} " in first)
    if run.time_column:
        events = (patients["event"] == "1").sum()
        assert (
            f"{len(patients)} patients (event, {events}; censored, {len(patients) - events}"
            in first
        )
    scores = run.metrics.get("external", run.test)
    scores = scores if run.mixed or not scores["per_group"] else scores["per_group"]
    score = metrics_of(read_record(run.folder).task).key_scores[0]
    value = f"{scores[score]:.1%}" if run.classes else f"{scores[score]:.3f}"
    assert f"<b>{value}</b>" in re.search('id="result">(.*?)</p>', run.page, re.S)[1]
    assert "".join(re.findall('id="warnings">(.*?)</div>', run.page, re.S)).count("<li>") <= 2
    assert "with one label" not in first and "creening call" not in first


def test_mistakes_are_listed_wherever_the_model_is_not_perfect(run):
    table = read_table(run.folder / "predictions.csv").query("split == 'test'")
    if run.masks:
        assert {"outlines", "external_outlines"} <= run.figures
        return
    if run.time_column:
        early = table["time"].astype(float) <= run.test["time"]
        high = table["predicted"] == "high risk"
        wrong = (high & ~early) | (~high & early & (table["event"] == "1"))
    elif run.number_column:
        number, low, high = (
            table[["number", "interval_low", "interval_high"]].astype(float).T.values
        )
        wrong = (number < low) | (number > high)
    else:
        wrong = table["label"] != table["predicted"]
    assert bool(re.search(f"<h3>{wrong.sum()} of {len(table)} ", run.page)) == wrong.any()


def test_the_methods_are_short_paragraphs_under_headings(run):
    text = (run.out / "methods.md").read_text("utf-8").partition("## References")[0]
    paragraphs = dict(re.findall(r"## (.*)\n\n(.*)", text))
    assert {"Participants and data", "Outcome", "Model", "Statistical analysis"} < set(paragraphs)
    assert max(len(paragraph.split()) for paragraph in paragraphs.values()) < 230


def test_the_terminal_gives_one_call_in_a_few_lines(run):
    lines = summary_lines(read_record(run.folder), run.metrics)
    assert len(lines) <= 8 * (1 + bool(run.external)) and "threshold" not in " ".join(lines[1:])
    assert any("The call is" in line for line in lines) == run.classes


def test_predict_gives_one_call_with_its_cut_off_beside_the_probability(request, tmp_path, capsys):
    run = trained(**TWO)(request, tmp_path / "run")
    files = read_table(run / "split.csv")[["path", "group"]]
    oscc_tl.predict(run, files, out=tmp_path / "all.csv")
    printed = capsys.readouterr().out.rpartition("Grouped")[2]
    assert "the call (the column predicted) is severe above" in printed
    assert "threshold" not in printed and "creening" not in printed

    oscc_tl.predict(run, files[files["group"].isin(files["group"][:4])], out=tmp_path / "few.csv")
    pattern = r"(ZQ\S+): (\w+) \(probability of severe (\S+), cut-off (\S+)\)"
    lines = re.findall(pattern, capsys.readouterr().out)
    table = pd.read_csv(tmp_path / "few_files" / "groups.csv").set_index("group")
    assert len(lines) == len(table) == 4
    for name, call, chance, cutoff in lines:
        assert (call, chance) == (table["predicted"][name], f"{table['p_severe'][name]:.3f}")
        assert (call == "severe") == (float(chance) > float(cutoff))
