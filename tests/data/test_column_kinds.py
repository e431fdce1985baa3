import numpy as np
import pandas as pd
import pytest

from oscc_tl.data.column_kinds import column_kind, plain_values

AGES = [34, 41, 47, 52, 55, 58, 61, 63, 67, 70, 76, 88]
NAMES = ["Ada", "Ben", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lou"]
# The header X gives nothing away, so the cells must.
TWELVE_PATIENTS = [
    ("X", AGES, "measurement"),
    ("PatientAge", [*AGES[:11], "unknown"], "measurement"),
    ("X", [f"{age / 10}".replace(".", ",") for age in AGES], "measurement"),
    ("os_days", [age * 37 for age in AGES], "measurement"),
    ("Number of nodes", [0, 0, 1, 2, 2, 3, 5, 8, 11, 14, 0, 1], "measurement"),
    ("X", "FFMMMMMMMMMM", "category"),
    ("X", "112233312312", "category"),
    ("X", ["I", "II", "II", "III", "IVA", "IVB"] * 2, "category"),
    ("X", ["Tongue", "Floor of mouth", "Buccal mucosa"] * 4, "category"),
    ("site", ["05", "18", "4B"] * 4, "category"),
    ("X", ["yes", "yes", *[""] * 10], "category"),
    ("X", [age * 10_007 for age in AGES], None),
    ("X", [age * 11 for age in AGES], None),
    ("X", range(1, 13), None),
    ("X", [f"0{age}" for age in AGES], None),
    ("X", [f"H{age}" for age in AGES], None),
    ("Hospital", AGES, None),
    ("Hospital No.", AGES, None),
    ("caseID", AGES, None),
    ("X", NAMES, None),
    ("X", NAMES[:6] * 2, None),
    ("Surgeon", NAMES[:2] * 6, None),
    ("X", ["Dr Rao", "Dr Lee"] * 6, None),
    ("X", ["2021-03-04", "2021-05-06"] * 6, None),
    ("X", ["4/3/21", "6 May"] * 6, None),
    ("X", [44259, 44322] * 6, None),
    ("years", [2019, 2020, 2021] * 4, None),
    ("X", ["moved away", "twin", *[""] * 10], None),
    ("X", [*["ring her son"] * 3, *[""] * 9], None),
    ("X", ["Seen again, as her son asked."] * 12, None),
    ("X", ["/data/scans", "C:\\scans"] * 6, None),
    ("X", [""] * 12, None),
]


@pytest.mark.parametrize("tiles", [1, 20])
def test_twelve_patients_are_enough(tiles):
    owners = pd.Series(np.repeat(range(12), tiles))
    for header, values, kind in TWELVE_PATIENTS:
        cells = pd.Series(np.repeat([str(value) for value in values], tiles))
        assert column_kind(header, cells, owners) == kind, (header, values)


def test_random_identifiers_are_never_plain():
    random = np.random.default_rng(0)
    for patients in (4, 12, 40, 400):
        for digits in (4, 6, 10):
            numbers = 10 ** (digits - 1) + random.choice(9 * 10 ** (digits - 1), patients, False)
            assert column_kind("X", pd.Series(numbers).astype(str), pd.Series(numbers)) is None


def test_a_remark_in_a_category_is_not_shown():
    cells = pd.Series([*["pipe"] * 6, *["never"] * 4, "former", "Ada quit"], name="smoking")
    owners = pd.Series(range(12))
    assert column_kind("smoking", cells, owners) == "category"
    assert set(plain_values(cells, owners)) == {"pipe", "never", "former"}
    # Under a heading that does not describe the patient, "pipe" may be Dr Pipe.
    for heading in ("Befunder", "Diagnosed", "Specialist (treatment)"):
        assert set(plain_values(cells.rename(heading), owners)) == {"never", "former"}
