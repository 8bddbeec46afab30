"""`knnbayes summary`."""

import gzip
import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TextIO

from typer import Argument

import knnbayes
from knnbayes.cli.console import visible
from knnbayes.cli.options import Common, TableOutput, option, taken
from knnbayes.cli.output import check_outputs, console, rich_table, shown, text_output, write_blocks
from knnbayes.findings import with_flags
from knnbayes.settings import Reading
from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError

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
_ROW_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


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
    kind = _output_kind(output, format, several=len(model_file) > 1 or bool(test))
    check_outputs([output], [*model_file, test, common.config])

    models = [knnbayes.load(path) for path in model_file]
    facts = knnbayes.compare(models, test, **taken(options, Reading)) if test or models[1:] else models[0].summary()
    if isinstance(facts, dict):
        facts |= {key: list(map(with_flags, facts[key])) for key in ("notes", "warnings")}
    if isinstance(facts, list) and kind == "rows":
        write_blocks([{key: [row[key] for row in facts] for key in facts[0]}], TableOutput(output, verbatim=False))
        return
    with _text_stream(output) as stream:
        if kind == "json":
            print(json.dumps(facts, indent=2, allow_nan=False), file=stream)
        elif isinstance(facts, dict):
            _print_model(models[0], facts, _Printer(stream))
        else:
            _print_comparison(facts, _Printer(stream))


def _output_kind(output: Path | None, format: str, several: bool) -> str:
    """The format that was asked for, unless the suffix names "json", or one that holds "rows"."""
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix if output else ""
    if suffix not in _ROW_SUFFIXES:
        return "json" if suffix == ".json" else format
    if not several:
        raise InputError(f"one model's summary is not a single table, so it cannot be {suffix}: use .json or .txt")
    return "rows"


@contextmanager
def _text_stream(output: Path | None) -> Iterator[TextIO]:
    if output is None or output.suffix.lower() != ".gz":
        with text_output(output) as stream:
            yield stream
        return
    text = io.StringIO()
    yield text
    with replacing(output) as file:
        file.write(gzip.compress(text.getvalue().encode(), mtime=0))


class _Printer(NamedTuple):
    stream: TextIO

    def line(self, text: str = "") -> None:
        print(visible(text), file=self.stream)

    def table(self, columns: dict[str, Any]) -> None:
        console(self.stream).print(rich_table(columns))


def _print_comparison(rows: list[dict[str, Any]], out: _Printer) -> None:
    def estimates(key: str, decimals: int) -> list[str]:
        parts = [[f"{row[name]:.{decimals}f}" for name in (key, f"{key}_se") if row[name] is not None] for row in rows]
        return [" ± ".join(numbers) or "-" for numbers in parts]

    columns: dict[str, Any] = {
        key: [row[key] for row in rows] for key in ("file", "model", "rows", "error", "brier") if key in rows[0]
    }
    if "rows" not in columns:
        columns["log evidence"] = estimates("log_evidence", 2)
        columns["log Bayes factor"] = estimates("log_bayes_factor", 2)
        columns["Bayes factor"] = [row["bayes_factor"] for row in rows]
    out.table(columns | {"log score": estimates("log_score", 3), "gap": estimates("log_score_gap", 3)})
    out.line()
    out.line("The log score is the mean log probability of a label that the model has not seen. Higher is better.")
    out.line("Each model is compared with the best one, on the same rows. A standard error follows each ±.")
    if nulls := [row["null_log_evidence"] for row in rows if row["null_log_evidence"] is not None]:
        out.line(f"If the labels had nothing to do with the features, the log evidence would be {nulls[0]:.2f}.")


def _print_model(model: "Model", facts: dict[str, Any], out: _Printer) -> None:
    from knnbayes.pipeline.held_out import held_out_sentences

    classes = [f"{name} ({rows:,})" for name, rows in zip(facts["classes"], facts["class_rows"], strict=True)]
    out.line(f"Model {facts['model']}, method {facts['method']}, seed {facts['seed']}")
    out.line(f"{facts['rows']:,} rows; features: {_some(facts['features'])}")
    out.line(f"Classes: {_some(classes)}")
    out.line(f"model_id {facts['model_id']}, training_id {facts['training_id']}")
    for sentence in held_out_sentences(facts["held_out"]):
        out.line(sentence)
    if facts["draws"]:
        _print_posterior(model, facts, out)
    if facts["calibration"]:
        out.line(f"Calibration slope: {shown(facts['calibration']['slope'])}")
    _print_shares(model, facts, out)
    if facts["spectrum"]:
        _print_spectrum(facts["spectrum"], out)
    out.line()
    evidence = {
        key: facts[key] for key in ("log_evidence", "log_evidence_se", "null_log_evidence") if facts["log_evidence"]
    }
    figures = facts["figures"] | evidence
    if figures:
        out.line(f"Figures: {_pairs(figures)}")
    for text in facts["notes"] + [f"Warning: {warning}" for warning in facts["warnings"]]:
        out.line(text)


def _print_posterior(model: "Model", facts: dict[str, Any], out: _Printer) -> None:
    parameters = facts["parameters"]
    headings = {"mean": "mean", "sd": "sd", "lower": "2.5%", "upper": "97.5%"}
    if not facts["independent_draws"]:
        headings |= {"ess": "ESS", "rhat": "R-hat"}
    headings["mcse"] = "Monte Carlo error"
    out.line()
    out.table(
        {"parameter": list(parameters)}
        | {heading: [row[key] for row in parameters.values()] for key, heading in headings.items()}
    )
    if facts["independent_draws"]:
        with_log_z = (
            " The Monte Carlo error includes that of the normalising constant."
            if "path_error" in facts["figures"]
            else ""
        )
        out.line(f"These come from {facts['chains'] * facts['draws']:,} independent draws from a grid.{with_log_z}")
    else:
        out.line(f"These come from {facts['chains']} chains of {facts['draws']:,} draws.")
    out.line()
    beta_and_reach = list(parameters)[:2]
    draws = model.draws
    for name in beta_and_reach:
        out.line(f"{name:<5}{_histogram(draws[name])}")
    out.line()
    out.line(f"Maximum pseudo-likelihood: {_pairs(facts['max_pseudo_likelihood'])}")
    if facts["k_posterior"]:
        likeliest = sorted(facts["k_posterior"].items(), key=lambda item: -item[1])[:6]
        out.line(f"Likeliest k: {', '.join(f'{k} ({share:.0%})' for k, share in likeliest)}")
    if moves := facts["prior_sensitivity"]:
        out.line()
        out.table(_sensitivity_columns(moves, beta_and_reach))


def _print_shares(model: "Model", facts: dict[str, Any], out: _Printer) -> None:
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
            out.line()
            out.table({heading: names, "share": [round(value, 3) for value in values], "": bars})


def _print_spectrum(spectrum: dict[str, Any], out: _Printer) -> None:
    out.line()
    out.line("Relevance of the wavelengths:" if spectrum["learned"] else "Contrast of the classes along the spectrum:")
    out.line(_curve(spectrum["wavelengths"], spectrum["relevance"]))
    if bands := spectrum["bands"]:
        out.line()
        out.table(
            {
                "band": [f"{band['from']:g} to {band['to']:g}" for band in bands],
                "peak": [f"{band['peak']:g}" for band in bands],
                "share": [round(band["share"], 3) for band in bands],
            }
        )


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
