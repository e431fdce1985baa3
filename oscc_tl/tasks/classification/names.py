"""Which class is the disease, and which is health, as far as their names tell."""

import re
import unicodedata
from collections.abc import Sequence

from oscc_tl.messages.errors import UserError, suggestion

_CANCER = (
    r"scc|c[aá]rcin|karzin|cancer|malign|tumou?r|neoplas|metasta|sarcoma|melanoma|lymphoma"
    r"|blastoma|glioma|leuka?emia|\b(ca|hcc|rcc|bcc|dcis|idc|luad|lusc|n?sclc)\b"
)
_DISEASE = (
    r"unhealthy|dysplas|plakia|lesion|disease|abnormal|atypi|patholog|\b(opmd|osmf|cases?|sick)\b"
    r"|positive|\b(pos|yes|true|present)\b"
)
_NORMAL = r"\bnormal|\bhealthy|\bcontrol|\bctrl\b"
_HEALTH = rf"{_NORMAL}|\bbenign"
_DENIAL = r"negative|\b(neg|no|not|non|none|false|absent|without|free)\b"
_ILLNESS = f"{_CANCER}|{_DISEASE}"
# A denial must stand beside the disease that it denies: "non-tumour", "negative for malignancy",
# "tumour free". "Non-keratinizing SCC" and "HPV-negative OSCC" deny something else.
_DENIED = (
    rf"(\b(non ?|not |no |without |neg(ative)? for |free (of|from) )((evidence|signs?) of )?"
    rf"\w*({_ILLNESS})\w*|({_ILLNESS})\w* (free|absent|no|false|neg|negative)$)"
)
_TISSUE = (
    r"\b(stroma|mucosa|mucus|adipose|fat|lympho|lymphocytes?|debris|necrosis|muscle|epithelium"
    r"|connective|glands?|vessels?|nerves?|bone|cartilage|keratin|background|empty|glass)\b"
)
_WELL, _UNKNOWN = -1, 0
_PRECURSOR = r"dysplas|plakia|\bpre ?(cancer|malign|neoplas)|potentially|\b(opmd|osmf)\b"
# Two names that differ only in these are a finding and its lack, or its worse and milder form.
_OPPOSITES = (
    (r"\b(pos|positive|present|yes|true)\b|$", r"\b(neg|negative|absent|no|not|false)\b|\bnon"),
    (r"\b(high|severe|poor|poorly)\b", r"\b(low|mild|well)\b"),
    (r"\b(mut|mutant|mutated)\b", r"\b(wt|wild ?type)\b"),
)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    return re.sub(r"[\W\d_]+", " ", spaced).casefold().strip()


def _illness(name: str, any_denial: bool = False) -> int:
    """From −1 for health, through 0 for a name that does not say, to 2 for a cancer."""
    words = _words(name)
    affirmed = re.sub(_DENIED, "", words)
    # "Normal tissue beside a tumour" and "benign tumour" are the healthy side.
    if re.search(_HEALTH, words) and not re.search(rf"\b(non ?|not )({_HEALTH})", words):
        return _WELL
    if re.search(_CANCER, affirmed):
        return 1 if re.search(r"\bpre ?(cancer|malign|neoplas)|potentially", words) else 2
    if re.search(_DISEASE, affirmed) or re.search(_HEALTH, words):
        return 1
    only_denies = re.fullmatch((r"(\w+ )*" if any_denial else "") + f"({_DENIAL})", words)
    return _WELL if affirmed != words or only_denies else _UNKNOWN


def _is_worse(name: str, other: str) -> bool:
    signed = (re.sub(r"\+$", " pos", re.sub("[-−]$", " neg", text)) for text in (name, other))
    words, others = map(_words, signed)
    if _illness(other) == _WELL:
        normal, other_normal = (re.search(_NORMAL, text) for text in (words, others))
        return _illness(name) != _WELL or bool(other_normal and not normal)
    if _illness(name) == _WELL:
        return False
    for worse, milder in _OPPOSITES:
        (rest, found), (other_rest, other_found) = (
            re.subn(worse, "", words),
            re.subn(milder, "", others, count=1),
        )
        if found and other_found and rest.split() == other_rest.split():
            return True
    return (
        (name, other) == ("1", "0")
        or (_illness(name) > _UNKNOWN and others in ("other", "others", "rest", "stroma"))
        or (_illness(name) == 2 and _illness(other) == 1 and bool(re.search(_PRECURSOR, others)))
    )


def tells_of_disease(names: Sequence[str]) -> bool:
    return any(_illness(name) != _UNKNOWN for name in names)


def parts_well_from_ill(names: Sequence[str]) -> bool:
    ranks = set(map(_illness, names))
    return _WELL in ranks and max(ranks) > _UNKNOWN


def are_tissues(names: Sequence[str]) -> bool:
    """Normal mucosa is a diagnosis, and mucosa is not. Nor is "other" beside "tumour"."""
    if sorted(map(_words, names)) in (["other", "tumor"], ["other", "tumour"]):
        return True
    return any(re.search(_TISSUE, _words(name)) for name in names if _illness(name) == _UNKNOWN)


def beside_tumour(tissues: Sequence[str]) -> list[bool]:
    """Which are no disease. Where none is one, none is set apart."""
    ill = [_illness(name) > _UNKNOWN for name in tissues]
    return [any(ill) and not own for own in ill]


def choose_positive_class(classes: Sequence[str], asked: str | None) -> str | None:
    """Of two classes, the one asked for, else the disease if their names settle it."""
    if len(classes) != 2:
        if asked is not None:
            raise UserError(
                f"--positive-class is for two classes, and this data has {len(classes)}. "
                "Leave it out: every class is scored against the rest."
            )
        return None
    if asked is not None:
        if asked not in classes:
            raise UserError(f"--positive-class {asked} is no class. {suggestion(asked, classes)}")
        return asked
    ill = [name for name, other in (classes, classes[::-1]) if _is_worse(name, other)]
    return ill[0] if len(ill) == 1 else None


def healthy_number(
    classes: Sequence[str], positive: str | None, any_denial: bool = False
) -> int | None:
    """The class that is not the positive one or, among more, the only one that reads as health."""
    if positive is not None:
        return 1 - classes.index(positive)
    ranks = [_illness(name, any_denial) for name in classes]
    return ranks.index(_WELL) if ranks.count(_WELL) == 1 else None
