"""What a column's heading says that its cells name: patients, slides, files or just rows."""

import re

from oscc_tl.storage.names import identity

_NUMBER = "(ids?|no|nr|num|number|nummer|code|barcode|identifier|uuid|key)"
_OF = "(id|no|nr|num|numero|codigo|code)(de|del|du|do)?"
_KIND = "(bcr|study|unique|anon|anonymi[sz]ed|pseudo)?"
_PATIENT = "(patient|patienten|participant|paciente|paziente|pacient)"
# From the surest name of a patient to the least sure. A person may have several cases.
_PATIENT_RANKS = (
    f"{_KIND}{_PATIENT}(submitter)?{_NUMBER}?|{_OF}{_PATIENT}|u?subjid"
    f"|{_KIND}(pat|pt|subject|subj|donor|person|individual){_NUMBER}|(?P<unsure>subject|donor|pid)",
    f"(?P<private>mrn|uhid|(nhs|medicalrecord|chart){_NUMBER}|(?P<unsure>hospital(no|number)))",
    f"(cases?|record|fall)(submitter)?{_NUMBER}|(?P<unsure>case)",
    f"(?P<private>({_PATIENT}s?|pt|full)name)",
)
_SLIDE = "slide|wsi|specimen|sample|biopsy|block|accession|section|histo|histology"
_FILE = "file|image|img|photo|photograph|picture|tile|patch"
_ANY_NUMBER = re.compile(rf"(^|[\W_])(?i:{_NUMBER})($|[\W_])|[a-z](ID|Id|No|Nr)\b|#|(?i:nummer)")


def _flat(heading: str) -> str:
    bare = re.sub(r"\(.*\)", "", identity(heading)).replace("#", "no")
    return re.sub(r"[\W_]+", "", bare)


def patient_heading(heading: str) -> tuple[int, set[str]] | None:
    """Its rank, and whether it is "unsure" or "private": a name or a hospital's number."""
    for rank, pattern in enumerate(_PATIENT_RANKS):
        if match := re.fullmatch(pattern, _flat(heading)):
            return rank, {mark for mark, found in match.groupdict().items() if found}
    return None


def names_files(heading: str) -> bool:
    return bool(re.fullmatch(f"path|({_FILE})+(name|path|{_NUMBER})?", _flat(heading)))


def names_parts(heading: str) -> bool:
    """Slides or files, of which a patient may have several."""
    slides = f"({_SLIDE})s?(submitter|file)?(name|path|{_NUMBER})?"
    return names_files(heading) or bool(re.fullmatch(slides, _flat(heading)))


def unnumbered(heading: str) -> str:
    """What Slide 1, Slide B and a second column headed Slide have in common."""
    return re.sub(r"(?<=[\W_])[a-d]\W*$|[\W\d_]", "", identity(heading.partition(" (column ")[0]))


def names_cases(heading: str) -> bool:
    return names_parts(heading) or patient_heading(heading) is not None


def names_anything(heading: str) -> bool:
    return names_cases(heading) or heading == "group" or bool(_ANY_NUMBER.search(heading))


def names_rows(heading: str) -> bool:
    return bool(
        re.fullmatch("(s|sl|sr|serial|row|line|index|lfd)?(n|no|nr|number)?", _flat(heading))
    )
