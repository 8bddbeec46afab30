"""What a fit has to tell its user. It is stored in the model file, and `summary` repeats it."""

from dataclasses import dataclass, field


@dataclass
class Report:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    """Bounds that were chosen and errors that were measured, by name. docs/model-file.md lists them."""
