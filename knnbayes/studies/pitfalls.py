"""What the reader of a report should beware of, in plain sentences, gravest first."""

from collections.abc import Iterator

import numpy as np

from knnbayes.studies.assessment import SET_LEVEL, Assessment
from knnbayes.support.wording import counted, listed, quoted

_FEW_UNITS = 15
"""With fewer, even a class that was never missed may be missed one time in five."""
_WEAK_SENSITIVITY, _SURE = 0.8, 0.9
_VISIBLE_GAP = 0.01
"""In a probability. A large table can prove a smaller one, which would change nobody's decision."""


def pitfalls(assessment: Assessment) -> list[str]:
    return [*_about_the_test_table(assessment), *_about_the_scores(assessment), *_about_the_classes(assessment)]


def _about_the_test_table(assessment: Assessment) -> Iterator[str]:
    if not (test := assessment.test):
        return
    if test.also_in_training:
        yield (
            f"{counted(test.also_in_training, 'test row has', 'test rows have')} exactly the values of a training row. "
            "If they are the same samples, the figures flatter the model."
        )
    if test.of_other_classes:
        yield (
            f"{counted(test.of_other_classes, 'test row is', 'test rows are')} of a class that the model has never "
            "seen. It can only get those wrong, and the figures leave them out."
        )
    if assessment.model.training.schema.group and not assessment.grouped:
        yield "The training rows come in groups, and the test table names none, so the intervals may be too narrow."


def _about_the_scores(assessment: Assessment) -> Iterator[str]:
    performance = assessment.performance
    if not assessment.guessing.brier_gap(performance).lower > 0:
        yield "Nothing here shows that the model is better than guessing. Do not rely on its predictions."
    stated = performance.probabilities.max(axis=1)
    right = performance.design.mean(performance.predicted == performance.truth, sure := stated >= _SURE)
    if sure.any() and right.upper < stated[sure].mean() - _VISIBLE_GAP:
        yield (
            f"The model is too sure of itself. Where it gave a probability of {_SURE:.0%} or more, it was right only "
            f"{right.value:.0%} of the time, and claimed {stated[sure].mean():.0%}."
        )
    elif (gap := performance.calibration_error()).lower > _VISIBLE_GAP:
        yield (
            f"Do not take the probabilities at face value: on average they lie {100 * gap.value:.0f} percentage points "
            "from the share that came true."
        )


def _about_the_classes(assessment: Assessment) -> Iterator[str]:
    performance, names = assessment.performance, np.array(assessment.model.training.schema.classes, object)
    found, tested = np.array([each["sensitivity"].value for each in performance.by_class]), performance.class_cases > 0
    if (weak := found < _WEAK_SENSITIVITY).any():
        weakest, others = np.nanargmin(found), int(weak.sum()) - 1
        more = f", and under {_WEAK_SENSITIVITY:.0%} of {counted(others, 'other class', 'other classes')}"
        yield f"The model finds only {found[weakest]:.0%} of the class {quoted(names[weakest])}{more * bool(others)}."
    if (short := np.array([each.upper < SET_LEVEL for each in assessment.sets(False).coverage])).any():
        yield (
            f"Its {SET_LEVEL:.0%} prediction sets miss {listed(names[short])} more often than they should. "
            "With --by-class, predict holds the level within each class."
        )
    units = [len(np.unique(performance.design.units[performance.truth == label])) for label in range(len(names))]
    if (few := tested & (np.array(units) < _FEW_UNITS)).any():
        which = "each class" if few.all() else listed(names[few])
        noun = "groups" if assessment.grouped else "rows"
        yield f"The figures for {which} rest on fewer than {_FEW_UNITS} {noun}, and are rough."
    if not tested.all():
        yield f"No test row is of {listed(names[~tested])}, so nothing here says how well the model finds those."
