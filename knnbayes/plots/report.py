"""The report: an assessment and its pictures, set in templates/report.html as one page that needs no other file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from knnbayes.features.gaps import COMPLETIONS
from knnbayes.findings import collected, tell, with_flags
from knnbayes.model import Data, Model
from knnbayes.pipeline.held_out import held_out_sentences
from knnbayes.pipeline.review import review
from knnbayes.pipeline.summary import summarise
from knnbayes.plots.canvas import embedded
from knnbayes.plots.feature_figure import draw_effect, draw_spectrum
from knnbayes.plots.model_figure import Plane, draw_errors, draw_parameter, draw_rows, plane_of
from knnbayes.plots.validation_figure import draw_decisions, draw_precision, draw_reliability, draw_roc
from knnbayes.requests import Running, Scoring, Validating
from knnbayes.settings import Reading
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.anonymity import anonymous, without_cells
from knnbayes.studies.cautions import cautions_for
from knnbayes.studies.one_class import USUAL_RATE, rejections_on_splits, rejections_on_table
from knnbayes.studies.performance import Performance
from knnbayes.studies.provenance import fit_command, report_command, table_facts
from knnbayes.studies.relevance import STRONG_CORRELATION
from knnbayes.studies.report import SET_LEVEL, Assessment, assess_by_crossval, assess_on_table
from knnbayes.studies.runner import Runner
from knnbayes.studies.subgroups import is_feature_or_label, value_text
from knnbayes.support.arrays import Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted
from knnbayes.tables.schema import Feature
from knnbayes.uncertainty.estimates import Estimate
from knnbayes.version import __version__

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_LOW_THRESHOLDS = [step / 10**power for power in range(2, 7) for step in (2, 1, 0.5)]
_ENOUGH_SENSITIVITY = 0.98
"""The table goes down through the low thresholds until it finds this share of the class."""
_SLIGHT_LEAD = 0.05
"""Over logistic regression, as a share of the Brier score. A large table can prove a lead that is not worth having."""
_FELT_SHIFT = 0.1
"""Of a posterior mean, in standard deviations."""
_SQUARE = (3.5, 3.3)
_LOW = (3.5, 2.4)
_STRIP = (3.5, 2.0)
_LARGE = (4.9, 4.4)
_WIDE = (5.6, 3.6)
"""These sizes are in inches. A phone shows one of the narrow ones at its true size, and a sheet of paper two."""

_Drawing = tuple[Callable[[Any], Any], tuple[float, float]]
"""A function that draws on a figure, and the figure's size."""


@dataclass(frozen=True)
class _Pictures:
    drawings: tuple[_Drawing, ...]
    seed: int = 0

    def __call__(self, number: int) -> Outcome:
        draw, size = self.drawings[number]
        return {"address": np.array(embedded(draw, *size))}


def report_page(model: Model, test: Data, request: Scoring, reading: Reading, running: Running) -> str:
    is_one_class = len(model.classes) == 1
    request.check_for(is_one_class)
    if test is None and reading.chosen():
        raise InputError("the options for reading a table are for `test`: add it, or leave them out")
    name = None if test is None else Path(test).name if isinstance(test, str | Path) else "TEST"
    file_name = model.path.name if model.path else "model.h5"
    shown = model if request.ids else anonymous(model)
    commands = [fit_command(model, file_name)]
    public: Sequence[str] = ()
    with running.workers() as workers, collected() as findings:
        tell(*(finding for finding in model.findings if finding.is_warning))
        runner = Runner(workers)
        facts = summarise(model)
        seed = running.told_seed() if test is None else 0
        if is_one_class:
            rate = request.reject or USUAL_RATE
            if test is None:
                rejections = rejections_on_splits(
                    model.training, [model.settings], Validating(reject=rate), seed, runner
                )
            else:
                rejections = rejections_on_table(model, test, reading, rate)
            parts = {"rate": rate, "rejections": rejections, "seed": seed}
        else:
            if name is None:
                assessment = assess_by_crossval(shown, request, seed, runner)
            else:
                subgroup = request.subgroup
                is_read_anyway = subgroup is None or is_feature_or_label(model.training.schema, subgroup)
                blocks = model.queries(test, reading, subgroup=None if is_read_anyway else subgroup)
                assessment = assess_on_table(shown, name, blocks, request, runner)
            parts = _parts(assessment, facts, runner)
            commands.append(report_command(assessment, file_name, reading.chosen() | request.chosen()))
            public = [assessment.subgroups.column, *assessment.subgroups.names] if assessment.subgroups else ()
        doubts = review(shown, workers)

    loader = PackageLoader("knnbayes.plots")
    # The page is rendered once, so optimising its templates costs more than it saves.
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, optimized=False
    )
    templates.filters |= {"counted": counted, "number": _number, "percent": _percent, "score": _score}
    templates.filters |= {"rough": partial(_score, decimals=2), "cell_of": _cell_of}
    templates.filters["message"] = lambda text: with_flags(text if request.ids else without_cells(text, shown, public))
    return templates.get_template("one_class.html" if is_one_class else "report.html").render(
        parts,
        request=request,
        doubts=doubts,
        facts=facts,
        classes=model.classes,
        training=shown.training,
        table=table_facts(model.training),
        file_name=file_name,
        test_name=name,
        all_warnings=dict.fromkeys(finding.message for finding in findings if finding.is_warning),
        commands=commands,
        chosen={"model": model.settings.model, "scale": model.settings.scale} | model.settings.chosen(),
        version=__version__,
    )


def _parts(assessment: Assessment, facts: dict[str, Any], runner: Runner) -> dict[str, Any]:
    model = assessment.model
    performance = assessment.performance
    plane = plane_of(model)
    drawings = _drawings(assessment, plane, facts)
    drawn = runner.run(_Pictures(tuple(drawings.values())), len(drawings), "Drawing")
    return {
        "assessment": assessment,
        "performance": performance,
        "pictures": {name: str(outcome["address"]) for name, outcome in zip(drawings, drawn, strict=True)},
        "plane": plane,
        "cautions": cautions_for(assessment),
        "confusions": _commonest_mistakes(performance.confusion()),
        "thresholds": _threshold_rates(performance),
        "features": model.training.schema.features,
        "strong_correlation": STRONG_CORRELATION,
        "slight_lead": _SLIGHT_LEAD,
        "felt_shift": _FELT_SHIFT,
        "felt_moves": [move for move in facts["prior_sensitivity"] or () if _is_felt(move)],
        "held_out": held_out_sentences(facts["held_out"]),
        "description": model.classifier.description(model.diagnostics),
        "references": model.classifier.references(),
        "completions": COMPLETIONS,
        "set_level": SET_LEVEL,
    }


def _drawings(assessment: Assessment, plane: Plane, facts: dict[str, Any]) -> dict[str, _Drawing]:
    performance = assessment.performance
    model = assessment.model
    classes = model.classes
    drawings: dict[str, _Drawing] = {
        "reliability": (partial(draw_reliability, performances=[performance], classes=classes), _SQUARE),
        "rows": (partial(_map, plane=plane, classes=classes), _LARGE),
    }
    if np.count_nonzero(performance.class_cases) > 1:
        drawings["roc"] = partial(draw_roc, performance=performance, classes=classes), _SQUARE
        drawings["precision"] = partial(draw_precision, performance=performance, classes=classes), _SQUARE
        if performance.curve_class is not None and performance.class_cases[performance.positive]:
            decisions = partial(draw_decisions, performance=performance, logistic=assessment.logistic, classes=classes)
            drawings["decisions"] = decisions, _SQUARE
    highest = max((band.upper.max() for effect in assessment.effects for band in effect.bands.values()), default=1)
    for number, effect in enumerate(assessment.effects):
        size = _LOW if len(effect.bands) > 1 else _STRIP
        drawings[f"effect {number}"] = partial(draw_effect, effect=effect, classes=classes, highest=highest), size
    # The first two are beta and the reach. Any others are intercepts, of which there may be hundreds.
    for name, draws in list(model.draws.items())[:2]:
        has_trace = not facts["independent_draws"]
        drawings[name] = (
            partial(_parameter, name=name, draws=draws, has_trace=has_trace),
            _SQUARE if has_trace else _LOW,
        )
    if (errors := model.classifier.error_curve()) is not None:
        drawings["errors"] = partial(draw_errors, errors=errors, k=facts["parameters"]["k"]["mean"]), _LOW
    if facts["spectrum"]:
        drawings["spectrum"] = partial(draw_spectrum, facts=facts, schema=model.training.schema), _WIDE
    return drawings


def _map(panel: Any, plane: Plane, classes: tuple[str, ...]) -> None:
    draw_rows(panel, panel.subplots(), plane, classes)


def _parameter(panel: Any, name: str, draws: np.ndarray, has_trace: bool) -> None:
    trace, density = panel.subplots(2) if has_trace else (None, panel.subplots())
    draw_parameter(trace, density, name, draws)


def _threshold_rates(performance: Performance) -> dict[float, dict[str, Estimate]]:
    if (label := performance.curve_class) is None:
        return {}
    rates = {least: performance.rates(label, performance.called(least)) for least in _THRESHOLDS}
    for least in _LOW_THRESHOLDS:
        lower = performance.rates(label, performance.called(least))
        if rates[min(rates)]["sensitivity"].value < min(lower["sensitivity"].value, _ENOUGH_SENSITIVITY):
            rates[least] = lower
    return dict(sorted(rates.items()))


def _commonest_mistakes(confusion: Ints) -> list[tuple[int, int, int]]:
    """The count, the true class and the predicted class of each kind."""
    mistakes = [(confusion[true, said], true, said) for true, said in np.argwhere(confusion) if true != said]
    return sorted(mistakes, key=lambda mistake: -mistake[0])


def _is_felt(move: dict[str, Any]) -> bool:
    return bool(move["unsound"]) or any(abs(shift) > _FELT_SHIFT for shift in move["shifts"].values())


def _cell_of(value: float, feature: Feature) -> str:
    return value_text(feature, value)[:10] if feature.is_date and not np.isnan(value) else _number(value)


def _number(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def _percent(share: float) -> str:
    return "\N{EN DASH}" if np.isnan(share) else f"{100 * share:z.1f}%"


def _score(value: float | None, decimals: int = 3) -> str:
    return "\N{EN DASH}" if value is None or np.isnan(value) else f"{value:z.{decimals}f}"
