"""What validation found, as a table for the terminal."""

from telefill.bundle import Manifest, Outcome
from telefill.channels import Schema
from telefill_ground.terminal import aligned


def outcome_table(manifest: Manifest) -> str:
    """A line per quantity: the method in use, and the model's error beside the best plain one."""
    schema = Schema(manifest.channels)
    lines = [
        ["channel", "unit", "dense uses", "model error", "best plain", "live uses", "model error", "holding"]
    ]
    for quantity in schema.quantities:
        name = schema.names[quantity.columns[0]]
        validation = manifest.validation.get(name)
        unit = quantity.error_unit or schema.channels[name].unit or ""
        if validation:
            lines.append([quantity.name, unit, *_cells(validation.bridged), *_cells(validation.live)])
        elif schema.channels[name].kind == "discrete":
            lines.append([quantity.name, unit, "hold", "", "", "hold", "", ""])
        else:
            lines.append([quantity.name, unit, "pchip", "too few samples", "", "hold", "", ""])
    return aligned(lines)


def _cells(outcome: Outcome) -> list[str]:
    model = outcome.errors["model"]
    plain = min(error for method, error in outcome.errors.items() if method != "model")
    change = f" ({model / plain - 1:+.0%})" if plain > 0 else ""
    return [outcome.method, f"{model:.3g}{change}", f"{plain:.3g}"]
