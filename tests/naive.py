"""The models written the slow, obvious way, with dense matrices and every labelling listed. It imports no knnbayes."""

import itertools

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, logsumexp, softmax


def weights(points, rule, reach, metric="euclidean", origins=None):
    """W. Rows of one origin are copies of one another, and never neighbours."""
    origins = np.arange(len(points)) if origins is None else np.asarray(origins)
    distances = cdist(points, points, {"manhattan": "cityblock"}.get(metric, metric)).round(9)
    allowed = origins[:, None] != origins
    if rule == "nearest":
        distances[~allowed] = np.inf
        nearer = (distances[:, None, :] < distances[:, :, None]).sum(axis=2)
        level = (distances[:, None, :] == distances[:, :, None]).sum(axis=2)
        places = np.clip((reach - nearer) / level, 0, 1) * allowed
        return places / places.sum(axis=1, keepdims=True)
    logs = {
        "gaussian": -(distances**2) / (2 * reach**2),
        "exponential": -distances / reach,
        "step": np.where(distances <= reach, 0, np.log(1e-10)),
    }[rule]
    return softmax(np.where(allowed, logs, -np.inf), axis=1)


def all_labellings(rows, classes):
    return np.array(list(itertools.product(range(classes), repeat=rows)))


def agreements(w, labellings):
    return (labellings[:, :, None] == labellings[:, None, :]).reshape(len(labellings), -1) @ w.ravel()


def votes(w, labels, classes, symmetric=True):
    return (w + w.T * symmetric) @ np.eye(classes)[labels]


def log_likelihoods(w, labels, classes, betas, exact, symmetric=True):
    if exact:
        values, counts = np.unique(agreements(w, all_labellings(len(labels), classes)).round(9), return_counts=True)
        return betas * agreements(w, labels[None])[0] - logsumexp(np.outer(betas, values), b=counts, axis=1)
    logits = betas[:, None, None] * votes(w, labels, classes, symmetric)
    return (logits[:, np.arange(len(labels)), labels] - logsumexp(logits, axis=2)).sum(axis=1)


def conditional(points, labels, classes, query, rule, reach, betas, symmetric=True, metric="euclidean"):
    """(betas, classes) for one new point, from the whole graph built again with it."""
    w = weights(np.vstack([points, query]), rule, reach, metric)
    return softmax(np.outer(betas, (w + w.T * symmetric)[-1, :-1] @ np.eye(classes)[labels]), axis=1)


def posterior_with_intercepts(points, labels, queries, rule, reaches, beta_max, exact, symmetric=True, sd=2.0):
    """As `posterior`, for two or three classes, on a grid of the intercepts less their mean."""
    classes = labels.max() + 1
    betas = (np.arange(16) + 0.5) / 16 * beta_max
    axis = np.sinh(np.linspace(-3, 3, 23)) * 0.7  # closest near 0, where ordered labels hold the intercepts
    plane = np.array(list(itertools.product(axis, repeat=classes - 1)))
    intercepts = plane @ null_space(np.ones((1, classes))).T
    log_prior = -(plane**2).sum(axis=1) / (2 * sd**2) + np.log(np.hypot(plane, 0.7)).sum(axis=1)

    labellings = all_labellings(len(labels), classes)
    counts, count_of = np.unique(np.eye(classes)[labellings].sum(axis=1), axis=0, return_inverse=True)
    logs = []
    for reach in reaches:
        w = weights(points, rule, reach)
        if exact:
            each = agreements(w, labellings)
            by_counts = np.array([np.bincount(count_of.ravel(), np.exp(beta * each)) for beta in betas])
            log_z = np.log(by_counts @ np.exp(counts @ intercepts.T))
            logs.append(betas[:, None] * agreements(w, labels[None]) + intercepts[:, labels].sum(axis=1) - log_z)
        else:
            logits = betas[:, None, None, None] * votes(w, labels, classes, symmetric) + intercepts[:, None]
            logs.append(log_softmax(logits, axis=3)[:, :, np.arange(len(labels)), labels].sum(axis=2))
    masses = softmax(np.array(logs) + log_prior)

    answers = {"predictive": np.zeros((len(queries), classes))}
    margins = [("beta", betas, masses.sum((0, 2))), ("k" if rule == "nearest" else "rho", reaches, masses.sum((1, 2)))]
    margins += [(f"intercept_{g}", intercepts[:, g], masses.sum((0, 1))) for g in range(classes)]
    for name, values, mass in margins:
        answers[name] = {"mean": mass @ values, "sd": np.sqrt(mass @ (values - mass @ values) ** 2)}
    for reach, mass in zip(reaches, masses, strict=True):
        for answer, query in zip(answers["predictive"], queries, strict=True):
            logits = np.log(conditional(points, labels, classes, query, rule, reach, betas, symmetric))
            answer += np.tensordot(mass, softmax(logits[:, None] + intercepts, axis=2))
    return answers


def posterior(points, labels, queries, rule, reaches, beta_max, exact, symmetric=True):
    """The answers in the layout of the reference files, for a prior that is uniform over `reaches`."""
    classes, betas = labels.max() + 1, (np.arange(60) + 0.5) / 60 * beta_max
    masses = softmax(
        [log_likelihoods(weights(points, rule, r), labels, classes, betas, exact, symmetric) for r in reaches]
    )
    answers = {"predictive": np.zeros((len(queries), classes))}
    for name, values, mass in (
        ("beta", betas, masses.sum(0)),
        ("k" if rule == "nearest" else "rho", reaches, masses.sum(1)),
    ):
        mean = mass @ values
        answers[name] = {"mean": mean, "sd": np.sqrt(mass @ (values - mean) ** 2)}
    for reach, mass in zip(reaches, masses, strict=True):
        answers["predictive"] += [
            mass @ conditional(points, labels, classes, q, rule, reach, betas, symmetric) for q in queries
        ]
    return answers
