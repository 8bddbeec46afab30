"""Try the candidates out of fold: no label helps to make a field that is scored on it."""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.auto.candidates import Candidate, local_candidates
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.member import Member
from knnbayes.features.fingerprints import places_among_equals, shuffled
from knnbayes.features.rows import Rows
from knnbayes.features.splits import inner_folds, unit_count
from knnbayes.metrics.dependence import independence
from knnbayes.metrics.stacking import Blend, Validation, blend, calibrate, stack
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.workers import Workers

MOST_ANCHORS = 2000
MOST_VALIDATED = 6000
MOST_IN_A_FOLD = 1200
"""The anchors of a fold. The best reach and slope hardly change beyond this, and a solve costs the cube."""
_FOLDS = 5
"""More are worth their cost only in a small table with more coordinates than rows or groups, where each one counts."""
_ROWS_FOR_SHORTLIST, _SHORTLIST = 150, 4
"""Once this many rows have been scored, only a candidate's best settings go on to the remaining folds."""
PILOT_ANCHORS, _PILOT_FOLDS, _PILOT_ROWS = 600, 2, 1000
"""A table whose folds have more anchors is first tried on so many, and scored on the rows of the first folds."""
_PILOT_SETTINGS, _PILOT_MEMBERS, _LEAST_PILOT_SHARE = 3, 5, 0.04
"""What goes on from the pilot."""


@dataclass(frozen=True)
class Plan:
    """Who teaches and who is scored. It follows from the content of the rows, and so needs no seed."""

    rows: Rows
    folds: Ints
    sample: Ints
    """The anchors, in an order whose every beginning is a stratified random sample."""
    validated: Ints
    """The rows that are scored, in rising order. They include the anchors."""
    validation: Validation
    class_places: Ints
    """An order of the classes for handing out random numbers."""

    def member(
        self, candidate: Candidate, slopes: Floats, usable: Flags | None = None, most: int | None = None
    ) -> Member:
        """Learn the metric and the fields from the usable rows, with at most so many anchors."""
        sample = (self.sample if usable is None else self.sample[usable[self.sample]])[:most]
        metric, rows, anchors = candidate.learn(self.rows.subset(sample)), self.rows, np.sort(sample)
        if usable is not None and candidate.rule is LocalMember:
            rows = rows.subset(np.flatnonzero(usable))
        return candidate.rule.fit(rows, anchors, metric, candidate.settings, slopes)

    def fields(self, candidate: Candidate, usable: Flags, most: int, scored: Flags) -> Floats:
        """(settings, scored, classes): the fields of the usable rows, at some of the validated ones."""
        if not usable[self.sample].any():
            return np.zeros((len(candidate.settings), scored.sum(), self.rows.class_count))
        member = self.member(candidate, np.ones(len(candidate.settings)), usable, most)
        return member.fields(self.rows.points[self.validated[scored]])


def make_plan(rows: Rows, seed: int = 0) -> Plan:
    """A `seed` deals other folds, which shows how much they matter."""
    anonymous, order, class_places = shuffled(rows)
    # A row that is not scored has its own vote left out afterwards, which would not hide its group.
    dealt = inner_folds(anonymous, seed, MOST_ANCHORS, MOST_VALIDATED if rows.groups is None else len(order))
    folds = dealt.folds[np.argsort(order)]
    if unit_count(anonymous.labels, anonymous.groups) >= rows.points.shape[1]:
        folds %= _FOLDS
    labels = anonymous.labels[dealt.sample]
    spread_out = np.argsort((places_among_equals(labels) + 0.5) / np.bincount(labels)[labels], kind="stable")
    rising = np.argsort(order[dealt.validated])
    validated = order[dealt.validated][rising]
    weights = dealt.weights[rising] * independence(rows)[validated]
    validation = Validation(rows.labels[validated], weights, rows.class_shares())
    return Plan(rows, folds, order[dealt.sample[spread_out]], validated, validation, class_places)


def cross_validate(candidate: Candidate, plan: Plan) -> tuple[Candidate, Blend]:
    """The candidate with the settings that are worth keeping, and their blend on the validated rows."""
    folds = plan.folds[plan.validated]
    fields = np.zeros((len(candidate.settings), len(folds), plan.rows.class_count))
    for fold in np.unique(folds):
        fields[:, folds == fold] = plan.fields(candidate, plan.folds != fold, MOST_IN_A_FOLD, folds == fold)
        seen = folds <= fold
        if len(fields) > _SHORTLIST + 1 and seen.sum() >= _ROWS_FOR_SHORTLIST:
            best = _best(calibrate(fields[:, seen], plan.validation.subset(seen))[1], _SHORTLIST)
            candidate, fields = candidate._replace(settings=candidate.settings[best]), fields[best]
    blended = blend(fields, plan.validation)
    return candidate._replace(settings=candidate.settings[blended.chosen]), blended


def shortlist(candidates: list[Candidate], plan: Plan, workers: Workers) -> list[Candidate]:
    """On a large table, the few candidates and settings that a cheap pilot finds useful."""
    usable = plan.folds >= _PILOT_FOLDS
    if len(plan.folds) <= min(PILOT_ANCHORS * 5 / 4, len(plan.sample)) or usable.all() or not usable.any():
        return candidates
    scored = np.isin(plan.validated, plan.sample[~usable[plan.sample]][:_PILOT_ROWS])
    validation = plan.validation.subset(scored)

    def pilot(candidate: Candidate) -> tuple[Candidate, Blend]:
        fields = plan.fields(candidate, usable, PILOT_ANCHORS, scored)
        best = _best(calibrate(fields, validation)[1], _PILOT_SETTINGS)
        return candidate._replace(settings=candidate.settings[best]), blend(fields[best], validation)

    local = local_candidates(candidates) if len(plan.sample) < len(plan.folds) else []
    tried = list(workers.map(pilot, candidates + local, "Trying metrics"))
    wide, logits = [each for each, _ in tried[: len(candidates)]], [b.logits for _, b in tried[: len(candidates)]]
    multipliers = stack(np.array(logits), np.array([each.prior for each in wide]), validation).multipliers
    if not multipliers.any():  # A weak pattern may still show in all the rows.
        multipliers = -np.array([blended.loss for _, blended in tried[: len(wide)]])
        multipliers = multipliers - multipliers.min() + 1
    useful = [
        p for p in _best(-multipliers, _PILOT_MEMBERS) if multipliers[p] >= _LEAST_PILOT_SHARE * multipliers.sum()
    ]
    # A local member costs a search of all the rows at every prediction, so only the best one is kept.
    best_local = sorted(tried[len(wide) :], key=lambda trial: trial[1].loss)[:1]
    return [wide[place] for place in useful] + [each for each, _ in best_local]


def _best(losses: Floats, count: int) -> Ints:
    return np.sort(np.argsort(losses, kind="stable")[:count])
