"""Mixtures of normals, whose true class probabilities are known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from knnbayes.options import suggestion
from knnbayes.settings import Reading
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.yamlfile import read_mapping
from knnbayes.tables.limits import ROWS
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import Feature, LabelledTable, Schema

_TEST_POINTS = 160
_CLEAREST = 0.95
"""The highest true probability that a class may have at a drawn test point."""
_ROWS_PER_BLOCK = 20_000
_RIPLEY_LEVELS = (0.05, 0.15, 0.3, 0.45, 0.55, 0.7, 0.85, 0.95)
_RIPLEY = {
    "rows": 250,
    "classes": {
        "0": {"share": 0.5, "variance": 0.03, "means": [[-0.7, 0.3], [0.3, 0.3]]},
        "1": {"share": 0.5, "variance": 0.03, "means": [[-0.3, 0.7], [0.4, 0.7]]},
    },
}


@dataclass(frozen=True)
class Scenario:
    """Component c is Normal(means[c], roots[c] roots[c]'), has the share `shares[c]`, and is of class `labels[c]`."""

    classes: tuple[str, ...]
    rows: int
    labels: Ints
    shares: Floats
    means: Floats
    roots: Floats
    points: Floats | None = None
    points_file: str | None = None

    @property
    def schema(self) -> Schema:
        names = tuple(f"x{axis + 1}" for axis in range(self.means.shape[1]))
        return Schema(tuple(map(Feature, names)), self.classes, "class", columns=(*names, "class"))

    def sample(self, rng: np.random.Generator, rows: int) -> LabelledTable:
        components = rng.choice(len(self.shares), rows, p=self.shares)
        values = rng.standard_normal((rows, self.means.shape[1]))
        for component, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            values[components == component] = mean + values[components == component] @ root.T
        return LabelledTable(self.schema, values, self.labels[components], np.arange(1, rows + 1))

    def table_blocks(self, seed: int, with_truth: bool) -> Iterator[dict[str, Any]]:
        """The columns of one simulated table, a block of rows at a time."""
        rng = np.random.default_rng(seed)
        for start in range(0, self.rows, _ROWS_PER_BLOCK):
            table = self.sample(rng, min(_ROWS_PER_BLOCK, self.rows - start))
            labels = np.array(self.classes, object)[table.labels]
            columns = dict(zip(self.schema.columns, [*table.values.T, labels], strict=True))
            if with_truth:
                columns |= {f"p_{name}": p for name, p in zip(self.classes, self.truth(table.values).T, strict=True)}
            yield columns

    def truth(self, points: Floats) -> Floats:
        """(points, classes), by Bayes' rule. P(g | x) is proportional to the sum over class g's components c of

        shares[c] / det(roots[c]) * exp(-|roots[c]⁻¹ (x - means[c])|² / 2).
        """
        log_densities = [
            np.log(share)
            - np.log(np.diag(root)).sum()
            - (np.linalg.solve(root, (points - mean).T) ** 2).sum(axis=0) / 2
            for share, mean, root in zip(self.shares, self.means, self.roots, strict=True)
        ]
        return softmax(np.transpose(log_densities), axis=1) @ np.eye(len(self.classes))[self.labels]

    def test_points(self, rng: np.random.Generator) -> Floats:
        """The scenario's own, or else draws from it at which no class has more than 95%."""
        if self.points is not None:
            return self.points
        found = np.empty((0, self.means.shape[1]))
        for _ in range(100):
            candidates = self.sample(rng, 10_000).values
            found = np.concatenate([found, candidates[self.truth(candidates).max(axis=1) <= _CLEAREST]])
            if len(found) >= _TEST_POINTS:
                return found[:_TEST_POINTS]
        raise InputError(
            "the scenario's classes hardly overlap, so no test points were found: name a table as 'points'"
        )


def load_scenario(name: str, rows: int | None = None) -> Scenario:
    """The built-in `ripley`, or a YAML file. `rows` overrules its own."""
    if rows is not None:
        return replace(load_scenario(name), rows=rows)
    if name == "ripley":
        scenario = _parse(_RIPLEY)
        return replace(scenario, points=_ripley_grid(scenario))
    path = Path(name)
    if not path.exists():
        raise InputError(f"`scenario` must be ripley or a YAML file, and there is no file {name}")
    content = read_mapping(path, "a scenario, with the keys rows and classes")
    try:
        scenario = _parse(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if content.get("points") is None:
        return scenario
    points_file = str(path.parent / str(content["points"]))
    blocks = read_queries(points_file, scenario.schema, Reading(missing="error"))
    points = np.concatenate([block.values for block in blocks])
    if not len(points):
        raise InputError(f"{path}: the table of points has no rows")
    return replace(scenario, points=points, points_file=points_file)


def _ripley_grid(scenario: Scenario) -> Floats:
    """At each x1, the x2 where class 1 has each of eight probabilities. Its log odds are linear in x2."""
    x1 = np.repeat(np.arange(-10, 10) / 10, len(_RIPLEY_LEVELS))
    at_0, at_1 = (np.diff(np.log(scenario.truth(np.column_stack([x1, x1 * 0 + x2]))))[:, 0] for x2 in (0, 1))
    levels = np.resize(_RIPLEY_LEVELS, len(x1))
    return np.column_stack([x1, (np.log(levels / (1 - levels)) - at_0) / (at_1 - at_0)])


def _parse(content: dict[str, Any]) -> Scenario:
    _check_keys(content, ("rows", "classes", "points"), "the scenario")
    classes = content.get("classes")
    rows = str(content.get("rows") or 250)
    if not isinstance(classes, dict) or len(classes) < 2:
        raise InputError("'classes' must name at least two classes, each with its share, variance and means")
    if not (rows.isdecimal() and 2 <= int(rows) <= ROWS.most):
        raise InputError(f"'rows' must be a whole number from 2 to {ROWS.most:,}, not {rows!r}")
    parts = [_parse_class(name, entry, 1 / len(classes)) for name, entry in classes.items()]
    shares, means, roots = zip(*parts, strict=True)
    if len({some.shape[1] for some in means}) > 1:
        raise InputError("the means of all classes must have the same number of features")
    if abs(sum(shares) - 1) > 0.02:
        raise InputError(f"the classes' shares must add up to 1, not {sum(shares):g}")
    counts = list(map(len, means))
    return Scenario(
        classes=tuple(classes),
        rows=int(rows),
        labels=np.repeat(np.arange(len(classes)), counts),
        shares=np.repeat(np.divide(shares, counts), counts) / sum(shares),
        means=np.concatenate(means),
        roots=np.repeat(roots, counts, axis=0),
    )


def _parse_class(name: str, entry: Any, equal_share: float) -> tuple[float, Floats, Floats]:
    subject = f"class {name!r}"
    if not isinstance(entry, dict) or "means" not in entry:
        raise InputError(f"{subject} needs 'means', such as [[0, 0], [1, 2]]")
    _check_keys(entry, ("share", "variance", "means"), subject)
    share, variance, means = (
        _numbers(entry.get(key, default), f"'{key}' of {subject}")
        for key, default in (("share", equal_share), ("variance", 1), ("means", None))
    )
    if share.ndim or share <= 0:
        raise InputError(f"'share' of {subject} must be one positive number")
    if means.ndim != 2 or not means.size:
        raise InputError(f"'means' of {subject} must be a list of points, such as [[0, 0], [1, 2]]")
    size = means.shape[1]
    covariance = variance * np.eye(size) if variance.ndim == 0 else variance
    if (
        covariance.shape != (size, size)
        or not np.allclose(covariance, covariance.T)
        or np.linalg.eigvalsh(covariance)[0] <= 0
    ):
        raise InputError(f"'variance' of {subject} must be a positive number or a {size} by {size} covariance matrix")
    return float(share), means, np.linalg.cholesky(covariance)


def _numbers(value: Any, subject: str) -> Floats:
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not (np.abs(numbers) < 1e50).all():
        raise InputError(f"{subject} must be finite numbers, in lists of equal length")
    return numbers


def _check_keys(mapping: dict[str, Any], known: tuple[str, ...], subject: str) -> None:
    for key in mapping:
        if key not in known:
            raise InputError(f"{subject} has the unknown key {key!r}{suggestion(key, known)}")
