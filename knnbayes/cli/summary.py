"""`knnbayes summary`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

from typer import Argument

from knnbayes.cli.console import visible
from knnbayes.cli.options import Common, option
from knnbayes.cli.output import check_outputs, console, rich_table, shown, text_output

if TYPE_CHECKING:
    from knnbayes.pipeline.model import StoredModel

EXAMPLES = (
    "knnbayes summary train.dnn.h5",
    "knnbayes summary train.dnn.h5 --format json | jq .parameters.beta.mean",
    "knnbayes summary gaussian.h5 step.h5 train.auto.h5",
)
_BARS, _BINS, _MOST_LISTED = " ▁▂▃▄▅▆▇█", 40, 12
_CURVE_BINS = 60


def summary(
    *,
    model_file: Annotated[list[Path], Argument(help="A model file, or several to compare.", metavar="MODEL.h5...")],
    format: Annotated[Literal["table", "json"], option("table is for people, and json for programs.")] = "table",
    output: Annotated[
        Path | None, option("Write here and not to standard output.", "--output", "-o", metavar="FILE")
    ] = None,
    common: Common,
) -> None:
    """Show what a model found, and how far it can be trusted. Or compare several models."""
    check_outputs([output], [*model_file, common.config])

    from knnbayes.pipeline.describe import summarise
    from knnbayes.pipeline.ranking import compare_models
    from knnbayes.store.hdf5 import load_model

    models = [load_model(path) for path in model_file]
    facts = summarise(models[0]) if len(models) == 1 else compare_models(list(map(str, model_file)), models)
    with text_output(output) as stream:
        if format == "json":
            print(json.dumps(facts, indent=2, allow_nan=False), file=stream)
        elif isinstance(facts, dict):
            _print_tables(models[0], facts, stream)
        else:
            _print_comparison(facts, stream)


def _print_comparison(rows: list[dict[str, Any]], stream: TextIO) -> None:
    def estimates(key: str, decimals: int) -> list[str]:
        parts = [[f"{row[name]:.{decimals}f}" for name in (key, f"{key}_se") if row[name] is not None] for row in rows]
        return [" ± ".join(numbers) or "-" for numbers in parts]

    columns = {key: [row[key] for row in rows] for key in ("file", "model")}
    columns["log evidence"] = estimates("log_evidence", 2)
    columns["log Bayes factor"] = estimates("log_bayes_factor", 2)
    columns["Bayes factor"] = [row["bayes_factor"] for row in rows]
    columns["log score"], columns["gap"] = estimates("log_score", 3), estimates("log_score_gap", 3)
    console(stream).print(rich_table(columns))
    print(
        "\nBayes factors and gaps are against the best model. Higher is better, and ± is a standard error.", file=stream
    )
    print("The log score is the mean log probability of a held-out label, and its gap is paired.", file=stream)


def _print_tables(model: "StoredModel", facts: dict[str, Any], stream: TextIO) -> None:
    from knnbayes.pipeline.describe import held_out_sentences

    def line(text: str = "") -> None:
        print(visible(text), file=stream)

    def table(columns: dict[str, Any]) -> None:
        line()
        console(stream).print(rich_table(columns))

    line(f"Model {facts['model']}, method {facts['method']}, seed {facts['seed']}")
    line(f"{facts['rows']:,} rows; features: {_some(facts['features'])}")
    line(f"Classes: {_some([f'{c} ({n:,})' for c, n in zip(facts['classes'], facts['class_rows'], strict=True)])}")
    for sentence in held_out_sentences(facts["held_out"]):
        line(sentence)
    if facts["draws"]:
        rows = facts["parameters"].values()
        headings = {"mean": "mean", "sd": "sd", "lower": "2.5%", "upper": "97.5%", "ess": "ESS", "rhat": "R-hat"}
        table(
            {"parameter": list(facts["parameters"])} | {headings[key]: [row[key] for row in rows] for key in headings}
        )
        line(f"({facts['chains']} x {facts['draws']:,} draws)")
        line()
        for name, draws in model.fitted.classifier.parameter_draws().items():
            line(f"{name:<5}{_histogram(draws)}")
        line()
        line(f"Maximum pseudo-likelihood: {_pairs(facts['max_pseudo_likelihood'])}")
    if facts["k_posterior"]:
        likeliest = sorted(facts["k_posterior"].items(), key=lambda item: -item[1])[:6]
        line(f"Likeliest k: {', '.join(f'{k} ({share:.0%})' for k, share in likeliest)}")
    if facts["calibration"]:
        line(f"Calibration slope: {shown(facts['calibration']['slope'])}")
    if moves := facts["prior_sensitivity"]:
        table(_sensitivity_columns(moves, list(facts["parameters"])))
    relevance = dict(facts["feature_relevance"] or {})
    if facts["spectrum"] and relevance:
        schema = model.training.schema
        whole = sum(relevance.pop(schema.features[place].name) for place in schema.spectrum)
        relevance = relevance and dict(sorted((relevance | {"(spectrum)": whole}).items(), key=lambda item: -item[1]))
    for heading, parts in (("metric", facts["metric_shares"] or {}), ("feature", relevance)):
        if shares := list(parts.items())[:_MOST_LISTED]:
            names, values = zip(*shares, strict=True)
            table({heading: names, "share": [round(v, 3) for v in values], "": ["█" * round(30 * v) for v in values]})
    if spectrum := facts["spectrum"]:
        line()
        line("Relevance of the wavelengths:" if spectrum["learned"] else "Contrast of the classes along the spectrum:")
        line(_curve(spectrum["wavelengths"], spectrum["relevance"]))
        if bands := spectrum["bands"]:
            spans = [f"{band['from']:g} to {band['to']:g}" for band in bands]
            peaks, totals = [f"{band['peak']:g}" for band in bands], [round(band["share"], 3) for band in bands]
            table({"band": spans, "peak": peaks, "share": totals})
    line()
    if facts["figures"]:
        line(f"Figures: {_pairs(facts['figures'])}")
    for text in facts["notes"] + [f"Warning: {warning}" for warning in facts["warnings"]]:
        line(text)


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
