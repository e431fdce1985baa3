import pytest

from oscc_tl.report import run_report


@pytest.fixture
def drawn(monkeypatch):
    """The report's figures by name. Saving them is most of a report's time, so they are not."""
    figures = {}

    def keep(figure, folder, name, dpi):
        figures[name] = figure
        return {"src": "", "width": 0}

    monkeypatch.setattr(run_report, "save_figure", keep)
    monkeypatch.setattr(run_report.score_figures, "tsne_figure", lambda *_: None)
    return figures
