"""Which training files are, or may be, those of the patient on the screen."""

from pathlib import PureWindowsPath

import pandas as pd

from oscc_tl.data.patients import KEPT_TOGETHER
from oscc_tl.data.splitting.earlier_runs import pictures_of
from oscc_tl.storage.names import unpadded


def same_patient(file: pd.Series, training: pd.DataFrame, of_the_run: bool) -> pd.Series:
    """By content, path or the patient's name. A recut is a new file, and often has no patient."""
    picture = pictures_of(file.to_frame().T).iloc[0]
    same = (pictures_of(training) == picture) | (training["digest"] == (file.get("digest") or None))
    names = training["group"][training["group"] != ""].unique()
    if of_the_run:
        names = [file["group"]]
    else:
        # A Windows path takes either separator.
        told = (
            [file["group"]]
            if file["group"]
            else PureWindowsPath(picture).with_suffix("").parts[-2:]
        )
        words = " ".join(f"-{unpadded(text)}-" for text in told)
        names = [name for name in names if f"-{unpadded(name)}-" in words]
    same |= training["group"].isin(set(names) - {""})
    for column in ("group", KEPT_TOGETHER):
        if column in training:
            same |= training[column].isin(set(training[column][same]) - {""})
    return same
