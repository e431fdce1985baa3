import pytest

from oscc_tl.runs.positive_class import choose_positive_class, guess_warning, healthy_number
from oscc_tl.terminal.errors import UserError

CLEAR = [
    ("OSCC", "Normal"),
    ("abnormal", "normal"),
    ("Tumor", "no_tumor"),
    ("Tumour", "NonTumour"),
    ("cancerous", "noncancerous"),
    ("leukoplakia", "2_healthy"),
    ("unhealthy", "healthy"),
    ("Non-keratinizing SCC", "Normal"),
    ("Nonkeratinizing_SCC", "Normal"),
    ("Non-small cell carcinoma", "benign"),
    ("Non-Hodgkin lymphoma", "control"),
    ("Non-invasive carcinoma", "Normal"),
    ("Non-metastatic OSCC", "Normal"),
    ("Non-specific inflammation", "Normal"),
    ("HPV-negative OSCC", "Normal mucosa"),
    ("Triple negative breast cancer", "normal"),
    ("Carcinoma, not otherwise specified", "Normal"),
    ("Malignant", "Negative for malignancy"),
    ("Malignant tumour", "Benign tumour"),
    ("Tumour", "Tumour-adjacent normal"),
    ("tumour", "tumour-free"),
    ("Dysplasia", "No evidence of dysplasia"),
    ("positive", "negative"),
    ("HPV positive", "HPV negative"),
    ("yes", "no"),
]
GUESSED = [
    ("carcinoma", "stroma"),
    ("Carcinoma", "Dysplasia"),
    ("Keratinizing SCC", "Non-keratinizing SCC"),
    ("HPV-positive OSCC", "HPV-negative OSCC"),
    ("Cancer", "Precancer"),
    ("Benign", "Normal"),
    ("Invasive", "Non-invasive"),
]


@pytest.mark.parametrize(("positive", "other"), CLEAR + GUESSED)
def test_the_positive_class_is_the_disease_in_either_order(positive, other):
    for classes in ([positive, other], [other, positive]):
        assert choose_positive_class(classes, None) == positive
        assert (guess_warning(classes, None) is None) == ((positive, other) in CLEAR)


def test_the_positive_class_can_be_asked_for():
    assert choose_positive_class(["Normal", "OSCC"], "Normal") == "Normal"
    assert choose_positive_class(["a", "b"], None) == "b"
    assert "--positive-class" in guess_warning(["a", "b"], None)
    assert guess_warning(["a", "b"], "a") is guess_warning(["a", "b", "c"], None) is None
    assert choose_positive_class(["a", "b", "c"], None) is None
    with pytest.raises(UserError, match="Did you mean 'OSCC'"):
        choose_positive_class(["Normal", "OSCC"], "osc")
    with pytest.raises(UserError, match="two classes"):
        choose_positive_class(["a", "b", "c"], "a")


def test_the_healthy_class():
    assert healthy_number(["a", "b"], "a") == 1
    assert healthy_number(["Dysplasia", "Normal", "OSCC"], None) == 1
    assert healthy_number(["ADIPOSE", "STROMA", "TUMOR"], None) is None
