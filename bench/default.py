"""The model that ships in the package, on fleets and logs that it has not seen.

The referee scores `telefill.fill` with no model given, with its guard and without, beside PCHIP. The other
real logs are scored as `telefill evaluate` scores them. With --holdout no test flight is read.
"""

import contextlib
from unittest.mock import patch

import numpy as np
import pandas as pd

from common import against, markdown, publish
from filling.scoring import MODES, by_quantity, fleets_parser, judge, open_fleet, overall
from telefill import Config, default, fill, load_config
from telefill.graph import BAND_STDS
from telefill.guard import Guard
from telefill_ground.commands.stated import with_stated
from telefill_ground.evaluation.gaps import OURS, Gaps
from telefill_ground.evaluation.study import prepare
from telefill_ground.logs import read_log

TRAINED_ON = "matrice"
MOST_OF_PCHIP, MOST_OF_HOLDING, MOST_KB = 0.97, 1, 500
LOGS = {
    "PX4 quadcopter": "px4/sample.ulg",
    "PX4 mission": "px4/mission1.ulg",
    "ArduPilot": "ardupilot/log171.bin",
    "MAVLink telemetry": "mavlink/small.tlog",
    "Radio telemetry of a wing": "radio/Flik-Wing-2025-04-12-134607.csv",
    "ROS 2": "ros2/going_in_circles1_0.mcap",
}


def filled(fleet, cases, mode, model):
    options = {"config": load_config(fleet.folder / "fleet.toml"), "delay_s": 0 if mode == "live" else None}
    return {
        (pattern, name): fill(gappy["time"], gappy[list(fleet.channels)], model=model, **options).columns
        for pattern, name, _, gappy in cases
    }


def ratios(fleet, work, tables, mode):
    """The referee's own scores, of tables that it is handed instead of reading them."""

    def read_filled(path, _gappy, channels):
        return pd.DataFrame({name: tables[path.parent.name, path.name][name] for name in channels})

    with patch.object(fleet.referee, "read_filled", read_filled):
        return judge(fleet, work, mode)


def band(fleet, cases, tables):
    """The share of hidden true values within the 90% band: over linear channels, and in the worst."""
    names = fleet.referee.of_kind(fleet.channels, "linear")
    inside, hidden = pd.Series(0, names), pd.Series(0, names)
    for pattern, flight, truth, _ in cases:
        table = tables[pattern, flight]
        for name in names:
            error = np.where(table[name + "_filled"] == 1, np.abs(table[name] - truth[name]), np.nan)
            inside[name] += (error <= BAND_STDS * table[name + "_std"]).sum()
            hidden[name] += (~np.isnan(error)).sum()
    shares = inside / hidden
    return f"{inside.sum() / hidden.sum():.1%}; {shares.min():.1%} (`{shares.idxmin()}`)"


def fleet_column(args, name):
    fleet, work = open_fleet(args, name)
    cases, column = list(fleet.cases("test")), {}
    pchip = ratios(fleet, work, filled(fleet, cases, "dense", None), "dense")
    for mode in MODES:
        for guarded in (True, False):
            with contextlib.nullcontext() if guarded else patch.object(Guard, "benched", return_value=None):
                tables = filled(fleet, cases, mode, "default")
            ours, note = ratios(fleet, work, tables, mode), "" if guarded else ", unguarded"
            if mode == "dense":
                share, each = overall(ours) / overall(pchip), by_quantity(ours) / by_quantity(pchip)
                if guarded:
                    column["Score (linear is 1)"] = f"{overall(ours):.3f}"
                    column["PCHIP's score"] = f"{overall(pchip):.3f}"
                aimed = guarded and name != TRAINED_ON
                column[f"Over PCHIP's{note}"] = against(share, MOST_OF_PCHIP) if aimed else f"{share:.3f}"
                worst = f"{each.max():.3f}"
            else:
                score, each = overall(ours), by_quantity(ours)
                column[f"Live (holding is 1){note}"] = against(score, 1) if guarded else f"{score:.3f}"
                worst = against(each.max(), MOST_OF_HOLDING) if guarded else f"{each.max():.3f}"
            column[f"Worst quantity, {mode}{note}"] = f"{worst}, `{each.idxmax()}`"
            if guarded:
                column[f"The band holds, {mode}: pooled; worst"] = band(fleet, cases, tables)
    return column


def log_row(path):
    flight = read_log(path)
    study = prepare({path.name: flight.table}, with_stated(Config(), [flight], None), "default")
    found = [
        (subject.quantity.name, trial.situation, ours / rival, trial.coverage)
        for subject, trials in zip(study.subjects, Gaps(study).trials(), strict=True)
        for trial in trials
        if subject.kind != "discrete" and (rival := trial.errors["pchip"].mean) > 1e-12
        for ours in [max(trial.errors[OURS].mean, 1e-3 * rival)]
    ]
    table = pd.DataFrame(found, columns=["quantity", "situation", "ratio", "coverage"])
    logs = np.log(table["ratio"]).groupby([table["situation"], table["quantity"]]).mean()
    dense, live = (np.exp(logs[situation]) for situation in MODES)
    scores = (f"{np.exp(np.log(each).mean()):.3f}; {each.max():.2f}" for each in (dense, live))
    return [len(live), *scores, f"{table['coverage'].mean():.1%}"]


def main():
    arguments = fleets_parser(__doc__)
    arguments.add_argument("--no-logs", action="store_true", help="score the fleets alone")
    args = arguments.parse_args()
    table = pd.DataFrame({name: fleet_column(args, name) for name in args.fleets})
    size = f"The file takes {against(default.PATH.stat().st_size / 1000, MOST_KB, 0)} kB."
    publish(args, "default", f"{markdown(['', *table], table.reset_index().values)}\n\n{size}")
    if not args.no_logs:
        header = ["Log", "Quantities", "Over PCHIP: all; worst", "Live, over holding: all; worst"]
        rows = [[name, *log_row(args.reference / "data" / "logs" / path)] for name, path in LOGS.items()]
        publish(args, "default-logs", markdown([*header, "The band holds"], rows))


if __name__ == "__main__":
    main()
