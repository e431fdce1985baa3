"""The two tables of some results: one by file, and one by patient or other group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CUT_OFF
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.report.cases.headings import (
    CAUTION,
    IN_REPORT,
    MARK,
    NAME,
    OWN_COLUMNS,
    shown_columns,
    titles_of,
)
from oscc_tl.report.cases.results import Results
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.viewer.cases import SEVERAL_LABELS, UNFAMILIAR, Cases
from oscc_tl.viewer.locating import below_common_folder

_CAUTIONS = np.array(["", UNFAMILIAR, SEVERAL_LABELS, f"{SEVERAL_LABELS}; {UNFAMILIAR}"], object)


def _named(
    table: pd.DataFrame, names: pd.Series, in_report: pd.Series, cautions: np.ndarray
) -> pd.DataFrame:
    table = table.rename(columns={name: f"given_{name}" for name in (*OWN_COLUMNS, CUT_OFF)})
    # These would only take room.
    idle = [name for name in ("group", "patient") if np.array_equal(table.get(name, ()), names)]
    idle += ["split"] if "split" in table and (table["split"] == "test").all() else []
    if "patient" in table and table["patient"].equals(table.get("group")):
        idle.append("patient")
    if "conformal_set" in table:
        table["conformal_set"] = table["conformal_set"].str.replace("|", " or ")
    own = {NAME: names.to_numpy(), IN_REPORT: in_report.astype(object).fillna("").to_numpy()}
    return table.drop(columns=idle).assign(**own, **{CAUTION: cautions})


def _cases(
    results: Results,
    keys: pd.Series,
    table: pd.DataFrame,
    owners: np.ndarray,
    fits: Sequence[Calibration],
    fitted_by: np.ndarray,
) -> Cases:
    answer, blank = results.answer, np.full(len(table), "", object)
    classes = answer.names if isinstance(answer, ClassificationCases) else []
    order = shown_columns(results, table)
    always = {*answer.titles, MARK} - {CUT_OFF}
    columns = {
        name: Column(table.get(name, blank), classes if name in ("label", "predicted") else ())
        for name in dict.fromkeys([*order, *(f"p_{name}" for name in classes if fits)])
        if name in always or (name in table and (table[name] != "").any())
    }
    if fits and (cut_offs := answer.cut_offs(columns, fits, fitted_by)):
        columns[CUT_OFF] = cut_offs
    shown = {name: columns[name] for name in order if name in columns}
    titles = titles_of(results, order)
    return Cases(keys, shown, {name: titles[name] for name in order}, owners, answer)


def _by_group(results: Results, file_names: pd.Series) -> Cases:
    """Every group. One with several labels has a call only where `predict` gave it."""
    files, truth = results.files, list(results.answer.truth)
    owners, keys = pd.factorize(owners_of(files), sort=True)
    grouped = files[[n for n in results.given if n not in ("group", "path", "digest")]].groupby(
        owners
    )
    table = grouped.first().where(grouped.nunique() == 1, "").set_axis(keys)
    known = files.reindex(columns=truth).replace("", None).groupby(owners)
    mixed = (known.nunique() > 1).any(axis=1).to_numpy()
    called = np.zeros(len(keys), bool)
    if (verdicts := results.groups()) is not None:
        # A leaky split gives a group a verdict on each side.
        if "split" in verdicts:
            verdicts = verdicts.sort_values("split", key=lambda sides: sides != "test")
        verdicts = verdicts.drop_duplicates("group").set_index("group")
        called, order = keys.isin(verdicts.index), list(dict.fromkeys([*table, *verdicts]))
        table = verdicts.reindex(keys).combine_first(table)[order].fillna("")
    table["images"] = np.bincount(owners).astype(str)
    if mixed.any() and truth == ["label"]:
        pairs = files[["label"]].assign(owner=owners)[mixed[owners] & (files["label"] != "")]
        pairs = pairs.drop_duplicates().sort_values("label")
        joined = (pairs["label"].astype(object) + " + ").groupby(pairs["owner"]).sum()
        table.loc[mixed, "label"] = joined.str.removesuffix(" + ").to_numpy()
    names = keys.to_series()
    cautions = _CAUTIONS[2 * mixed + (np.bincount(owners, results.unfamiliar) > 0)]
    shown = names.map(file_names.set_axis(files["path"])).fillna(names)
    table = _named(table, shown, names.map(results.numbers_in_report("group")), cautions)
    fits, fitted_by = results.group_fits(owners)
    return _cases(results, names, table, owners, fits, np.where(called, fitted_by, -1))


def levels_of(results: Results) -> dict[str, Cases]:
    """By "file" and, where there are groups, by "group". The one that leads comes first."""
    files = results.files
    names = below_common_folder(files["path"])[1]
    if (short := pd.Series([name.rpartition("/")[2] for name in names.tolist()])).is_unique:
        names = short
    in_report = files["path"].map(results.numbers_in_report("path"))
    table = _named(files, names, in_report, _CAUTIONS[results.unfamiliar.astype(int)])
    by_file = _cases(
        results, files["path"], table, np.arange(len(files)), results.fits, results.fitted_by
    )
    if (files["group"] == "").all():
        return {"file": by_file}
    by_group = _by_group(results, names)
    by_file.other, by_group.other = by_group, by_file
    # A mistake in a file whose group has no call would go unseen.
    uncalled = by_group.columns()["predicted"][by_group.owners] == ""
    if (uncalled & (files["predicted"] != "")).any():
        return {"file": by_file, "group": by_group}
    return {"group": by_group, "file": by_file}
