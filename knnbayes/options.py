"""How an option is declared: once, as a field of a group, from which its check, its flag and its keyword all follow.

The command line imports this, so it imports no numerical package.
"""

import difflib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from knnbayes.support.errors import InputError
from knnbayes.support.messages import either

Result = TypeVar("Result")

SHARE = (0, 1)
"""The range of a number that may be neither 0 nor 1."""


class Declaration(NamedTuple):
    kind: type
    """bool, int, float, str, or tuple for a repeatable text. The code that uses any other kind checks it: `list` is
    repeatable, `Path` may be a file, and `object` is a text on the command line."""
    help: str
    allowed: tuple[Any, ...] = ()
    """The choices of a text, or the least and the greatest number."""
    shown: str | None = None
    """The default in words. The command line passes such an option on only if it is given."""
    metavar: str | None = None
    panel: str | None = None
    """Its heading in the help."""


def option(*declaration: Any, default: Any = None, **more: Any) -> Any:
    """A field of a group. The arguments are those of `Declaration`."""
    return field(default=default, metadata={"declaration": Declaration(*declaration, **more)})


def switch(help: str, **more: Any) -> Any:
    """An option that is off unless it is given."""
    return option(bool, help, default=False, **more)


class Options:
    """The base of each group: a frozen dataclass whose fields are all made by `option`."""

    @classmethod
    def declarations(cls: Any) -> dict[str, Declaration]:
        return {part.name: part.metadata["declaration"] for part in fields(cls)}

    def __post_init__(self) -> None:
        for name, declared in self.declarations().items():
            if getattr(self, name) is not None or getattr(type(self), name) is not None:
                self._set(name, _checked(name, getattr(self, name), declared))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def chosen(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(type(self), name)}


def _checked(name: str, value: Any, declared: Declaration) -> Any:
    if declared.kind is bool and not isinstance(value, bool):
        raise InputError(f"`{name}` must be true or false, not {value!r}")
    if declared.kind in (int, float):
        return check_number(name, value, declared.kind, *declared.allowed)
    if declared.kind is tuple:
        return check_texts(name, value) or None
    if declared.allowed:
        check_choice(f"`{name}`", value, declared.allowed)
    elif declared.kind is str:
        if not isinstance(value, str | Real):
            raise InputError(f"`{name}` must be one text or number, not {value!r}")
        return str(value)
    return value


def groups_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The parameters of a function whose types are groups of options."""
    types = {name: part.annotation for name, part in inspect.signature(function).parameters.items()}
    return {name: kind for name, kind in types.items() if inspect.isclass(kind) and issubclass(kind, Options)}


def with_keywords(function: Callable[..., Result]) -> Callable[..., Result]:
    """A parameter whose type is a group stands for its options as keywords, in the signature and in the docstring."""
    groups = groups_of(function)
    signature = inspect.signature(function)
    parameters = [part for name, part in signature.parameters.items() if name not in groups]
    docstring = inspect.cleandoc(function.__doc__ or "")
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()
        docstring += described(group)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        for name, group in groups.items():
            keywords[name] = group(**{key: keywords.pop(key) for key in group.declarations() if key in keywords})
        return function(*arguments, **keywords)

    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__doc__ = docstring
    return call


def described(group: type[Options]) -> str:
    """A line for each option, to end a docstring with."""
    return "".join(f"\n{name}: {help_of(declared)}" for name, declared in group.declarations().items())


def help_of(declared: Declaration) -> str:
    return (
        f"{declared.help} Choose {either(declared.allowed)}."
        if declared.kind is str and declared.allowed
        else declared.help
    )


def check_choice(subject: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{subject} must be {either(choices)}, not {value!r}{suggestion(str(value), choices)}")


def check_number(name: str, value: Any, kind: type, low: float = -math.inf, high: float = math.inf) -> Any:
    """The value of the option of this name as a plain int or float, if it is one and lies in the range."""
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if (low, high) == SHARE and not (is_number and low < value < high):
        raise InputError(f"`{name}` must lie between 0 and 1, not {value!r}")
    if not (is_number and low <= value <= high):
        ends = [f"{end:,}" if isinstance(end, int) and end < 1e12 else f"{end:.3g}" for end in (low, high)]
        raise InputError(
            f"`{name}` must be a {'whole ' * (kind is int)}number from {ends[0]} to {ends[1]}, not {value!r}"
        )
    return kind(value)


def check_texts(name: str, values: Any) -> tuple[str, ...]:
    """What a repeatable option takes in the library: one text or number, or several."""
    values = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not all(isinstance(value, str | Real) for value in values):
        raise InputError(f"`{name}` must be a text, a number or a list of them, not {values!r}")
    return tuple(map(str, values))


def suggestion(word: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {match!r}?)" for match in difflib.get_close_matches(word.lower(), list(known), 1))
