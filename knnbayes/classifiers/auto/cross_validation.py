"""Try the candidates out of fold: no label helps to make a vote that is scored on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.member import Candidate, TrainingSet
from knnbayes.features.inner_folds import inner_folds, sampling_weights
from knnbayes.features.rows import Rows, independence
from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics.stacking import Blend, Validation, blend
from knnbayes.support.arrays import Flags, Floats, Ints

_FOLDS = 4


@dataclass(frozen=True)
class Plan:
    """Which rows train, and which are scored. It follows from the content of the rows, and so needs no seed."""

    whole: TrainingSet
    training_sets: list[tuple[TrainingSet, Flags]]
    """For each fold, the rows of the other folds, and which of the validated rows are its own."""
    validated: Ints
    """The rows that are scored, in rising order. They include the subsample."""
    validation: Validation

    def out_of_fold(self, predict: Callable[[TrainingSet, Ints], Floats], settings: int) -> Floats:
        """(settings, validated, classes), from a function that gives it for one fold's training set and own rows.

        It is 0 where the other folds have no rows.
        """
        results = np.zeros((settings, len(self.validated), self.whole.rows.class_count))
        for training, is_tested in self.training_sets:
            if len(training.subsample):
                results[:, is_tested] = predict(training, self.validated[is_tested])
        return results


def make_plan(rows: Rows, most_subsampled: int, seed: int = 0) -> Plan:
    """A `seed` shifts the folds, which shows how much they matter."""
    dealt = inner_folds(rows, seed, most_subsampled, most_subsampled, _FOLDS)
    # These are the rows whose held-out probabilities a model keeps.
    validated = np.union1d(dealt.validated, evenly_spaced(len(rows.labels), tuning.MOST_VALIDATED))
    training = partial(TrainingSet, rows, class_places=dealt.class_places, voters=dealt.sample[: most_subsampled // 2])
    whole = training(np.ones(len(rows.labels), bool), dealt.sample)
    training_sets = [
        (training(fold.usable, fold.sample[: most_subsampled // 2]), fold.is_tested) for fold in dealt.split(validated)
    ]
    weights = sampling_weights(rows, validated) * independence(rows)[validated]
    validation = Validation(rows.labels[validated], weights, rows.class_shares())
    return Plan(whole, training_sets, validated, validation)


def cross_validate(candidate: Candidate, plan: Plan) -> tuple[Candidate, Blend]:
    """The candidate with the settings that earn any weight, and their blend on the validated rows."""
    votes = plan.out_of_fold(partial(candidate.rule.held_out_votes, candidate), len(candidate.settings))
    blended = blend(votes, plan.validation)
    return candidate._replace(settings=candidate.settings[blended.chosen]), blended
