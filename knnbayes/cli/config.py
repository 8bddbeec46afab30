"""`--config` and `--print-config`: options as YAML, under their long names."""

from pathlib import Path
from typing import Any

import typer

from knnbayes.options import suggestion
from knnbayes.support.errors import InputError

_NOT_SETTINGS = ("config", "print_config", "help")
_OPPOSITES = {"true": "false", "yes": "false", "on": "false", "1": "false"}
_OPPOSITES |= dict.fromkeys(("false", "no", "off", "0"), "true")


def load_config(ctx: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the defaults. They stay text, so they are converted just as typed ones are."""
    if path is None or ctx.resilient_parsing:
        return None
    from knnbayes.support.yamlfile import read_mapping

    parameters = {key: parameter for parameter in _settings(ctx) for key in _keys(parameter)}
    defaults: dict[str, Any] = {}
    for typed, value in read_mapping(path, "options as lines of  name: value").items():
        key = typed.lstrip("-").replace("_", "-")
        if key not in parameters:
            raise InputError(f"{path}: {ctx.command_path} has no option {typed!r}{suggestion(key, parameters)}")
        parameter = parameters[key]
        if value is None:
            continue
        several = parameter.multiple or parameter.nargs < 0
        values = value if isinstance(value, list) and several else [value]
        if not all(isinstance(item, str) for item in values):
            raise InputError(f"{path}: {typed!r} takes {'a list of values' if several else 'one value'}")
        if parameter.name in defaults:
            raise InputError(f"{path}: {typed!r} sets an option that is already set")
        if f"--{key}" in parameter.secondary_opts:
            values = [_OPPOSITES.get(value.lower(), value)]
        defaults[parameter.name] = values if several else values[0]
    ctx.default_map = defaults
    return path


def config_text(ctx: typer.Context, values: dict[str, Any]) -> str:
    """YAML that repeats the run. An option that follows the data is null."""
    import yaml

    def plain(value: Any, is_argument: bool = False) -> Any:
        if isinstance(value, tuple | list):
            return plain(value[0]) if is_argument and len(value) == 1 else [plain(item) for item in value]
        return str(value) if isinstance(value, Path) else value

    settings = {_keys(parameter)[0]: plain(values[parameter.name], parameter.nargs < 0) for parameter in _settings(ctx)}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def _settings(ctx: typer.Context) -> list[Any]:
    return [parameter for parameter in ctx.command.params if parameter.name not in _NOT_SETTINGS]


def _keys(parameter: Any) -> list[str]:
    long_names = [name[2:] for name in (*parameter.opts, *parameter.secondary_opts) if name.startswith("--")]
    return long_names or [parameter.name.replace("_", "-")]
