"""`knnbayes summary`."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument

import knnbayes
from knnbayes.cli.console import visible
from knnbayes.cli.options import Common, TableOutput, option, taken
from knnbayes.cli.output import check_outputs, console, rich_table, shown, text_output, write_blocks
from knnbayes.findings import with_flags
from knnbayes.settings import Reading
from knnbayes.support.errors import InputError
from knnbayes.tables.output_formats import output_format

if TYPE_CHECKING:
    from knnbayes.model import Model

EXAMPLES = (
    "knnbayes summary train.dnn.h5",
    "knnbayes summary train.dnn.h5 --format json | jq .parameters.beta.mean",
    "knnbayes summary gaussian.h5 step.h5 train.auto.h5",
    "knnbayes summary january.h5 february.h5 --test march.csv",
)
_BARS = " ▁▂▃▄▅▆▇█"
_BINS, _CURVE_BINS = 40, 60
_MOST_LISTED = 12
_ROW_FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")

_Text = Iterator[str | dict[str, Any]]
"""Lines, and tables as their columns."""


def summary(
    *,
    model_file: Annotated[list[Path], Argument(help="A model file, or several to compare.", metavar="MODEL.h5...")],
    test: Annotated[
        str | None, option("Compare the models on the labelled rows of this table.", metavar="TABLE")
    ] = None,
    format: Annotated[
        Literal["table", "json"], option("Choose table to read the summary yourself, or json for a program.")
    ] = "table",
    output: Annotated[
        Path | None,
        option("Write to this file, in the format that its suffix names.", "--output", "-o", metavar="FILE"),
    ] = None,
    common: Common,
    **options: Any,
) -> None:
    """Show what a model found, and how far it can be trusted. Or compare several models."""
    is_comparison = len(model_file) > 1 or test
    kind = output_format(output) if output else format
    if kind in _ROW_FORMATS and not is_comparison:
        raise InputError(f"one model's summary is not a single table, so it cannot be .{kind}: use .json or .txt")
    check_outputs([output], [*model_file, test, common.config])

    models = [knnbayes.load(path) for path in model_file]
    facts: Any
    if is_comparison:
        facts = knnbayes.compare(models, test, **taken(options, Reading))
        if kind in _ROW_FORMATS:
            return write_blocks([_columns(facts, facts[0])], TableOutput(output))
        text = _comparison_text(facts)
    else:
        facts = models[0].summary()
        facts |= {key: list(map(with_flags, facts[key])) for key in ("notes", "warnings")}
        text = _model_text(models[0], facts)
    with text_output(output) as stream:
        if "json" in (kind, format):
            print(json.dumps(facts, indent=2, allow_nan=False), file=stream)
            return
        for part in text:
            if isinstance(part, str):
                print(visible(part), file=stream)
            else:
                console(stream).print(rich_table(part))


def _columns(rows: list[dict[str, Any]], keys: Iterable[str]) -> dict[str, Any]:
    return {key: [row[key] for row in rows] for key in keys if key in rows[0]}


def _comparison_text(rows: list[dict[str, Any]]) -> _Text:
    def estimates(key: str, decimals: int) -> list[str]:
        parts = [[f"{row[name]:.{decimals}f}" for name in (key, f"{key}_se") if row[name] is not None] for row in rows]
        return [" ± ".join(numbers) or "-" for numbers in parts]

    columns = _columns(rows, ("file", "model", "rows", "error", "brier"))
    if "rows" not in columns:
        columns["log evidence"] = estimates("log_evidence", 2)
        columns["log Bayes factor"] = estimates("log_bayes_factor", 2)
        columns["Bayes factor"] = [row["bayes_factor"] for row in rows]
    yield columns | {"log score": estimates("log_score", 3), "gap": estimates("log_score_gap", 3)}
    yield ""
    yield "The log score is the mean log probability of a label that the model has not seen. Higher is better."
    yield "Each model is compared with the best one, on the same rows. A standard error follows each ±."
    if nulls := [row["null_log_evidence"] for row in rows if row["null_log_evidence"] is not None]:
        yield f"If the labels had nothing to do with the features, the log evidence would be {nulls[0]:.2f}."


def _model_text(model: "Model", facts: dict[str, Any]) -> _Text:
    from knnbayes.pipeline.held_out import held_out_sentences

    classes = [f"{name} ({rows:,})" for name, rows in zip(facts["classes"], facts["class_rows"], strict=True)]
    yield f"Model {facts['model']}, method {facts['method']}, seed {facts['seed']}"
    yield f"{facts['rows']:,} rows; features: {_some(facts['features'])}"
    yield f"Classes: {_some(classes)}"
    yield f"model_id {facts['model_id']}, training_id {facts['training_id']}"
    if facts["parent_id"]:
        yield f"Updated from the model {facts['parent_id']}"
    yield from held_out_sentences(facts["held_out"])
    if facts["draws"]:
        yield from _posterior_text(model, facts)
    if facts["calibration"]:
        yield f"Calibration slope: {shown(facts['calibration']['slope'])}"
    yield from _shares_text(model, facts)
    if facts["spectrum"]:
        yield from _spectrum_text(facts["spectrum"])
    yield ""
    evidence = {
        key: facts[key] for key in ("log_evidence", "log_evidence_se", "null_log_evidence") if facts["log_evidence"]
    }
    figures = facts["figures"] | evidence
    if figures:
        yield f"Figures: {_pairs(figures)}"
    yield from facts["notes"]
    for warning in facts["warnings"]:
        yield f"Warning: {warning}"


def _posterior_text(model: "Model", facts: dict[str, Any]) -> _Text:
    parameters = facts["parameters"]
    headings = {"mean": "mean", "sd": "sd", "lower": "2.5%", "upper": "97.5%"}
    if not facts["independent_draws"]:
        headings |= {"ess": "ESS", "rhat": "R-hat"}
    headings["mcse"] = "Monte Carlo error"
    yield ""
    columns = {heading: [row[key] for row in parameters.values()] for key, heading in headings.items()}
    yield {"parameter": list(parameters)} | columns
    if facts["independent_draws"]:
        with_log_z = (
            " The Monte Carlo error includes that of the normalising constant."
            if "path_error" in facts["figures"]
            else ""
        )
        yield f"These come from {facts['chains'] * facts['draws']:,} independent draws from a grid.{with_log_z}"
    else:
        yield f"These come from {facts['chains']} chains of {facts['draws']:,} draws."
    yield ""
    beta_and_reach = list(parameters)[:2]
    for name in beta_and_reach:
        yield f"{name:<5}{_histogram(model.draws[name])}"
    yield ""
    yield f"Maximum pseudo-likelihood: {_pairs(facts['max_pseudo_likelihood'])}"
    if facts["k_posterior"]:
        likeliest = sorted(facts["k_posterior"].items(), key=lambda item: -item[1])[:6]
        yield f"Likeliest k: {', '.join(f'{k} ({share:.0%})' for k, share in likeliest)}"
    if moves := facts["prior_sensitivity"]:
        yield ""
        yield _sensitivity_columns(moves, beta_and_reach)


def _shares_text(model: "Model", facts: dict[str, Any]) -> _Text:
    """Of the metrics, and of the features. A spectrum counts as one feature, and is left out if it is the only one."""
    relevance = dict(facts["feature_relevance"] or {})
    if facts["spectrum"] and relevance:
        schema = model.training.schema
        whole = sum(relevance.pop(schema.features[place].name) for place in schema.spectrum)
        relevance = relevance and dict(sorted((relevance | {"(spectrum)": whole}).items(), key=lambda item: -item[1]))
    for heading, parts in (("metric", facts["metric_shares"] or {}), ("feature", relevance)):
        if shares := list(parts.items())[:_MOST_LISTED]:
            names, values = zip(*shares, strict=True)
            bars = ["█" * round(30 * value) for value in values]
            yield ""
            yield {heading: names, "share": [round(value, 3) for value in values], "": bars}


def _spectrum_text(spectrum: dict[str, Any]) -> _Text:
    yield ""
    yield "Relevance of the wavelengths:" if spectrum["learned"] else "Contrast of the classes along the spectrum:"
    yield _curve(spectrum["wavelengths"], spectrum["relevance"])
    if bands := spectrum["bands"]:
        yield ""
        yield {
            "band": [f"{band['from']:g} to {band['to']:g}" for band in bands],
            "peak": [f"{band['peak']:g}" for band in bands],
            "share": [round(band["share"], 3) for band in bands],
        }


def _sensitivity_columns(moves: list[dict[str, Any]], parameters: list[str]) -> dict[str, Any]:
    def mean(move: dict[str, Any], name: str) -> str:
        return "-" if move["unsound"] else f"{shown(move['means'][name])} ({move['shifts'][name]:+z.1f} sd)"

    changes = [move["log_evidence_change"] for move in moves]
    return {
        "prior sensitivity": [f"{move['bound']} {shown(move['from'])} to {shown(move['to'])}" for move in moves],
        **{f"mean {name}": [mean(move, name) for move in moves] for name in parameters},
        "log evidence": ["-" if change is None else f"{change:+z.2f}" for change in changes],
        "": [f"refit: {move['unsound']}" if move["unsound"] else "" for move in moves],
    }


def _histogram(draws: Any) -> str:
    import numpy as np

    low, high = draws.min().item(), draws.max().item()
    width = -(-(high - low + 1) // _BINS) if isinstance(low, int) else None
    counts = np.histogram(draws, np.arange(low, high + width + 1, width) if width else _BINS)[0]
    return f"{shown(low):>9} {_bars(counts)} {shown(high)}"


def _curve(wavelengths: list[float], heights: list[float]) -> str:
    import numpy as np

    bins = min(_CURVE_BINS, len(heights))
    totals, counts = (np.histogram(wavelengths, bins, weights=weights)[0] for weights in (heights, None))
    return f"{wavelengths[0]:g} {_bars(totals / np.maximum(counts, 1))} {wavelengths[-1]:g}"


def _bars(heights: Any) -> str:
    return "".join(_BARS[math.ceil(height / (heights.max() or 1) * (len(_BARS) - 1))] for height in heights)


def _some(items: list[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED:,} more" * (len(items) > _MOST_LISTED)


def _pairs(figures: dict[str, float]) -> str:
    return ", ".join(
        f"{name} = {value:.6g}" if name == "log" else f"{name} = {shown(value)}" for name, value in figures.items()
    )
