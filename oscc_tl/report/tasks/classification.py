"""What a report of classes draws and says, and its part of the Methods."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from oscc_tl.messages.words import counted, plural
from oscc_tl.report.figures import classification as figures
from oscc_tl.report.figures import scores as drawn
from oscc_tl.report.methods.calibration import calibration_source
from oscc_tl.report.methods.pooling import worst_rule
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.style import figure_names
from oscc_tl.report.tables.classification import confident_in, level_tables
from oscc_tl.report.tables.multivariable import Adjusted
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tasks.base import Drawing, TaskPages
from oscc_tl.report.verdict import refitted_words
from oscc_tl.report.wording.base import wording_of
from oscc_tl.report.wording.classification import call_rule
from oscc_tl.report.wording.scores import shown, shown_p
from oscc_tl.stats.aggregation import TOP_SHARE
from oscc_tl.stats.bootstrap import RESAMPLES
from oscc_tl.stats.calibration import BINS
from oscc_tl.stats.outcomes.multivariable import logistic_regression
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.predictions import Predictions

_MOST_REGRESSIONS = 6


class ClassificationPages(TaskPages[Classification]):
    regression_words = "logistic regression, with Wald's intervals,"

    def figures(self, run: RunView, level: Level) -> Iterator[Drawing]:
        names, positive, prefix = figure_names(self.task.classes), self.task.positive, level.prefix
        of_cases = not level.of_groups or len(run.levels) == 1
        if not (of_cases or run.for_paper):
            return
        curves = drawn.roc_curves(level, names, positive)
        against = "Each class against the rest. " if positive is None else ""
        if run.for_paper:
            figure = drawn.roc_figure(curves, level.figure_title)
            caption = f"{against}A band is the 95% interval at each point."
            yield Drawing(f"{prefix}roc", "ROC curve", caption, figure, "top")
            if (number := self.task.at_risk) is not None:
                caption = (
                    "With 95% intervals. Underneath is the spread of the risks: up for "
                    f"{self.task.classes[number]}, down for the others."
                )
                title, figure = (
                    "Predicted against observed risk",
                    figures.risk_figure(level, number, names),
                )
                yield Drawing(f"{prefix}calibration", title, caption, figure, "calibration")
            caption = (
                "Net benefit counts true positives less false ones, weighted by the odds of the "
                "threshold, at this sample's prevalence. The model helps where it lies above both "
                "other lines."
            )
            figure = figures.decision_figure(level)
            yield Drawing(f"{prefix}decision_curve", "Decision curve", caption, figure, "decisions")
        caption = "Colours and percentages are shares of each true class."
        figure = drawn.confusion_figure(level, names)
        yield Drawing(f"{prefix}confusion", "Confusion matrix", caption, figure, "top")
        if not of_cases:
            return
        if prefix:
            yield Drawing("confusion", "", "", drawn.confusion_figure(run.row_level, names), "")
        figure = drawn.roc_and_precision_figure(level, curves, positive)
        caption = against or "Grey lines show chance."
        yield Drawing("roc_pr", "ROC and precision-recall curves", caption, figure)
        caption = (
            f"Confidence is the probability of {confident_in(level)}. Points below the diagonal "
            f"are over-confident, and a larger one holds more {level.plural}."
        )
        figure = figures.reliability_figure(level)
        yield Drawing("reliability", "Reliability diagram", caption, figure, "calibration")
        caption = f"What is gained if the least certain {level.plural} go to a person."
        figure = figures.referral_figure(level)
        yield Drawing("referral", "Accuracy against coverage", caption, figure, "decisions")

    def notes(self, run: RunView, level: Level) -> Iterator[tuple[str, str]]:
        call = call_rule(self.task, level.scores.get("cutoffs"))
        rule = f"The call for each {level.noun} is {call}."
        whose = "Scores of a class are averaged. " if not self.task.recalls else ""
        if self.task.positive_class:
            whose = f"The positive class is {self.task.positive_class}. "
        values = (
            "PPV and NPV are the positive and negative predictive values, at this sample's "
            "prevalence. "
        )
        yield "table", f"{whose}{rule} {values * (not self.task.recalls)}"
        yield "table", "MCC is Matthews's correlation, and ECE the expected calibration error."
        if level.of_groups and (pooling := _pooling(run)):
            yield "scores", pooling
        if test := level.scores["mcnemar_one_model"]:
            errors = [counted(test[f"false_{e}s"], f"false {e}") for e in ("positive", "negative")]
            yield (
                "scores",
                (
                    f"The errors are {' and '.join(errors)}. McNemar's test of whether they lean "
                    f"one way (χ²: {shown(test['chi2'], 'chi2')}; p: {shown_p(test['p'])}) assumes "
                    f"independent {level.plural}, and a large p does not mean a good model."
                ),
            )
        if level is not run.levels[0]:
            return
        yield "top", whose + rule
        source, fitted = calibration_source(run.record), "They are the mean of the folds' models."
        if source:
            never = ", never on test data" if run.split != "val" else ""
            fitted = f"They were calibrated on {source}{never}."
        if (made := run.record.adaptation) and made.refitted:
            fitted = f"For local cases, adapt then refitted: {refitted_words(made)}."
        yield (
            "calibration",
            f"{wording_of(self.task).meaning() or 'Probabilities are as the model learnt them.'} "
            f"{fitted}",
        )
        if not level.scores["conformal"]:
            return
        yield (
            "decisions",
            (
                "The coverage of conformal sets does not carry to new patients or scanners that "
                "differ from those it was fitted on. It is an average, not a promise for a class "
                "or a patient."
            ),
        )
        if source and "validation" in source and run.record.settings.epochs:
            yield (
                "decisions",
                (
                    "Validation data also guided training, which weakens it further; "
                    "--calibration-fraction sets data aside for it."
                ),
            )

    def tables(self, run: RunView, level: Level) -> list[Table]:
        return level_tables(run, level, call_rule(self.task, level.scores.get("cutoffs")))

    def regressions(self, image: Predictions) -> list[Adjusted]:
        """Of the disease, or of each of a few classes against the rest."""
        task, logs = self.task, self.task.logits_of(image.answers)
        few = range(task.width if task.width <= _MOST_REGRESSIONS else 0)
        return [
            Adjusted(
                f"Odds ratio of {task.classes[number]}",
                logistic_regression,
                image.labels == number,
                logs[:, number] - logsumexp(np.delete(logs, number, axis=1), axis=1),
            )
            for number in (few if task.at_risk is None else [task.at_risk])
        ]

    def calibration_methods(self, run: RunView, cite: Citations) -> list[str]:
        return _calibration(self.task, run, cite)

    def statistics_methods(self, run: RunView, cite: Citations) -> list[str]:
        return _statistics(self.task, run, cite)


def _pooling(run: RunView) -> str | None:
    """How a group's rows make its verdict, where it has more than one."""
    groups = next((level for level in run.levels if level.of_groups), None)
    if groups is None or len(run.levels) == 1:
        return None
    settings, rows = run.record.settings, f"its {plural(run.noun)}"
    if settings.aggregate == "top":
        rows = f"the {TOP_SHARE:.0%} of {rows} that were least likely to be healthy"
    rule = f"the mean over {rows}"
    if settings.aggregate == "worst" and run.task.healthy_logits.any():
        rule = worst_rule(rows, run.noun)
    rule += ", before the prevalence was applied" if settings.risks else ""
    rule += ", and was calibrated again" if (groups.part.fitted("temperature") != 1).any() else ""
    return f"Each {settings.group_name}'s probability was {rule}."


def _calibration(task: Classification, run: RunView, cite: Citations) -> list[str]:
    record, settings = run.record, run.record.settings
    if source := calibration_source(record):
        fitted = [r.calibration for r in run.members.values() or [record] if r.calibration]
        value = f"T = {fitted[0].temperature:.2f}; " if len(fitted) == 1 else ""
        if settings.val_fraction and any(calibration.rehearsed for calibration in fitted):
            source += (
                f", joined, where the probe was kept, by training {plural(run.noun)} that were "
                "scored in the inner folds that had left them out"
            )
        method = f"temperature scaling ({value}{cite('guo2017')})"
        method += (
            ", with an intercept for each class at the cohort's prevalence,"
            if settings.risks
            else ""
        )
        sentences = [f"Probabilities were calibrated by {method} on {source}."]
        same = "the calibration data"
    else:
        sentences = ["Probabilities were the mean of the folds' calibrated models."]
        same = "the training run's out-of-fold predictions"
    lead = run.levels[0]
    sentences += filter(None, [_pooling(run)])
    if settings.prevalence:
        clinic = f"{100 * settings.prevalence:g}%"
        sentences.append(f"For use, Bayes's rule moved them to a prevalence of {clinic}.")
    rule = call_rule(task, lead.scores.get("cutoffs"))
    if lead.scores.get("cutoffs") and settings.class_weights == "balanced":
        rule += ", which weighs the classes equally"
    sentences.append(f"The call for each {lead.noun} was {rule}.")
    if run.external and (cutoffs := run.external.levels[0].scores["cutoffs"]):
        sentences.append(f"In the external test it was {call_rule(task, cutoffs)}.")
    if lead.scores["at_threshold"]:
        aim = f"{100 * settings.sensitivity:g}% sensitivity"
        sentences.append(f"A screening call had a threshold for {aim}, fitted on {same}.")
    if lead.scores["conformal"]:
        aim = f"{100 * settings.coverage:g}% coverage ({cite('sadinle2019')})"
        sentences.append(f"Conformal sets for {aim} were fitted on {same}.")
    return sentences


def _statistics(task: Classification, run: RunView, cite: Citations) -> list[str]:
    lead, scores = run.levels[0], run.levels[0].scores
    whose = "recall, specificity and predictive values are averaged over the classes"
    if task.positive_class:
        whose = "sensitivity, specificity and predictive values are given for the positive class, "
        whose += task.positive_class
    elif task.recalls:
        whose = "recall is given for each class"
    sentences = [
        f"The main scores count {lead.plural}. For the call, {whose}. Discrimination was the "
        "area under the ROC curve (AUROC).",
        f"The 95% intervals come from {RESAMPLES:,} draws of a Bayesian bootstrap over "
        f"{plural(run.unit)} ({cite('rubin1981')}), with one worst or best case added at each end "
        f"({cite('gaffke2005', 'learnedmiller2019')}).",
        f"Expected calibration error used {BINS} bins of equal width, and the probability of "
        f"{confident_in(lead)}.",
    ]
    if (groups := run.scores["per_group"]) and groups["mixed_groups"]:
        mixed = counted(groups["mixed_groups"], run.unit)
        sentences.insert(1, f"Scores by {run.unit} leave out {mixed} with several labels.")
    if scores["risk"]:
        curve = run.for_paper and scores["decision_curve"]
        benefit = curve and f"decision curve analysis ({cite('vickers2006')})"
        sentences.append(
            "Calibration slope and intercept came from logistic recalibration "
            f"({cite('cox1958', 'vancalster2016')})"
            + (f", and net benefit from {benefit}." if benefit else ".")
        )
    return sentences
