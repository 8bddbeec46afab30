"""Users' YAML files, with every value kept as the text that was typed: `no` stays a word and `01` keeps its zero."""

from pathlib import Path
from typing import Any

import yaml

from knnbayes.support.errors import InputError

_MOST_BYTES = 10_000_000
_MOST_VALUES = 2_000_000


def read_mapping(path: Path, expected: str) -> dict[str, Any]:
    """Nested dicts and lists of text, with None for an empty value. `expected` says what the file should hold."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"{path} has more than {_MOST_BYTES:,} bytes, and should hold {expected}")
        root = yaml.compose(content, yaml.SafeLoader)
        mapping = {} if root is None else _plain(root, path, iter(range(_MOST_VALUES)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML text in UTF-8 or UTF-16: save it as UTF-8") from error
    except (RecursionError, StopIteration):
        raise InputError(f"{path} is nested or repeated beyond reason, and should hold {expected}") from None
    if not isinstance(mapping, dict):
        raise InputError(f"{path} should hold {expected}")
    return mapping


def _plain(node: yaml.Node, path: Path, allowance: Any) -> Any:
    next(allowance)
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, path, allowance) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: each key must be one word, given once")
        mapping[key.value] = _plain(value, path, allowance)
    return mapping
