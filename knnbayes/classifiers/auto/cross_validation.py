"""Try the candidates out of fold: no label helps to make a vote that is scored on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.candidates import local_candidates
from knnbayes.classifiers.auto.member import Candidate, TrainingSet
from knnbayes.features.inner_folds import inner_folds, sampling_weights
from knnbayes.features.rows import Rows, independence
from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics.stacking import Blend, Validation, blend, calibrate, stack
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.fading import ramp, soft_top
from knnbayes.support.workers import Workers


@dataclass(frozen=True)
class Plan:
    """Which rows train, and which are scored. It follows from the content of the rows, and so needs no seed."""

    whole: TrainingSet
    folds: Ints
    """The fold of every row."""
    training_sets: list[tuple[TrainingSet, Flags]]
    """For each fold, the rows of the other folds, and which of the validated rows are its own."""
    validated: Ints
    """The rows that are scored, in rising order. They include the subsample."""
    validation: Validation

    def out_of_fold(self, predict: Callable[[TrainingSet, Ints], Floats]) -> Floats:
        """(settings, validated, classes), from a function that gives it for one fold's training set and own rows."""
        parts = [predict(training, self.validated[is_tested]) for training, is_tested in self.training_sets]
        places = np.concatenate([np.flatnonzero(is_tested) for _, is_tested in self.training_sets])
        return np.concatenate(parts, axis=1)[:, np.argsort(places)]


def make_plan(rows: Rows, most_subsampled: int, seed: int = 0) -> Plan:
    """A `seed` shifts the folds, which shows how much they matter."""
    dealt = inner_folds(rows, seed, most_subsampled, most_subsampled)
    # These are the rows whose held-out probabilities a model keeps.
    validated = np.union1d(dealt.validated, evenly_spaced(len(rows.labels), tuning.MOST_VALIDATED))
    whole = TrainingSet(rows, np.ones(len(rows.labels), bool), dealt.sample, dealt.class_places)
    training_sets = [
        (TrainingSet(rows, fold.usable, fold.sample[: most_subsampled * 3 // 5], dealt.class_places), fold.is_tested)
        for fold in dealt.split(validated)
    ]
    weights = sampling_weights(rows, validated) * independence(rows)[validated]
    validation = Validation(rows.labels[validated], weights, rows.class_shares())
    return Plan(whole, dealt.folds, training_sets, validated, validation)


def cross_validate(candidate: Candidate, plan: Plan) -> tuple[Candidate, Blend]:
    """The candidate with the settings that earn any weight, and their blend on the validated rows."""
    votes = plan.out_of_fold(lambda training, scored: training.votes(candidate, scored))
    blended = blend(votes, plan.validation, candidate.setting_priors)
    return candidate._replace(settings=candidate.settings[blended.chosen], setting_priors=1.0), blended


def after_pilot(candidates: list[Candidate], plan: Plan, workers: Workers) -> list[Candidate]:
    """On a large table, the candidates and settings that a pilot on a part of it finds useful.

    The pilot learns from three fifths of the folds, and is scored on the rest. What it drops, it drops gradually.
    """
    whole = plan.whole
    usable = plan.folds >= 2
    if len(usable) <= tuning.MOST_WITHOUT_PILOT or usable.all() or not usable.any():
        return candidates
    subsample = whole.subsample[usable[whole.subsample]][: 2 * tuning.MOST_WITHOUT_PILOT]
    training = TrainingSet(whole.rows, usable, subsample, whole.class_places)
    is_scored = np.isin(plan.validated, whole.subsample[~usable[whole.subsample]])
    validation = plan.validation.subset(is_scored)

    def pilot(candidate: Candidate) -> tuple[Candidate, Blend]:
        """The candidate with only its best settings, and the blend of their votes."""
        votes = training.votes(candidate, plan.validated[is_scored])
        # Where losses tie, as when no setting predicts at all, the first are kept.
        _, losses = calibrate(votes, validation)
        weights = soft_top(-losses - 1e-3 * np.arange(len(votes)), tuning.PILOT_SETTINGS)
        kept = weights > 0
        shortened = candidate._replace(settings=candidate.settings[kept], setting_priors=weights[kept])
        return shortened, blend(votes[kept], validation, weights[kept])

    # A small pilot would not show what the rules that learn from all the rows are good for.
    unpiloted = [each for each in candidates if each.learn is None]
    piloted = [each for each in candidates if each.learn is not None]
    local = local_candidates(piloted) if len(whole.subsample) < len(usable) else []
    tried = list(workers.map(pilot, piloted + local, "Trying metrics"))
    wide = tried[: len(piloted)]

    priors = np.array([candidate.prior for candidate, _ in wide])
    multipliers = stack(np.array([blended.logits for _, blended in wide]), priors, validation).unshrunk
    shares = surviving_shares(multipliers, priors)
    useful = [each._replace(prior=each.prior * part) for (each, _), part in zip(wide, shares, strict=True) if part > 0]
    # A local member costs a search of all the rows at every prediction, so only the best one is kept.
    best_local = sorted(tried[len(piloted) :], key=lambda trial: trial[1].loss)[:1]
    return unpiloted + useful + [each for each, _ in best_local]


def surviving_shares(multipliers: Floats, priors: Floats) -> Floats:
    """How much of its prior weight each member keeps, from 0 to 1, given its multiplier in the pilot's stack.

    It must keep up with its prior, and be among the best few. Where all the multipliers are 0, the priors decide.
    """
    shares = multipliers + 1e-9 * priors
    shares /= shares.sum()
    keeps_up = ramp(shares / (priors / priors.sum()), *tuning.PILOT_SHARES)
    tie_breaks = 1e-6 * np.arange(len(shares))
    return keeps_up * soft_top(np.sqrt(shares) - tie_breaks, tuning.PILOT_MEMBERS)
