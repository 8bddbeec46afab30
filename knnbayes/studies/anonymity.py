"""A report is made to be sent on, so unless `--ids` is given it names no row, group or person."""

import re
from collections.abc import Sequence
from dataclasses import replace

from knnbayes.model import Model
from knnbayes.support.messages import quoted

_NAMING_COLUMN = re.compile(
    r"(?i)name|doctor|physician|surgeon|nurse|operator|mail|address|(patient|subject|\bid|_id)$"
)
_FULL_NAME = re.compile(r"[^\W\d]{2,}[.,]? .*[^\W\d]{3}")
_QUOTED = re.compile(r"""(?<!\w)(['"])(\\.|(?!\1).)*\1""")


def hidden_levels(column: str, levels: Sequence[str], rows: int, is_name: bool = False) -> tuple[str, ...]:
    """Numbers in place of levels that may name people: by their column's name, their form, or their being so many."""
    full_names = sum(level.istitle() and bool(_FULL_NAME.fullmatch(level)) for level in levels)
    is_likely = _NAMING_COLUMN.search(column) or full_names > 0.75 * len(levels) or len(levels) > max(10, rows / 20)
    if is_name or (is_likely and len(levels) > 2):
        return tuple(level and f"value {number}" for number, level in enumerate(levels, 1))
    return tuple(levels)


def anonymous(model: Model) -> Model:
    """The same model, with row numbers for ids, and with its `hidden_levels`."""
    training = model.training
    features = tuple(
        replace(each, categories=hidden_levels(each.name, each.categories, len(training.labels)))
        for each in training.schema.features
    )
    training = replace(training, ids=None, schema=replace(training.schema, features=features))
    return replace(model, training=training, saved_scores=model.scored)


def without_cells(message: str, model: Model, shown: Sequence[str]) -> str:
    """A message may quote any cell. Only the anonymous model's own words are left in it, and the others `shown`."""
    schema = model.training.schema
    levels = [level for feature in schema.features for level in feature.categories]
    public = set(map(quoted, [*schema.columns, *model.features, *schema.classes, *levels, *shown]))
    return _QUOTED.sub(lambda match: match[0] if match[0] in public else "(hidden)", message)
