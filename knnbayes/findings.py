"""All that knnbayes has to tell a user is a `Finding`.

A message, here or in an `InputError`, names an option by its keyword in backticks, with any value: `k_max`,
`model=dnn`, `calibrate=False`. A library user reads just that. The command line shows each as its flag.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

_KEYWORD = re.compile(r"`([a-z][a-z_]*)(?:=([^`]*))?`")
_collectors: ContextVar[tuple[list["Finding"], ...]] = ContextVar("collectors", default=())


@dataclass(frozen=True)
class Finding:
    """One thing that knnbayes noticed. Each of its three texts is made of whole sentences."""

    kind: str
    """A short name, which is the same for the same matter whatever its figures, such as `copies`."""
    found: str
    action: str = ""
    """What knnbayes did about it."""
    remedy: str = ""
    """The option that overrules the action, or what else the user can do."""
    columns: tuple[str, ...] = ()
    is_warning: bool = False
    """Whether the user has something to do. Otherwise it is a note."""

    @property
    def message(self) -> str:
        return " ".join(filter(None, (self.found, self.action, self.remedy)))


warning = partial(Finding, is_warning=True)


def tell(*findings: Finding) -> None:
    """Send findings to the `knnbayes` logger, and to every `collected` list that this thread has open."""
    for finding in findings:
        logging.getLogger("knnbayes").log(logging.WARNING if finding.is_warning else logging.INFO, finding.message)
        for collector in _collectors.get():
            collector.append(finding)


@contextmanager
def collected() -> Iterator[list[Finding]]:
    """A list of what is told inside the block, for a model, a prediction or a report to keep."""
    findings: list[Finding] = []
    token = _collectors.set((*_collectors.get(), findings))
    try:
        yield findings
    finally:
        _collectors.reset(token)


def with_flags(message: str) -> str:
    """The message for a user of the command line."""
    return _KEYWORD.sub(lambda match: flag(match[1], match[2]), message)


def flag(keyword: str, value: object = None) -> str:
    """An option as it is typed: --k-max, --model dnn or --no-calibrate."""
    name = keyword.replace("_", "-")
    return {"None": f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}.get(str(value), f"--{name} {value}")
