"""What the edge's watch on its own error costs with a good model, and saves with a wrong one.

Flights go through a Stream at every other row, with the watch and without it. The wrong model is the
fleet's own, shown flights in which every other linear channel has become a random walk of a like size.
Run `accuracy` first.
"""

import numpy as np

from common import FLEETS, fleet_flights, markdown, parser, publish
from telefill import Model, Stream

MOST_ROWS = 2400


def stream_errors(model, table, *, watched):
    """Summed errors [live or dense, channels] on the withheld rows, and when each channel was benched."""
    stream = Stream(model=model, rate_hz=1 / model.manifest.step_s, delay_s=20 * model.manifest.step_s)
    if not watched:
        stream.watch.look = lambda *_: None
    schema, benched_s, rows = stream.channels.schema, {}, []
    truth = np.array([table.columns[name] for name in schema.names]).T[:MOST_ROWS]
    for tick in range(0, len(truth), 2):
        time_s = tick / stream.rate_hz
        stream.push(
            "v", {"timestamp": time_s, **dict(zip(schema.names, truth[tick].tolist(), strict=True))}, time_s
        )
        if tick % 10 == 0:
            rows += stream.pull(time_s)
            for name, streams in stream.watch.report().items():
                if any(each["model_in_use"] < 1 for each in streams.values()):
                    benched_s.setdefault(name, time_s)
    errors = []
    for name in ("live", "dense"):
        fields = [row.fields for row in rows if row.stream == name]
        values = np.array([[each.get(channel, np.nan) for channel in schema.names] for each in fields])
        ticks = [round(each["timestamp"] * stream.rate_hz) for each in fields]
        errors.append(np.nansum(schema.error(values, truth[ticks]), 0))
    return np.array(errors), benched_s


def spoilt(table, names, rng):
    for name in names:
        cells = table.columns[name]
        table.columns[name] = (
            np.nanmean(cells) + np.nanstd(cells) * rng.standard_normal(len(cells)).cumsum() / 10
        )
    return table


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--flights", type=int, default=5)
    args = arguments.parse_args()
    lines = []
    for fleet in FLEETS:
        model, rng = Model(args.out / "test" / fleet / "model.tfm"), np.random.default_rng(0)
        names = list(model.manifest.channels)
        linear = [name for name in names if model.manifest.channels[name].kind == "linear"]
        for changed in ([], linear[::2]):
            tables = [
                spoilt(table, changed, rng)
                for table in fleet_flights(args, fleet, args.split)[1][-args.flights :]
            ]
            watched, benched = zip(
                *(stream_errors(model, table, watched=True) for table in tables), strict=True
            )
            unwatched = sum(stream_errors(model, table, watched=False)[0] for table in tables)
            ratios = (sum(watched) + 1e-12) / (unwatched + 1e-12)
            times_s = [time_s for each in benched for time_s in each.values()]
            lines.append(
                [
                    fleet,
                    "changed" if changed else "as flown",
                    f"{len(times_s)} of {len(tables) * len(names)}",
                    f"{np.median(times_s):.0f}" if times_s else "",
                    *(f"{np.exp(np.log(each).mean()):.3f}" for each in ratios),
                    f"{ratios.max():.3f}",
                ]
            )
            print(*lines[-1], [list(each) for each in benched], flush=True)
    publish(
        args,
        "drift",
        markdown(
            [
                "Fleet",
                "Flights",
                "Channels benched",
                "Median time, s",
                "Error, live",
                "Error, dense",
                "Worst channel",
            ],
            lines,
        ),
    )


if __name__ == "__main__":
    main()
