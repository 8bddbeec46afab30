"""The members that `auto` adds for a spectrum. No one preprocessing suits every table, so held-out loss weighs them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from knnbayes.classifiers.auto.candidates import GLOBAL_SETTINGS, LOGISTIC_SETTINGS, Candidate
from knnbayes.classifiers.auto.logistic import LogisticMember
from knnbayes.features.rows import Rows
from knnbayes.features.spectrum import Spectrum
from knnbayes.metrics.learners import plain_metric, weighted_metric, whitened_metric
from knnbayes.metrics.lenses import make_lens
from knnbayes.metrics.spectral import partial_metric, spectral_metric


class _Viewpoint(NamedTuple):
    name: str
    takes_snv: bool
    takes_slope: bool
    width: float
    """The standard deviation of a band, as a share of the whole spectrum."""
    shrinkage: float | None = None
    off_span: float = 1.0
    prior: float = 2.0


_VIEWPOINTS = (
    _Viewpoint("whitened bands", False, False, 0.004, 0.03),
    _Viewpoint("slopes", False, True, 0.006),
    _Viewpoint("whitened SNV bands", True, False, 0.004, 0.03),
    _Viewpoint("fine SNV slopes", True, True, 0.002),
    _Viewpoint("broad SNV slopes", True, True, 0.012),
    _Viewpoint("whitened SNV slopes", True, True, 0.004, 0.3, 0.2),
)


def spectral_candidates(spectrum: Spectrum, rows: Rows) -> list[Candidate]:
    candidates = []
    for name, takes_snv, takes_slope, width, shrinkage, off_span, prior in _VIEWPOINTS:
        if not (spectrum.is_preprocessed and (takes_snv or takes_slope)):
            lens = make_lens(spectrum, takes_snv, takes_slope, width)
            inner = partial(whitened_metric, shrinkage=shrinkage, off_span=off_span) if shrinkage else plain_metric
            learn = partial(spectral_metric, name=name, learn=inner, lens=lens)
            candidates.append(Candidate(learn, settings=GLOBAL_SETTINGS, prior=prior))
    others = np.setdiff1d(np.arange(rows.points.shape[1]), spectrum.coordinates)
    if len(others):
        beside = partial(partial_metric, name="other columns", coordinates=others)
        candidates.append(Candidate(partial(beside, learn=weighted_metric), prior=3.0))
        candidates.append(Candidate(partial(beside, learn=plain_metric), LogisticMember, LOGISTIC_SETTINGS, 3.0))
    return candidates
