"""What validation found, as a table for the terminal."""

import math

from telefill.bundle import Manifest, Outcome
from telefill.channels import Schema
from telefill.text import aligned
from telefill_ground.training.comparison import Comparison

_RIVALS = {"first": "incumbent", "second": "candidate", "neither": "neither"}


def outcome_table(manifest: Manifest) -> str:
    """A line per quantity: the method in use, and the model's error beside the best plain one."""
    schema = Schema(manifest.channels)
    units = _units(schema)
    lines = [
        ["channel", "unit", "dense uses", "model error", "best plain", "live uses", "model error", "holding"]
    ]
    for quantity in schema.quantities:
        name = schema.names[quantity.columns[0]]
        validation = manifest.validation.get(name)
        unit = units[quantity.name]
        if validation:
            lines.append([quantity.name, unit, *_cells(validation.bridged), *_cells(validation.live)])
        elif schema.channels[name].kind == "discrete":
            lines.append([quantity.name, unit, "hold", "", "", "hold", "", ""])
        else:
            lines.append([quantity.name, unit, "default", "too few samples", "", "default", "", ""])
    return aligned(lines)


def comparison_table(comparison: Comparison, manifest: Manifest) -> str:
    """A line per quantity: the incumbent's and the candidate's errors, and which is better."""
    units = _units(Schema(manifest.channels))
    lines = [["channel", "unit", "dense before", "after", "live before", "after", "change", "better"]]
    for name, (dense, live, change) in comparison.quantities.items():
        errors = [f"{error:.3g}" for error in (*dense, *live)]
        lines.append([name, units[name], *errors, str(change), _RIVALS[change.winner]])
    for name, expected in comparison.unjudged.items():
        lost = [f"too few samples: {math.expm1(expected):+.1%} expected", _RIVALS["first"]]
        lines.append([name, units[name], "", "", "", "", *(lost if expected else ["too few samples", ""])])
    overall = comparison.overall
    return aligned([*lines, ["overall", "", "", "", "", "", str(overall), _RIVALS[overall.winner]]])


def verdict(comparison: Comparison) -> str:
    overall = comparison.overall
    opening = {
        "first": "The incumbent is better",
        "second": "The candidate is better",
        "neither": "Neither is clearly better, so the incumbent stays",
    }[overall.winner]
    before, after = comparison.coverage
    return (
        f"{opening}: the error changes by {overall}. "
        f"The 90% band held {before:.0%} of the true values before, and {after:.0%} after."
    )


def _units(schema: Schema) -> dict[str, str]:
    return {
        each.name: each.error_unit or schema.channels[schema.names[each.columns[0]]].unit or ""
        for each in schema.quantities
    }


def _cells(outcome: Outcome) -> list[str]:
    model = outcome.errors["model"]
    plain = min(error for method, error in outcome.errors.items() if method != "model")
    change = f" ({model / plain - 1:+.0%})" if plain > 0 else ""
    return [outcome.method, f"{model:.3g}{change}", f"{plain:.3g}"]
