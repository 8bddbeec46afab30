"""The members that `auto` adds for a spectrum. No one preprocessing suits every table, so held-out loss weighs them."""

from functools import partial

import numpy as np

from knnbayes.classifiers.auto.candidates import FOREST_SETTINGS, LINEAR_SETTINGS, Candidate
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.features.preprocessing import filter_window
from knnbayes.features.spectrum import Spectrum
from knnbayes.metrics.forest import forest_metric
from knnbayes.metrics.learners import class_metric, plain_metric, rank_metric, weighted_metric, whitened_metric
from knnbayes.metrics.lenses import Lens, make_lens
from knnbayes.metrics.spectral import partial_metric, spectral_metric

_BAND, _BROAD_BAND = 0.004, 0.012
"""A band's standard deviation, as a share of the spectrum. So there are at most 250, however fine the grid."""
_DEVIATIONS_IN_A_WINDOW = 4.3
"""Gaussian bands of this width smooth about as much as `--preprocess derivative1`."""
_WHITENED = Candidate(partial(whitened_metric, shrinkage=0.03))
"""Noise that is left after smoothing is not stretched as far as the shapes that vary within the classes."""
_DISCRIMINANT = Candidate(partial(whitened_metric, shrinkage=0.3, off_span=0.2))
"""Much like PLS-DA: a few strong shapes are whitened, and the directions between the class means count most."""
_ON_SLOPES = {
    "plain": Candidate(plain_metric, prior=2.0),
    "weighted": Candidate(weighted_metric, prior=2.0),
    "ranks": Candidate(rank_metric, prior=2.0, is_searchable=False),
    "whitened": Candidate(partial(whitened_metric, shrinkage=0.003)),
    "classwise": Candidate(class_metric),
    "forest": Candidate(forest_metric, settings=FOREST_SETTINGS, prior=2.0, is_searchable=False),
}
"""As `--preprocess snv,derivative1` would give them. Whitening has other members, so here it weighs less."""
_OTHER_COLUMNS_PRIOR = 3.0
"""A few columns are drowned by the spectrum in every other metric, so theirs stand against many."""


def spectral_candidates(spectrum: Spectrum, coordinates: int) -> list[Candidate]:
    """If the user has chosen the steps, no others are tried, and the order serves for smoothing alone."""
    count = len(spectrum.coordinates)
    band = _BAND * count
    candidates = [_through(make_lens(spectrum, band), "whitened bands", _WHITENED)]
    if not spectrum.is_preprocessed:
        slopes = partial(make_lens, spectrum, takes_snv=True, takes_slope=True)
        levels, fine = make_lens(spectrum, band, takes_snv=True), slopes(filter_window(count) / _DEVIATIONS_IN_A_WINDOW)
        candidates += [
            _through(levels, "whitened SNV bands", _WHITENED._replace(prior=2.0)),
            _through(slopes(_BROAD_BAND * count), "broad SNV slopes", _DISCRIMINANT._replace(prior=2.0)),
            *(_through(fine, f"{name} SNV slopes", candidate) for name, candidate in _ON_SLOPES.items()),
        ]
    if len(others := np.setdiff1d(np.arange(coordinates), spectrum.coordinates)):
        beside = partial(partial_metric, coordinates=others)
        weighted = partial(beside, name="other columns", learn=weighted_metric)
        plain = partial(beside, name="other columns, plain", learn=plain_metric)
        candidates += [
            Candidate(weighted, prior=_OTHER_COLUMNS_PRIOR),
            Candidate(plain, LinearMember, LINEAR_SETTINGS, _OTHER_COLUMNS_PRIOR),
        ]
    return candidates


def _through(lens: Lens, name: str, candidate: Candidate) -> Candidate:
    assert candidate.learn is not None
    return candidate._replace(learn=partial(spectral_metric, name=name, learn=candidate.learn, lens=lens))
