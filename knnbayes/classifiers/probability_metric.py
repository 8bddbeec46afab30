"""`--metric learned`: two rows are near when `auto` gives them like class probabilities.

That is the distance which Short and Fukunaga (1981) found best for a nearest-neighbour rule, here in Hellinger's form:

    d(x, x')^2 = sum over g of (sqrt p(g | x) - sqrt p(g | x'))^2

A training row is placed by its held-out probabilities, so its own label has not chosen its neighbours. One graph then
serves both the posterior and the held-out scores.
"""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.protocol import Classifier, Job, classifier_of
from knnbayes.features.rows import site_of_each_row
from knnbayes.metrics.maps import SpatialMetric
from knnbayes.support.arrays import Floats


@dataclass(frozen=True)
class ProbabilityMetric(SpatialMetric):
    learner: Classifier

    name = "class probability"

    @property
    def relevance(self) -> Floats | None:
        return self.learner.coordinate_relevance()

    def apply(self, points: Floats) -> Floats:
        return np.sqrt(self.learner.probabilities(points))


def learn_metric(job: Job) -> tuple[ProbabilityMetric, Floats]:
    """The metric of the job's model, and the training rows' points in it."""
    rows = job.rows
    fit = classifier_of(job.settings).fit
    learner = fit(job)[0]
    everyone = np.arange(len(rows.labels))
    if len(everyone) <= tuning.MOST_VALIDATED:
        held_out = learner.held_out(everyone)
    else:
        # The learner holds out only a sample of a large table, so each half is predicted from the other.
        held_out = np.empty((len(everyone), rows.class_count))
        is_odd = np.unique(rows.units(), return_inverse=True)[1] % 2 == 1
        for tested in (is_odd, ~is_odd):
            held_out[tested] = fit(replace(job, rows=rows.subset(everyone[~tested])))[0].probabilities(
                rows.points[tested]
            )

    # Identical rows stay together. Their held-out probabilities differ only by the label that was left out, and so
    # would give it away.
    sites = site_of_each_row(rows.points)
    means = np.transpose([np.bincount(sites, column) for column in held_out.T]) / np.bincount(sites)[:, None]
    return ProbabilityMetric(learner), np.sqrt(means)[sites]
