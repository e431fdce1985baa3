"""The command `audit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Union

from oscc_tl.messages.events import announce
from oscc_tl.outputs import replacing
from oscc_tl.storage.files import write_text
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import (
    GroupBlocks,
    GroupPattern,
    IdColumn,
    LabelColumn,
    LabelSheet,
    Overwrite,
    Relabel,
    Root,
)

if TYPE_CHECKING:
    import pandas as pd

_FILES = ("audit.html", "duplicates.csv", "problems.csv", "manifest.csv", "left_out.csv")


def audit(
    data: Annotated[
        Union[str, Path, "pd.DataFrame"], "a folder, a manifest, or demo, kather2016 or oral-rahman"
    ],
    *,
    out: Annotated[str | Path, "the folder to write"],
    root: Root = None,
    group_pattern: GroupPattern = None,
    group_blocks: GroupBlocks = None,
    labels: LabelSheet = None,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    relabel: Relabel = (),
    overwrite: Overwrite = False,
) -> Path:
    """Find copies, overlapping fields, leaks, poor images and shortcuts in a set.

      oscc-tl audit images --out audit

    Writes audit.html, duplicates.csv, problems.csv and manifest.csv, and returns their folder.

    >>> oscc_tl.audit("images", out="audit")
    """
    from oscc_tl.auditing.findings import KINDS, examine
    from oscc_tl.data.groups import apply_grouping, note_pattern
    from oscc_tl.data.listing import write_left_out
    from oscc_tl.data.sheet import apply_labels
    from oscc_tl.data.sources import list_data
    from oscc_tl.report.audit_page import audit_page
    from oscc_tl.storage.tables import write_table

    out, place = Path(out), data if isinstance(data, str | Path) else None
    with replacing(out, "audit", _FILES, overwrite, inputs=[place, labels]) as output:
        listing = list_data(data, root, labelled=False)
        apply_grouping(listing, group_pattern, group_blocks)
        note_pattern(listing, group_pattern)
        apply_labels(listing, labels, label_column, id_column, relabel)
        findings = examine(listing)
        name = Path(place).name if place else "a DataFrame"
        write_table(output.folder / "duplicates.csv", findings.pairs)
        write_table(output.folder / "problems.csv", findings.problems)
        write_table(output.folder / "manifest.csv", findings.manifest)
        write_left_out(output.folder, findings.left_out)
        write_text(output.folder / "audit.html", audit_page(findings, name, listing.credit))

    count = f"{findings.noun.capitalize()}: {findings.file_count:,}"
    say(f"{count}. Related pairs: {len(findings.pairs):,}.")
    for kind, meaning in KINDS.items():
        say(f"  {(findings.pairs['kind'] == kind).sum():>6,} {kind}: {meaning}")
    announce(*findings.warnings)
    say(f"Open {out / 'audit.html'}. To keep families whole, train on {out / 'manifest.csv'}.")
    return out


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(audit, arguments)


if __name__ == "__main__":
    main()
