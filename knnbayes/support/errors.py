"""The errors that users can mend."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """A file, option or argument is wrong. The message is one line that names the cause and the remedy."""


class StrictError(InputError):
    """Under `strict`, rows to predict were unlike the training rows."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a package that only an extra installs, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra: run  pip install \".[{extra}]\"  in the knnbayes folder"
        ) from error
