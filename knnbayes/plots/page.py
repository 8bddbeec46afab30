"""The report: an assessment and its pictures, set in templates/report.html as one page that needs no other file."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from knnbayes.features.dataset import Training
from knnbayes.pipeline.describe import held_out_sentences, summarise
from knnbayes.plots.canvas import embedded
from knnbayes.plots.plane import Plane, draw_rows, plane_of
from knnbayes.plots.posterior_figure import draw_errors, draw_parameter
from knnbayes.plots.spectrum_figure import draw_spectrum
from knnbayes.plots.validation_figure import draw_precision, draw_reliability, draw_roc
from knnbayes.studies.assessment import GLARING_ODDS, SET_LEVEL, Assessment, separation
from knnbayes.studies.estimates import Estimate
from knnbayes.studies.performance import Performance
from knnbayes.studies.pitfalls import pitfalls
from knnbayes.studies.provenance import checksum, chosen_settings, repeating_commands, table_facts
from knnbayes.support.arrays import Ints
from knnbayes.support.wording import counted
from knnbayes.support.workers import Workers
from knnbayes.version import __version__

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_FELT_SHIFT = 0.1
"""Of a posterior mean, in standard deviations."""
_SQUARE, _LOW, _LARGE, _WIDE = (3.5, 3.3), (3.5, 2.4), (4.9, 4.4), (5.6, 3.6)
"""In inches. A phone shows one of the narrow ones at its true size, and a sheet of paper two."""


def report_page(assessment: Assessment, file_name: str, warnings: list[str], workers: Workers) -> str:
    """`warnings` are those that were given while the assessment was made."""
    model, performance = assessment.model, assessment.performance
    facts, plane = summarise(model), plane_of(model)
    pictures: dict[str, str] = {}
    drawings = _drawings(assessment, plane, facts)
    for name, (draw, size) in drawings.items():
        workers.report("Drawing", len(pictures), len(drawings))
        pictures[name] = embedded(draw, *size)

    templates = Environment(
        loader=PackageLoader("knnbayes.plots"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"counted": counted, "number": _number, "percent": _percent, "score": _score}
    return templates.get_template("report.html").render(
        assessment=assessment,
        performance=performance,
        facts=facts,
        classes=model.training.schema.classes,
        table=table_facts(model.training),
        file_name=file_name,
        pictures=pictures,
        plane=plane,
        pitfalls=pitfalls(assessment),
        warnings=[*model.reading_warnings, *facts["warnings"], *warnings],
        confusions=_commonest_mistakes(performance.confusion()),
        thresholds=_threshold_rates(performance),
        relevance=facts["feature_relevance"] or _separations(model.training),
        felt_shift=_FELT_SHIFT,
        felt_moves=[move for move in facts["prior_sensitivity"] or () if _is_felt(move)],
        held_out=held_out_sentences(facts["held_out"]),
        commands=repeating_commands(assessment, file_name),
        chosen={"model": model.settings.model, "scale": model.settings.scale} | chosen_settings(model.settings),
        checksum=checksum(model.training),
        version=__version__,
        set_level=SET_LEVEL,
        glaring_odds=GLARING_ODDS,
    )


def _drawings(
    assessment: Assessment, plane: Plane, facts: dict[str, Any]
) -> dict[str, tuple[Callable[[Any], Any], tuple[float, float]]]:
    performance, classifier = assessment.performance, assessment.model.fitted.classifier
    classes = assessment.model.training.schema.classes
    drawings: dict[str, Any] = {
        "reliability": (lambda panel: draw_reliability(panel, [performance], classes), _SQUARE),
        "rows": (lambda panel: draw_rows(panel, panel.subplots(), plane, classes), _LARGE),
    }
    if np.count_nonzero(performance.class_cases) > 1:
        drawings["roc"] = partial(draw_roc, performance=performance, classes=classes), _SQUARE
        drawings["precision"] = partial(draw_precision, performance=performance, classes=classes), _SQUARE
    for name, draws in classifier.parameter_draws().items():
        drawings[name] = partial(_trace_over_density, name=name, draws=draws), _SQUARE
    if (errors := classifier.error_curve()) is not None:
        drawings["errors"] = partial(draw_errors, errors=errors, k=facts["parameters"]["k"]["mean"]), _LOW
    if facts["spectrum"]:
        drawings["spectrum"] = partial(draw_spectrum, facts=facts), _WIDE
    return drawings


def _trace_over_density(panel: Any, name: str, draws: np.ndarray) -> None:
    trace, density = panel.subplots(2)
    draw_parameter(trace, density, name, draws)


def _threshold_rates(performance: Performance) -> dict[float, dict[str, Estimate]]:
    if (label := performance.positive) is None:
        return {}
    return {least: performance.rates(label, performance.probabilities[:, label] >= least) for least in _THRESHOLDS}


def _commonest_mistakes(confusion: Ints) -> list[tuple[int, int, int]]:
    """The count, the true class and the predicted class of each kind."""
    mistakes = [(confusion[true, said], true, said) for true, said in np.argwhere(confusion) if true != said]
    return sorted(mistakes, key=lambda mistake: -mistake[0])


def _is_felt(move: dict[str, Any]) -> bool:
    return bool(move["unsound"]) or any(abs(shift) > _FELT_SHIFT for shift in move["shifts"].values())


def _separations(training: Training) -> dict[str, float]:
    shares = separation(training)
    return {training.schema.features[place].name: shares[place] for place in np.argsort(-shares, kind="stable")}


def _number(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def _percent(share: float) -> str:
    return "\N{EN DASH}" if np.isnan(share) else f"{100 * share:z.1f}%"


def _score(value: float | None, decimals: int = 3) -> str:
    return "\N{EN DASH}" if value is None or np.isnan(value) else f"{value:z.{decimals}f}"
