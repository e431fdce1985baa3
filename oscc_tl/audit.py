"""The command `audit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.command_line import Overwrite, run_command
from oscc_tl.console import say, warn
from oscc_tl.errors import UserError
from oscc_tl.files import refuse_existing, write_text


def audit(
    data: Annotated[str | Path, "a folder, a manifest, or demo, kather2016 or oral-rahman"],
    *,
    out: Annotated[str | Path, "the folder to write"],
    root: Annotated[str | Path | None, "the folder that a manifest's paths start from"] = None,
    group_pattern: Annotated[
        str | None, "regular expression that finds each path's patient"
    ] = None,
    group_blocks: Annotated[int | None, "group runs of N consecutive file numbers"] = None,
    overwrite: Overwrite = False,
) -> Path:
    """Find copies, overlapping fields, leaks, poor images and shortcuts in a set.

    Writes audit.html, duplicates.csv, problems.csv and manifest.csv, and returns their folder.
    """
    from oscc_tl.data.groups import apply_grouping
    from oscc_tl.data.sources import list_data
    from oscc_tl.leakage.findings import KINDS, examine
    from oscc_tl.report.audit_page import audit_page
    from oscc_tl.tables import write_table

    out = Path(out)
    refuse_existing(out, overwrite)
    if out.is_file() or (out / "manifest.csv").resolve() == Path(data).resolve():
        raise UserError(f"Writing to {out} would replace a file of yours. Choose another --out.")
    listing = list_data(data, root, labelled=False)
    apply_grouping(listing, group_pattern, group_blocks)
    findings = examine(listing)
    write_table(out / "duplicates.csv", findings.pairs)
    write_table(out / "problems.csv", findings.problems)
    write_table(out / "manifest.csv", findings.manifest)
    write_text(out / "audit.html", audit_page(findings, Path(data).name, listing.credit))

    say(f"Images: {findings.image_count:,}. Related pairs: {len(findings.pairs):,}.")
    for kind, meaning in KINDS.items():
        say(f"  {(findings.pairs['kind'] == kind).sum():>6,} {kind}: {meaning}")
    for warning in findings.warnings:
        warn(warning)
    say(f"Open {out / 'audit.html'}. To keep families whole, train on {out / 'manifest.csv'}.")
    return out


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(audit, arguments)


if __name__ == "__main__":
    main()
