"""A second opinion: Bayes' rule, with a mixture of normals for each class (mixture discriminant analysis).

Where the classes are nearly such mixtures, their shapes say far more than the labels near a point do. The mixtures are
fitted by a fixed number of EM steps from splits along principal axes, so they change little when the table does.

A column enters to a degree w from 0 to 1: its unskewed and standardised value z is taken as sqrt(w) z, plus noise of
variance 1 - w that is averaged over. At 0 it is the same noise in every class, and has no effect.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, gammaln, ndtr, softmax

from knnbayes import tuning
from knnbayes.classifiers.auto.cross_validation import Plan
from knnbayes.classifiers.auto.member import Opinion, TrainingSet
from knnbayes.features.rows import Rows, effective_sizes
from knnbayes.metrics.maps import LinearMetric, TransformedMetric
from knnbayes.metrics.sparse import sparse_metric
from knnbayes.support.arrays import Floats, Ints, block_slices
from knnbayes.support.fading import ramp, soft_top

_SPLITS = 2
"""Each class is tried as one, two and four components."""
_EM_STEPS = 12
_LEAST_NOISE = 1e-4
"""Keeps covariances invertible when coordinates are collinear."""
_FARTHEST = 1e6
_TERMS_PER_BLOCK = 1 << 18


@dataclass(frozen=True)
class Normals:
    """One mixture for each class. Arrays begin with the axes (classes, components)."""

    means: Floats
    roots: Floats
    """Each covariance's inverse is root @ root.T."""
    log_heights: Floats
    """log(the component's share of all the rows * its density at its mean)."""
    sizes: Floats
    """The rows that each mean rests on."""
    freedoms: Floats
    """The rows that each covariance rests on, which are the degrees of freedom of its Student's t."""

    def densities(self, points: Floats, dimensions: float) -> tuple[Floats, Floats]:
        """log(class share * class density), and the sampling variance of that log, both (points, classes).

        A normal with estimated parameters predicts as Student's t, so the density is a mixture of those. By the delta
        method, at a squared Mahalanobis distance m, a normal's log density has the variance
        (1 + m) / size + (m^2 - 2 m + d) / (2 freedom), where d is `dimensions`, the sum of the columns' w. Each
        component counts by the square of its part of the density.
        """
        whitened = np.tensordot(points, self.roots, (1, 2)) - np.einsum("gkd,gkde->gke", self.means, self.roots)
        distances = np.einsum("ngke,ngke->ngk", whitened, whitened)
        logs = self.log_heights - (self.freedoms + dimensions) / 2 * np.log1p(distances / self.freedoms)
        highest = logs.max(axis=2, keepdims=True)
        heights = np.exp(np.maximum(logs - highest, -300))
        totals = heights.sum(axis=2, keepdims=True)
        of_covariance = np.maximum(distances**2 - 2 * distances + dimensions, 0) / (2 * self.freedoms)
        variances = (heights / totals) ** 2 * ((1 + distances) / self.sizes + of_covariance)
        return (highest + np.log(totals))[..., 0], variances.sum(axis=2)


@dataclass(frozen=True)
class Mixture(Opinion):
    """An average of a few `Normals`, which differ in their number of components and in how covariances are pooled."""

    metric: TransformedMetric
    """Maps a point to sqrt(w) z for the columns that enter."""
    degrees: Floats
    """w: the degree to which each of those columns enters."""
    extent: Floats
    """(2, columns): the least and greatest of the mapped training points."""
    fits: tuple[Normals, ...]
    shares: Floats
    weight: float = 1.0

    kind = "normals"

    def moments(self, queries: Floats) -> tuple[Floats, Floats]:
        """The probabilities and their variances, each (queries, classes).

        If the log densities have the variances s, that of p_g is p_g^2 ((1 - p_g)^2 s_g + the others' sum of p^2 s).
        """
        logs, log_variances = self.densities(queries)
        each = softmax(logs, axis=2)
        parts = each**2 * np.minimum(log_variances, 1e3)
        others = np.maximum(parts.sum(axis=2, keepdims=True) - parts, 0)
        within = tuning.MIXTURE_INFLATION * ((1 - each) ** 2 * parts + each**2 * others)
        # The delta method can give more than any distribution has. This is the variance of the beta that matches it.
        within /= 1 + within / np.maximum(each * (1 - each), 1e-100)
        means = np.tensordot(self.shares, each, 1)
        return means, np.tensordot(self.shares, within + (each - means) ** 2, 1)

    def densities(self, queries: Floats) -> Floats:
        """(2, fits, queries, classes): `Normals.densities` for each fit."""
        points = self._mapped(queries)
        results = np.empty((2, len(self.fits), len(points), len(self.fits[0].means)))
        for place, fit in enumerate(self.fits):
            for block in block_slices(len(points), _TERMS_PER_BLOCK // fit.means.size):
                results[:, place, block] = fit.densities(points[block], float(self.degrees.sum()))
        return results

    def weights(self, queries: Floats) -> Floats:
        """(queries, 1). Beyond the training rows nothing has tested the normals' tails, so their weight fades."""
        points = self._mapped(queries)
        beyond = ((points - np.clip(points, *self.extent)) ** 2).sum(axis=1, keepdims=True)
        return self.weight * np.exp(-0.5 * beyond / max(self.degrees.sum(), 1))

    def _mapped(self, queries: Floats) -> Floats:
        return np.clip(self.metric.apply(queries), -_FARTHEST, _FARTHEST)


def weigh_mixture(plan: Plan, rival: Floats, shrinkage: float) -> tuple[Mixture | None, Floats]:
    """The mixture, unless it earns no weight, and its held-out probabilities pooled with those of its `rival`.

    Its fits are averaged by how well they predict held-out rows, points and labels together. Its weight takes the
    stack's `shrinkage`, so that random labels still give the class shares.
    """
    rows = plan.whole.rows
    if shrinkage == 0:
        return None, rival
    count = len(tuning.POOLING_ROWS) * (_SPLITS + 1)
    logs = plan.out_of_fold(lambda training, scored: fit_mixture(training).densities(rows.points[scored])[0], count)
    labels, sizes, shares = plan.validation
    places = np.arange(len(labels))
    densities = logs[:, places, labels]
    # One outlier must not decide between the fits.
    scores = np.maximum(densities - densities.max(axis=0), -tuning.TEMPERATURE) @ sizes
    fit_shares = np.maximum(np.exp((scores - scores.max()) / tuning.TEMPERATURE) - tuning.LEAST_WEIGHT, 0)
    fit_shares /= fit_shares.sum()
    held_out = np.tensordot(fit_shares, softmax(logs, axis=2), 1)

    floor = shares[labels] / sizes.sum()
    own_logs = np.log(held_out[places, labels] + floor)
    rival_logs = np.log(rival[places, labels] + floor)
    weight = shrinkage * mixture_weight(own_logs, rival_logs, sizes)
    if weight == 0:
        return None, rival
    mixture = fit_mixture(plan.whole)
    fits = tuple(fit for fit, share in zip(mixture.fits, fit_shares, strict=True) if share > 0)
    mixture = replace(mixture, fits=fits, shares=fit_shares[fit_shares > 0], weight=weight)
    return mixture, weight * held_out + (1 - weight) * rival


def mixture_weight(own: Floats, rival: Floats, sizes: Floats) -> float:
    """From two models' held-out log probabilities: about the chance that the first is the better on new rows.

    That is Phi((gain + head start) / error). The error is the gain's standard error, and at least half the head
    start, since where both get every row right neither has been tested.
    """
    gains = own - rival
    # The head start is never more than a small part of the rival's whole loss.
    head_start = min(tuning.HEAD_START, -0.15 * sizes @ np.minimum(rival, 0))
    error = np.sqrt(sizes @ (gains - np.average(gains, weights=sizes)) ** 2 + (tuning.HEAD_START / 2) ** 2)
    chance = ndtr((sizes @ gains + head_start) / error)
    return tuning.MOST_MIXTURE_WEIGHT * float(ramp(chance, tuning.LEAST_WEIGHT, 1))


def fit_mixture(training: TrainingSet) -> Mixture:
    """All the fits, with equal shares."""
    rows = training.rows.subset(training.subsample)
    sparse = training.metric(sparse_metric)
    assert isinstance(sparse, TransformedMetric)
    metric, degrees = _columns_that_suit(sparse, rows)
    points = metric.apply(rows.points)
    # A subsample favours the rare classes, so the shares are those of the table.
    log_shares = np.log(np.maximum(training.rows.class_shares(), 1e-30))
    fits = tuple(
        fit for pooling in tuning.POOLING_ROWS for fit in _split_in_turn(points, rows, degrees, pooling, log_shares)
    )
    extent = np.array([points.min(axis=0), points.max(axis=0)])
    return Mixture(metric, degrees, extent, fits, np.full(len(fits), 1 / len(fits)))


def _columns_that_suit(sparse: TransformedMetric, rows: Rows) -> tuple[TransformedMetric, Floats]:
    """The map to sqrt(w) z, where z is a column unskewed and standardised, and each column's degree of entry w.

    w grows with the column's relevance, and with its number of distinct values from three to ten. If no column
    qualifies, the first stands in, with w = 0.
    """
    relevance = sparse.relevance / sparse.relevance.max()
    ordered = np.sort(rows.points, axis=0)
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    merits = relevance * ramp(distinct, 2.5, 10)
    degrees = ramp(np.log(merits + 1e-30), *np.log(tuning.MIXTURE_RELEVANCE))
    degrees = degrees * soft_top(np.log(merits + 1e-3), tuning.MIXTURE_COLUMNS)
    columns = np.flatnonzero(degrees) if degrees.any() else np.zeros(1, np.int64)

    spreads = sparse.transform.apply(rows.points).std(axis=0)
    scales = np.divide(np.sqrt(degrees), spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    axes = np.zeros((len(degrees), len(columns)))
    axes[columns, np.arange(len(columns))] = 1
    inner = LinearMetric("normals", sparse.inner.centre, scales, axes, sparse.relevance)
    return TransformedMetric("normals", sparse.transform, inner), degrees[columns]


def _split_in_turn(points: Floats, rows: Rows, degrees: Floats, pooling: float, log_shares: Floats) -> list[Normals]:
    """One normal for each class, and then the fits after each splitting of every component in two."""
    noise = 1 - degrees + _LEAST_NOISE
    memberships: Floats = np.ones((len(points), 1))
    fits = []
    for splits in range(_SPLITS + 1):
        steps = _EM_STEPS if splits else 0
        memberships, counts, means, covariances = run_em(points, rows, noise, pooling, steps, memberships)
        fits.append(_predictive(counts, means, covariances, degrees, pooling, log_shares))
        memberships = _split_in_two(points, rows.labels, memberships, means, covariances - np.diag(noise))
    return fits


def _split_in_two(points: Floats, labels: Ints, memberships: Floats, means: Floats, covariances: Floats) -> Floats:
    """The memberships after each component is split softly along its first principal axis.

    The split fades to half and half as the two largest variances come to tie, since the axis is then arbitrary.
    """
    variances, axes = np.linalg.eigh(covariances)
    longest = np.maximum(variances[..., -1], _LEAST_NOISE)
    lead = 1 - variances[..., -2] / longest if variances.shape[-1] > 1 else np.ones(longest.shape)
    directions = axes[..., -1] * (ramp(lead, 1e-6, 0.05) / np.sqrt(longest))[..., None]
    sides = expit(3 * np.einsum("nkd,nkd->nk", points[:, None] - means[labels], directions[labels]))
    return np.hstack([memberships * sides, memberships * (1 - sides)])


def _predictive(
    counts: Floats, means: Floats, covariances: Floats, degrees: Floats, pooling: float, log_shares: Floats
) -> Normals:
    """Each normal becomes the Student's t that allows for its mean and covariance being estimates."""
    sizes = counts + 0.5
    noise = np.diag(1 - degrees)
    covariances = noise + (covariances - noise) * (1 + 1 / sizes)[..., None, None]
    roots = np.linalg.cholesky(np.linalg.inv(covariances))
    freedoms = counts + min(pooling, counts.sum()) + 2
    dimensions = degrees.sum()
    log_heights = (
        log_shares[:, None]
        + np.log(sizes / sizes.sum(axis=1, keepdims=True))
        + np.log(np.diagonal(roots, axis1=2, axis2=3)).sum(axis=2)
        - (roots**2).sum(axis=3) @ (1 - degrees) / 2
        + gammaln((freedoms + dimensions) / 2)
        - gammaln(freedoms / 2)
        - dimensions / 2 * np.log(freedoms / 2)
    )
    return Normals(means, roots, log_heights, sizes, freedoms)


def run_em(
    points: Floats, rows: Rows, noise: Floats, pooling: float, steps: int, memberships: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's improved `memberships` of its class's components, and their counts, means and covariances.

    A component with n rows and the scatter S gets the covariance (S + pooling * C) / (n + pooling) + noise. C is the
    covariance within all the components, with one row's worth of the columns' own variances.
    """
    own_variances = np.diag(0.25 * np.maximum(1 - noise, 0))
    extended = np.column_stack([np.ones(len(points)), points])
    products = np.einsum("na,nb->nab", extended, extended)
    sizes = effective_sizes(rows)[:, None]
    own_class = np.arange(len(points)), rows.labels
    weights = np.zeros((len(points), rows.class_count, memberships.shape[1]))
    for step in range(steps + 1):
        weights[own_class] = sizes * memberships
        moments = np.tensordot(weights, products, (0, 0))
        counts = moments[..., 0, 0] + 1e-6
        means = moments[..., 0, 1:] / counts[..., None]
        scatters = moments[..., 1:, 1:] - moments[..., 1:, :1] * means[..., None, :]
        freedoms = counts**2 / (counts + 1)
        shared = (scatters.sum(axis=(0, 1)) + own_variances) / (freedoms.sum() + 1)
        covariances = (scatters + pooling * shared) / (freedoms + pooling)[..., None, None] + np.diag(noise)
        if step < steps:
            precisions = np.linalg.inv(covariances)
            log_widths = np.linalg.slogdet(covariances)[1] + precisions.diagonal(axis1=2, axis2=3) @ noise
            # These take (1, x) to x - mean, so that a squared Mahalanobis distance is linear in the products.
            shifts = np.eye(len(noise) + 1)[1:] - means[..., None] * np.eye(len(noise) + 1)[0]
            squares = np.tensordot(products, shifts.swapaxes(2, 3) @ precisions @ shifts, ((1, 2), (2, 3)))
            memberships = softmax((np.log(counts + 0.5) - log_widths / 2)[rows.labels] - squares[own_class] / 2, axis=1)
    return memberships, counts, means, covariances
