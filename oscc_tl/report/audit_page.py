"""audit.html: each finding as pictures side by side."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.auditing.findings import KINDS, Findings
from oscc_tl.images.reading import read_image
from oscc_tl.report.pages import data_uri, render

# The tables list everything; the page stays small enough to open.
_MOST_CONFLICTS = 48
_MOST_SHOWN = 12
_PICTURE_SIDE = 144


def _spread(table: pd.DataFrame, most: int) -> list[dict]:
    """Up to `most` rows, from all over the table."""
    rows = np.linspace(0, len(table) - 1, min(most, len(table))).round().astype(int)
    return table.iloc[rows].to_dict("records")


def audit_page(findings: Findings, name: str, credit: str | None) -> str:
    @functools.cache
    def picture(path: str) -> str:
        image = read_image(path)
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        return data_uri(np.asarray(image))

    pairs, problems = findings.pairs, findings.problems
    conflicts = findings.two_label_pairs.sort_values(
        "kind", key=lambda kinds: kinds.map(list(KINDS).index), kind="stable"
    )
    pair_tables = [
        ("The same tissue under two labels", conflicts, _MOST_CONFLICTS),
        ("Pairs that cross the split or the folds", pairs[pairs["crosses"] != ""], _MOST_CONFLICTS),
        *(
            (f"{kind.capitalize()}: {meaning}", pairs[pairs["kind"] == kind], _MOST_SHOWN)
            for kind, meaning in KINDS.items()
        ),
    ]
    image_tables = [
        (f"{problem.capitalize()} images", problems[problems["problem"] == problem], _MOST_SHOWN)
        for problem in ("blurred", "blank")
    ]

    def sections(tables: list[tuple[str, pd.DataFrame, int]]) -> list[dict]:
        return [
            {"title": title, "total": len(table), "shown": _spread(table, most)}
            for title, table, most in tables
            if len(table)
        ]

    return render(
        "audit.html.j2",
        name=name,
        credit=credit,
        findings=findings,
        kind_counts={kind: int((pairs["kind"] == kind).sum()) for kind in KINDS},
        pair_sections=sections(pair_tables),
        image_sections=sections(image_tables),
        unreadable=problems["detail"][problems["problem"] == "unreadable"].tolist(),
        class_count=int((findings.class_counts.index != "").sum()),
        picture=picture,
        file_name=lambda path: "/".join(Path(path).parts[-2:]),
        percent=lambda score: "undefined" if np.isnan(score) else f"{score:.1%}",
    )
