"""The demo's picture: truth, what was sent, and what the edge filled in."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from telefill.arrays import Floats
from telefill.files import replacing
from telefill.graph import BAND_STDS
from telefill.table import Table, has_value
from telefill_ground.demo.outcome import Outcome

PANELS, SHOWN_ROWS = 5, 150
_TRUTH, _LINEAR, _FILLED, _SENT = "#222222", "#999999", "#0072b2", "#d55e00"


def save_plot(path: Path, title: str, truth: Table, sent: Table, outcome: Outcome) -> None:
    """One channel of each sensor, over the stretch where interpolation has most to miss."""
    schema = outcome.schema
    scored = np.where(np.isnan(outcome.error), 0, outcome.linear_error)
    plottable = [
        name
        for name in truth.columns
        if schema.channels[name].kind == "linear" and scored[:, schema.index[name]].any()
    ]
    first_of_sensor = {schema.channels[name].sensor: name for name in reversed(plottable)}
    names = sorted(
        list(dict.fromkeys([*reversed(first_of_sensor.values()), *plottable]))[:PANELS],
        key=schema.names.index,
    )
    names = names or [name for name in truth.columns if not schema.discrete[schema.index[name]]][:PANELS]

    activity = np.sqrt(scored / np.maximum(scored.mean(0), 1e-30)).sum(1)
    start = int(np.convolve(activity, np.ones(min(SHOWN_ROWS, len(activity))), "valid").argmax())
    shown = slice(start, start + SHOWN_ROWS)
    time_s = outcome.time_s[shown]

    figure = Figure(figsize=(11, 1 + 1.8 * len(names)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        filled, band = (
            outcome.filled[shown, schema.index[name]],
            BAND_STDS * outcome.std[shown, schema.index[name]],
        )
        real, received = (
            _points(table, name, time_s[0], time_s[-1], truth.time_s[0]) for table in (truth, sent)
        )
        since_s = time_s - truth.time_s[0]
        axes.plot(*real, color=_TRUTH, linewidth=1, label="truth", zorder=4)
        axes.plot(*received, "o", color=_SENT, markersize=4, label="read and sent", zorder=5)
        axes.plot(*received, "--", color=_LINEAR, linewidth=1, label="linear")
        axes.plot(since_s, filled, color=_FILLED, linewidth=1.8, label="filled")
        axes.fill_between(
            since_s, filled - band, filled + band, color=_FILLED, alpha=0.2, linewidth=0, label="90% band"
        )
        unit = schema.channels[name].unit
        axes.set_ylabel(f"{name} ({unit})" if unit else name, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0)
    panels[-1].set_xlabel("time (s)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)


def _points(table: Table, name: str, start_s: float, end_s: float, zero_s: float) -> tuple[Floats, Floats]:
    rows = has_value(table.columns[name]) & (table.time_s >= start_s) & (table.time_s <= end_s)
    return table.time_s[rows] - zero_s, table.columns[name][rows]
