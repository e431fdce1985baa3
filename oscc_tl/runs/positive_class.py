"""Which class is the disease, and which is health, as far as their names tell."""

import re
import unicodedata
from collections.abc import Sequence

from oscc_tl.terminal.errors import UserError, suggestion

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
_WELL, _UNKNOWN = -1, 0


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    return re.sub(r"[\W\d_]+", " ", spaced).casefold().strip()


def _illness(name: str) -> int:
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
    only_denies = re.fullmatch(rf"(\w+ )*({_DENIAL})", words)
    return _WELL if affirmed != words or only_denies else _UNKNOWN


def _rank(name: str) -> tuple[int, ...]:
    """Of two names that read alike, the disease is the one that is not normal, or not denied."""
    normal, denied, ill = (
        bool(re.search(pattern, _words(name)))
        for pattern in (_NORMAL, rf"{_DENIAL}|\bnon", _ILLNESS)
    )
    return _illness(name), not normal, not denied, ill


def choose_positive_class(classes: Sequence[str], asked: str | None) -> str | None:
    """Of two classes, the one asked for, else the one that reads as disease, else the last."""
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
    return max(reversed(classes), key=_rank)


def guess_warning(classes: Sequence[str], asked: str | None) -> str | None:
    """Says so unless the positive class was asked for, or just one class reads as health."""
    if asked is not None or len(classes) != 2 or healthy_number(classes, None) is not None:
        return None
    return (
        f"The positive class, {choose_positive_class(classes, None)}, is a guess from the names. "
        "Sensitivity and the threshold are that class's. Pass --positive-class to settle it."
    )


def healthy_number(classes: Sequence[str], positive: str | None) -> int | None:
    """The class that is not the positive one or, among more, the only one that reads as health."""
    if positive is not None:
        return 1 - classes.index(positive)
    ranks = [_illness(name) for name in classes]
    return ranks.index(_WELL) if ranks.count(_WELL) == 1 else None
