import pytest

from oscc_tl.messages.errors import UserError
from oscc_tl.tasks.classification.names import choose_positive_class, healthy_number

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
    ("1", "0"),
    ("High grade", "Low grade"),
    ("high-risk dysplasia", "low-risk dysplasia"),
    ("HPV+", "HPV-"),
    ("TP53 mutant", "TP53 wild-type"),
    ("Triple negative", "Non-triple negative"),
    ("Dysplasia", "Other"),
    ("carcinoma", "stroma"),
    ("Carcinoma", "Dysplasia"),
    ("Keratinizing SCC", "Non-keratinizing SCC"),
    ("HPV-positive OSCC", "HPV-negative OSCC"),
    ("Cancer", "Precancer"),
    ("Benign", "Normal"),
    ("Invasive", "Non-invasive"),
]
UNSETTLED = [
    ("Triple negative", "Other"),
    ("Triple negative", "ER positive"),
    ("Triple negative", "Luminal"),
    ("LUAD", "LUSC"),
    ("Adenocarcinoma", "Squamous"),
    ("1", "2"),
    ("a", "b"),
]


@pytest.mark.parametrize(("positive", "other"), CLEAR)
def test_the_positive_class_is_the_disease_in_either_order(positive, other):
    for classes in ([positive, other], [other, positive]):
        assert choose_positive_class(classes, None) == positive


@pytest.mark.parametrize("classes", UNSETTLED)
def test_names_that_do_not_settle_it_give_no_positive_class(classes):
    assert (
        choose_positive_class(classes, None) is choose_positive_class(classes[::-1], None) is None
    )


def test_the_positive_class_can_be_asked_for():
    assert choose_positive_class(["Normal", "OSCC"], "Normal") == "Normal"
    assert choose_positive_class(["a", "b", "c"], None) is None
    with pytest.raises(UserError, match="Did you mean 'OSCC'"):
        choose_positive_class(["Normal", "OSCC"], "osc")
    with pytest.raises(UserError, match="two classes"):
        choose_positive_class(["a", "b", "c"], "a")


def test_the_healthy_class():
    assert healthy_number(["a", "b"], "a") == 1
    assert healthy_number(["Dysplasia", "Normal", "OSCC"], None) == 1
    assert healthy_number(["ADIPOSE", "STROMA", "TUMOR"], None) is None
