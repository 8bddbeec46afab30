"""Turn a function that takes option groups into one that Typer can call."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import typer

from knnbayes.cli.config import config_text
from knnbayes.cli.console import reporting
from knnbayes.settings import resolve_seed


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for that group's options. Each command has the group `Common`."""
    own = inspect.signature(function).parameters
    groups = {name: part.annotation for name, part in own.items() if is_dataclass(part.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    flat = [inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    flat += [part for name, part in own.items() if name not in groups]
    flat += [part for parts in members.values() for part in parts.values()]

    @functools.wraps(function)
    def run(ctx: typer.Context, **values: Any) -> None:
        if values["seed"] is None and values.get("checkpoint"):
            from knnbayes.store.checkpoint import stored_seed

            values["seed"] = stored_seed(values["checkpoint"])
        values["seed"] = resolve_seed(values["seed"])
        if values["print_config"]:
            print(config_text(ctx, values), end="")
            return
        built = {name: own[name].annotation(**{key: values.pop(key) for key in members[name]}) for name in groups}
        with reporting(built["common"].quiet):
            function(**values, **built)

    signature = inspect.Signature([part.replace(kind=inspect.Parameter.KEYWORD_ONLY) for part in flat])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return run
