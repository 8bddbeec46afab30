"""What the reader of a report should beware of, in plain sentences, gravest first."""

from collections.abc import Iterator

import numpy as np

from knnbayes.studies.report import SET_LEVEL, Assessment
from knnbayes.support.messages import counted, listed, quoted

_FEW_UNITS = 15
"""With fewer, even a class that was never missed may be missed one time in five."""
_WEAK_SENSITIVITY = 0.8
_SURE = 0.9
_SHALLOW_SLOPE = 0.8
_VISIBLE_GAP = 0.01
"""In a probability. A large table can prove a smaller one, which would change nobody's decision."""
_DIFFERENCES = {
    "scale": "another scale",
    "gaps": "far more missing values",
    "categories": "new categories",
    "drift": "drift",
}


def cautions_for(assessment: Assessment) -> list[str]:
    subjects = _leaks, _guessing, _test_table, _calibration, _classes, _sets, _subgroups, _sizes
    return [sentence for about in subjects for sentence in about(assessment)]


def _leaks(assessment: Assessment) -> Iterator[str]:
    if assessment.test:
        yield from (finding.message for finding in assessment.test.findings if finding.kind == "overlap")
    yield from assessment.leak_warnings


def _guessing(assessment: Assessment) -> Iterator[str]:
    performance = assessment.performance
    if assessment.guessing.brier_gap(performance).lower > 0:
        return
    area = performance.auc()
    if area.lower > 0.5:
        yield (
            "Nothing here shows that the model's probabilities are better than guessing. Do not rely on them, "
            f"although it does rank the rows better than chance, with an AUC of {area.value:.2f}."
        )
    else:
        yield "Nothing here shows that the model is better than guessing. Do not rely on its predictions."


def _test_table(assessment: Assessment) -> Iterator[str]:
    if not (test := assessment.test):
        return
    if differences := [finding for finding in test.findings if finding.kind != "overlap"]:
        kinds = "; ".join(f"{_DIFFERENCES[each.kind]} in {listed(each.columns, most=4)}" for each in differences)
        yield f"The test rows are not like the training rows. The check found {kinds}. The details follow below."
    if test.of_other_classes:
        yield (
            f"{counted(test.of_other_classes, 'test row is', 'test rows are')} of a class that the model has never "
            "seen. It can only get those wrong, and the figures leave them out."
        )
    if assessment.model.training.groups is not None and not assessment.grouped:
        yield (
            f"The training rows come in {assessment.model.training.unit}s, but every test row is taken to be a "
            "separate case, so the intervals may be too narrow."
        )


def _calibration(assessment: Assessment) -> Iterator[str]:
    performance = assessment.performance
    stated = performance.probabilities.max(axis=1)
    sure = stated >= _SURE
    right = performance.design.mean(performance.predicted == performance.truth, sure)
    ratio = performance.observed_over_expected()
    observed = performance.class_shares[performance.positive]
    expected = performance.design.mean(performance.probabilities[:, performance.positive]).value
    is_biased = (ratio.lower > 1 or ratio.upper < 1) and abs(observed - expected) > _VISIBLE_GAP
    if is_biased:
        name = assessment.model.classes[performance.positive]
        yield (
            f"Its probabilities of {quoted(name)} are too {'low' if observed > expected else 'high'}: "
            f"they average {expected:.1%}, and {observed:.1%} of the rows have that class."
        )
    if right.upper < (claimed := performance.design.mean(stated, sure).value) - _VISIBLE_GAP:
        yield (
            f"The model is too sure of itself. Where it gave a probability of {_SURE:.0%} or more, it was right only "
            f"{right.value:.0%} of the time, and claimed {claimed:.0%}."
        )
    elif (slope := performance.calibration_slope()).upper < 1 and slope.value < _SHALLOW_SLOPE:
        yield f"Its probabilities are too extreme: their calibration slope is {slope.value:.2f}, and should be 1."
    elif not is_biased and (gap := performance.calibration_error()).lower > _VISIBLE_GAP:
        yield (
            f"Do not take the probabilities at face value: on average they lie {100 * gap.value:.0f} percentage points "
            "from the share that came true."
        )


def _classes(assessment: Assessment) -> Iterator[str]:
    found = np.array([each["sensitivity"].value for each in assessment.performance.by_class])
    weak = [label for label in np.argsort(found, kind="stable") if found[label] < _WEAK_SENSITIVITY]
    shares = [f"{found[label]:.0%} of the class {quoted(_class_names(assessment)[label])}" for label in weak[:2]]
    if len(weak) > 2:
        shares[1] = f"under {_WEAK_SENSITIVITY:.0%} of {len(weak) - 1:,} other classes"
    if weak:
        yield f"The model finds only {', and '.join(shares)}."


def _sets(assessment: Assessment) -> Iterator[str]:
    if (short := np.array([coverage.upper < SET_LEVEL for coverage in assessment.sets.coverage])).any():
        missed = listed(_class_names(assessment)[short])
        yield f"Its {SET_LEVEL:.0%} prediction sets contain the class {missed} less than {SET_LEVEL:.0%} of the time."


def _subgroups(assessment: Assessment) -> Iterator[str]:
    if not assessment.subgroups or len(assessment.by_subgroup) < 2:
        return
    column, names, codes = assessment.subgroups
    worse = [
        name
        for name, own in assessment.by_subgroup.items()
        if own.error().lower > assessment.performance.subset(codes != names.index(name)).error().upper
    ]
    if worse:
        yield f"The model is wrong clearly more often where {quoted(column)} is {listed(worse)} than elsewhere."


def _sizes(assessment: Assessment) -> Iterator[str]:
    performance = assessment.performance
    names = _class_names(assessment)
    tested = performance.class_cases > 0
    units = [len(np.unique(performance.design.units[performance.truth == label])) for label in range(len(names))]
    if (few := tested & (np.array(units) < _FEW_UNITS)).any():
        which = "each class" if few.all() else listed(names[few])
        noun = (
            "rows" if not assessment.grouped else "groups" if assessment.test else f"{assessment.model.training.unit}s"
        )
        yield f"The figures for {which} rest on fewer than {_FEW_UNITS} {noun}, and are rough."
    if not tested.all():
        yield f"No test row is of {listed(names[~tested])}, so nothing here says how well the model finds those."


def _class_names(assessment: Assessment) -> np.ndarray:
    return np.array(assessment.model.classes, object)
