"""Turn a function that takes option groups into one that Typer can call."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from knnbayes.cli.config import config_text
from knnbayes.cli.console import reporting
from knnbayes.settings import OPTIONS, resolve_seed
from knnbayes.support.errors import InputError

_ONE_FOR_ALL_MODELS = (*OPTIONS, "folds", "repeats", "train_fraction", "train_size", "subgroup", "positive", "costs")


class _PlainFlags:
    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for part in self.get_params(ctx):
            if getattr(part, "is_flag", False):
                part.metavar = ""  # A flag takes no value, so it shows no type.
        super().format_help(ctx, formatter)  # type: ignore[misc]


class Group(_PlainFlags, TyperGroup):
    pass


class Command(_PlainFlags, TyperCommand):
    pass


class ComparingCommand(Command):
    """The last of a repeated option wins, but with a model option here it would seem that both were compared."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [copy.copy(part) for part in self.params if part.name in _ONE_FOR_ALL_MODELS and not part.multiple]
        for part in single:
            part.multiple = True
        parts = {part.name: part for part in (*self.params, *single)}
        given = TyperCommand(self.name, params=list(parts.values())).make_parser(ctx).parse_args(list(args))[0]
        for part in single:
            if len(set(given.get(part.name or "", ()))) > 1 and not ctx.resilient_parsing:
                raise InputError(
                    f"{part.opts[0]} is given twice, but takes one value for all the models: run {self.name} once "
                    "for each value, with the same --seed for the same folds"
                    + ", or see --learning-curve"
                    * str(part.name).startswith("train_")
                )
        return super().parse_args(ctx, args)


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
