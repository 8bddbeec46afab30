"""`--model auto`: neighbour fields in a few learned metrics, stacked out of fold. docs/auto.md gives the method."""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.auto.candidates import Trial, local_view, try_metric
from knnbayes.classifiers.auto.folds import class_shares, make_plan
from knnbayes.classifiers.auto.kriging import GlobalView, fit_global_view
from knnbayes.classifiers.auto.local import LocalView
from knnbayes.classifiers.auto.stacking import Judges, stack
from knnbayes.features.rows import Rows
from knnbayes.metrics import learners
from knnbayes.metrics.maps import ClassMetric, RankMetric, require_indices, require_numbers
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.regression import softmax

MOST_ANCHORS = 2000
MOST_JUDGES = 6000
_LEARNERS = (
    learners.plain_metric,
    learners.weighted_metric,
    learners.rank_metric,
    learners.whitened_metric,
    learners.class_metric,
)


@dataclass(frozen=True)
class AutoClassifier:
    """p(class g | x) is proportional to exp(intercepts[g] + the sum of the views' logits at x)."""

    intercepts: Floats
    global_views: tuple[GlobalView, ...]
    """Empty when the labels show no sign of depending on the features."""
    local_views: tuple[LocalView, ...]
    """Only for tables with more rows than anchors."""
    view_shares: Floats
    """Each view's share of the weight, global views first."""
    anchor_count: int
    judges: Ints
    """The rows that were predicted out of fold: all of them, unless the table is large."""
    judged_probabilities: Floats
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""

    def probabilities(self, rows: Rows, queries: Floats) -> Floats:
        logits = np.tile(self.intercepts, (len(queries), 1))
        for view in self._views():
            logits += view.logits(rows, queries)
        return softmax(logits)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """The chosen rows' probabilities from metrics and neighbours that never saw their labels."""
        probabilities = np.empty((len(rows.labels), rows.class_count))
        probabilities[self.judges] = self.judged_probabilities
        others = np.setdiff1d(chosen, self.judges)
        if len(others):
            logits = np.tile(self.intercepts, (len(others), 1))
            for view in self.global_views:
                logits += view.logits(rows, rows.points[others])
            for local in self.local_views:
                logits += local.left_out_logits(rows, others)
            probabilities[others] = softmax(logits)
        return probabilities[chosen]

    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): the signed weight of each row's vote for its class, in units of the logits."""
        weights = np.zeros((len(queries), len(rows.labels)))
        for view in self._views():
            weights += view.row_weights(rows, queries)
        return weights

    def influence(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): each row's share of the positive weights. With none, every row counts alike."""
        weights = np.maximum(self.row_weights(rows, queries), 0)
        weights[weights.sum(axis=1) == 0] = rows.copies
        return weights / weights.sum(axis=1, keepdims=True)

    def metric_shares(self) -> dict[str, float]:
        """Each view's share of the weight, largest first."""
        names = [view.metric.name for view in self.global_views]
        names += [f"{view.metric.name}, nearest {view.neighbour_count}" for view in self.local_views]
        return dict(sorted(zip(names, self.view_shares.tolist(), strict=True), key=lambda item: -item[1]))

    def notes(self) -> list[str]:
        """What was sampled or cut short, in sentences for the user."""
        notes = []
        if not self._views():
            notes.append("No metric predicted the labels out of fold, so every prediction is the class shares.")
        if self.anchor_count < len(self.judges):
            notes.append(
                f"The metrics and the wide neighbour weights come from a sample of {self.anchor_count:,} rows, "
                f"and were judged on {len(self.judges):,} rows."
            )
        notes += [
            f"Each prediction also weighs its {view.neighbour_count} nearest among all the rows, "
            f"in the {view.metric.name} metric."
            for view in self.local_views
        ]
        for metric in {view.metric.name: view.metric for view in self._views()}.values():
            if isinstance(metric, RankMetric):
                if len(metric.columns) < len(self.relevance):
                    notes.append(f"The {metric.name} metric uses the {len(metric.columns)} most relevant features.")
                continue
            axes = (metric.pooled if isinstance(metric, ClassMetric) else metric).axes
            if axes is not None and axes.shape[1] == learners.MOST_DIMENSIONS < len(self.relevance):
                notes.append(f"The {metric.name} metric uses the first {axes.shape[1]} principal components.")
        return notes

    def check(self, rows: Rows) -> None:
        """Raise ValueError if a shape or an index does not fit these rows."""
        require_numbers(self.intercepts, (rows.class_count,), "the intercepts")
        require_numbers(self.relevance, (rows.points.shape[1],), "the features' relevance")
        require_indices(self.judges, len(rows.labels), "the held-out rows")
        require_numbers(self.judged_probabilities, (len(self.judges), rows.class_count), "the held-out rows")
        if self.view_shares.shape != (len(self._views()),):
            raise ValueError("the shares of the metrics do not match their number")
        for view in self._views():
            view.check(rows)

    def _views(self) -> tuple[GlobalView | LocalView, ...]:
        return (*self.global_views, *self.local_views)


def fit_auto(rows: Rows, seed: int) -> AutoClassifier:
    plan = make_plan(rows, seed, MOST_ANCHORS, MOST_JUDGES)
    judges = Judges(rows.labels[plan.judges], plan.judge_weights, class_shares(rows))
    trials = [trial for learn in _LEARNERS for trial in try_metric(learn, rows, plan, judges)]
    # A local view costs a search of all the rows at every prediction, so only the best one is kept.
    local = sorted((trial for trial in trials if trial.local), key=lambda trial: trial.blend.loss)[:1]
    entered = [trial for trial in [t for t in trials if not t.local] + local if len(trial.settings)]
    multipliers, intercepts = stack(np.array([trial.blend.logits for trial in entered]), judges)

    logits = np.tile(intercepts, (len(plan.judges), 1))
    global_views, local_views = [], []
    kept = [(trial, multiplier) for trial, multiplier in zip(entered, multipliers, strict=True) if multiplier > 0]
    for trial, multiplier in kept:
        logits += multiplier * trial.blend.logits
        slopes = multiplier * trial.blend.slopes
        if trial.local:
            local_views.append(local_view(trial.metric, trial.settings, slopes))
        else:
            global_views.append(fit_global_view(rows, plan.anchors, trial.metric, trial.settings, slopes))
    shares = np.array([multiplier * trial.blend.logits.std() for trial, multiplier in kept])
    return AutoClassifier(
        intercepts=intercepts,
        global_views=tuple(global_views),
        local_views=tuple(local_views),
        view_shares=shares / shares.sum(),
        anchor_count=len(plan.anchors),
        judges=plan.judges,
        judged_probabilities=softmax(logits),
        relevance=_relevance([trial for trial, _ in kept], shares, rows.points.shape[1]),
    )


def _relevance(kept: list[Trial], shares: Floats, coordinates: int) -> Floats:
    """The metrics' relevances, averaged by their shares. The plain and classwise metrics have no opinion."""
    total = np.zeros(coordinates)
    for trial, share in zip(kept, shares, strict=True):
        if not isinstance(trial.metric, ClassMetric) and trial.metric.name != "plain":
            total += share * trial.metric.relevance
    return learners.normalised(total)
