"""From a table as it was read to the training rows: what is held out together, and what is no fair feature."""

from dataclasses import replace

import numpy as np

from knnbayes.design.clumps import Neighbourhoods
from knnbayes.design.copies import find_copies
from knnbayes.design.giveaways import giveaways
from knnbayes.design.names import spelt_alike
from knnbayes.design.subjects import FEWEST_GROUPS, find_subjects
from knnbayes.design.time_order import BLOCKS, find_time
from knnbayes.features.dataset import Training, arrange
from knnbayes.features.splits import cut_in_time
from knnbayes.findings import Finding, tell, warning
from knnbayes.settings import TrainingReading
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables.schema import LabelledTable

LEAK = "leak"
"""The kind of a finding that makes every score too good."""
_FEW_COPIES = 0.03
"""So small a share of the rows cannot move a score."""
_IF_SEPARATE = "If every row is a separate case, give `independent`."


def study_design(table: LabelledTable, reading: TrainingReading, may_refuse: bool = True) -> Training:
    """The table in its canonical order, with its groups. What was read and what was decided are told."""
    searches = not (reading.independent or reading.count)
    decided: list[Finding] = []
    if searches and table.groups is None:
        table = _with_subjects(table, decided)
    if searches and table.groups is None and table.times is None and (dated := find_time(table)):
        table = replace(table, schema=replace(table.schema, time=dated[0]), times=dated[1])
    training = _arranged(table)
    if faults := _giveaways(training, table, reading, decided):
        training = _arranged(table.without(faults))
    if searches and training.groups is None:
        training = _with_copies(training, decided, may_refuse)
    tell(_description(training), *decided)
    if training.groups is not None:
        _check_groups(training, any(each.kind == "groups" for each in decided), reading)
    return training


def _with_subjects(table: LabelledTable, decided: list[Finding]) -> LabelledTable:
    grouping, columns = find_subjects(table)
    if grouping is None or {*columns} >= {feature.name for feature in table.schema.features}:
        return table
    names = spelt_alike(grouping.names())
    if grouping.stem:
        rule = f"the stem of {quoted(grouping.column)}"
        schema = replace(table.schema, group_rule=rule, stem=grouping.stem)
        found = f"The ids in {quoted(grouping.column)} share {len(set(names)):,} stems, such as {quoted(min(names))}."
        action, remedy = "The rows of a stem are held out together.", _IF_SEPARATE
    else:
        schema = replace(table.schema, group=grouping.column)
        found = f"Column {quoted(grouping.column)} names {len(set(names)):,} subjects or batches."
        action = "It is no feature, and the rows of each are held out together."
        remedy = "If it is a feature, give it to `categorical` or `numeric`, or give `independent`."
    decided.append(Finding("groups", found, action, remedy, tuple(columns)))
    return replace(table, schema=schema, groups=names).without(columns)


def _arranged(table: LabelledTable) -> Training:
    """With blocks of time as the groups, if there are times. A group then goes whole to the block where it starts."""
    training = arrange(replace(table, groups=table.groups and spelt_alike(table.groups)))
    if training.times is None:
        return training
    starts = np.full(training.unit_count, np.inf)
    np.minimum.at(starts, training.units, training.times)
    blocks = cut_in_time(starts[training.units], BLOCKS)
    names = training.group_names and ("",) * (blocks.max() + 1) + training.group_names
    return replace(training, groups=blocks, group_names=names, times=starts[training.units])


def _giveaways(training: Training, table: LabelledTable, reading: TrainingReading, decided: list[Finding]) -> list[str]:
    """The columns to leave out. One is kept if a program passed it as a feature, or if no other would be left."""
    features = training.schema.features
    faults = {features[place].name: fault for place, fault in giveaways(training).items()}
    left_out = [name for name in faults if name in table.undecided and len(faults) < len(features)]
    for name, fault in faults.items():
        found = f"Column {quoted(name)} gives the class away: it {fault}."
        if name in left_out:
            remedy = "If it is known before the class is, keep it with `categorical` or `numeric`."
            decided.append(Finding("giveaway", found, "It is left out.", remedy, (name,)))
        elif name not in (*(reading.categorical or ()), *(reading.numeric or ())):
            remedy = "Unless it is known before the class is, `drop` it, or every score will be too good."
            decided.append(warning(LEAK, found, remedy=remedy, columns=(name,)))
    return left_out


def _with_copies(training: Training, decided: list[Finding], may_refuse: bool) -> Training:
    groups, rule, how = find_copies(training), "copies of a row", "repeat others, far more than chance explains"
    if near := Neighbourhoods.of(training):
        if may_refuse and (label := near.interpolated_class()) is not None:
            raise InputError(
                f"many rows of the class {quoted(training.schema.classes[label])} lie exactly between two others, as "
                "rows made by SMOTE do, so every score would be too good. Fit the table as it was before it was "
                "oversampled: unequal classes need no balancing. If the rows are all real, give `independent`"
            )
        if (clumps := near.clumps()) is not None:
            groups, rule, how = clumps, "clumps of near copies", "are near copies of others, as repeated measures are"
    if groups is None or groups.max() + 1 > (1 - _FEW_COPIES) * len(groups):
        return training
    found = f"{len(groups) - groups.max() - 1:,} of the {len(groups):,} rows {how}."
    decided.insert(0, Finding("groups", found, "Each is held out together with its copies.", _IF_SEPARATE))
    return replace(training, schema=replace(training.schema, group_rule=rule), groups=groups)


def _description(training: Training) -> Finding:
    schema = training.schema
    columns = {"id": schema.id, "group": schema.group, "time": schema.time}
    columns["count" if training.weights is None else "weight"] = schema.weight
    roles = [f"label {quoted(schema.label)} with {len(schema.classes)} classes"]
    roles += [f"{role} {quoted(name)}" if name else "no id" for role, name in columns.items() if name or role == "id"]
    found = (
        f"The table has {counted(len(training.labels), 'row')}{'' if schema.has_header else ', no header'}, "
        f"{', '.join(roles)}, and {counted(len(schema.features), 'feature')}: "
        f"{listed(feature.name for feature in schema.features)}."
    )
    categories = [feature.name for feature in schema.features if feature.categories]
    dates = [feature.name for feature in schema.features if feature.is_date]
    kinds = {"read as categories": categories, "read as days": dates, "left out": schema.ignored}
    action = " ".join(f"These are {kind}: {listed(names)}." for kind, names in kinds.items() if names)
    return Finding("table", found, action, columns=(*categories, *dates, *schema.ignored))


def _check_groups(training: Training, is_told: bool, reading: TrainingReading) -> None:
    count = training.unit_count
    pairs = np.unique(training.units * training.class_count + training.labels)
    groups_by_class = np.bincount(pairs % training.class_count, minlength=training.class_count)
    time = training.schema.time
    subject = f"the time {quoted(time)}" if time else "`group`" if reading.group or not is_told else "the design"
    overrule = "" if reading.group or reading.time else f". {_IF_SEPARATE[:-1]}"
    if count < FEWEST_GROUPS:
        needed = f"at least {FEWEST_GROUPS} are needed to hold some out"
        raise InputError(f"{subject} gives {counted(count, training.unit)}, and {needed}{overrule}")
    if groups_by_class.max() < 2:
        raise InputError(
            f"{subject} gives each class one {training.unit}, so a class cannot be told from a {training.unit}: "
            f"more are needed{overrule}"
        )
    if time:
        found = f"Column {quoted(time)} orders the rows in time" + ", and neighbours in time are alike" * (
            not reading.time
        )
        action = f"It is no feature, and the rows are held out in {count} blocks of time."
        action += " Cross-validation predicts later blocks from earlier ones."
        tell(Finding("time", f"{found}.", action, "" if reading.time else _IF_SEPARATE, (time,)))
    elif not is_told:
        tell(Finding("groups", f"{counted(count, 'group')}, each held out whole."))
    if lone := [name for name, found in zip(training.schema.classes, groups_by_class, strict=True) if found == 1]:
        found = f"Only one {training.unit} has the class {listed(lone)}, so nothing can show that a new one is known."
        tell(warning("lone group", found))
