"""The sampler beside its baselines on each fleet's test/ flights, all held to the same worst error.

Wire bytes are the payload plus 64 a message. Baselines send plain JSON, one message per instant with
the log's own digits, or telefill's frame, with their corridor narrowed by its rounding. telefill's
errors are those of `fill` and of `Stream`, with the fleet's model. Run `accuracy` first.
"""

import json
import time

import numpy as np

from common import FLEETS, against, fleet_flights, markdown, parser, publish
from sending import baselines
from telefill import Model, Sampler, Stream, fill, guess, thin
from telefill.arrays import microseconds
from telefill.filler import Filler
from telefill.graph import BAND_STDS
from telefill.samples import Queries, Samples
from telefill.sampling import frame
from telefill.sampling.budget import wire_bytes
from telefill.sampling.parcel import Header, Kept, bound_of

SHARE_OF_VALUES, US_PER_ROW = 0.2, 50
FEWER_BYTES = {"matrice": 6, "amovfly": 4, "dji": 4, "ecomapper": 4}
DELAYS = {
    "Full rate": "None",
    "Best fixed rate": "Its period",
    "Deadband": "None",
    "Swinging door": "`max_silence_s`",
    "telefill": "`max_silence_s`",
}


def as_messages(flight):
    rows = np.stack([flight.time_s, *flight.columns.values()], 1).tolist()
    return [
        {name: x for name, x in zip(["timestamp", *flight.columns], row, strict=True) if x == x}
        for row in rows
    ]


def stacked(columns, schema, end=""):
    return np.stack([columns[name + end] for name in schema.names], 1)


def json_bytes(flight, kept, schema):
    payloads = []
    for message, row in zip(as_messages(flight), kept, strict=True):
        if fields := {name: message[name] for name, sent in zip(schema.names, row, strict=True) if sent}:
            payloads.append(json.dumps({"timestamp": message["timestamp"], **fields}, separators=(",", ":")))
    return wire_bytes(payloads)


def frame_bytes(flight, kept, schema, config):
    frames, values = {}, stacked(flight.columns, schema)
    span_us = int(microseconds(2 * config.max_silence_s))
    for quantity in schema.quantities:
        bound, rows = bound_of(quantity, schema), np.flatnonzero(kept[:, quantity.columns[0]])
        times_us = microseconds(flight.time_s[rows]).tolist()
        for row, time_us, before_us in zip(rows, times_us, times_us[:1] + times_us, strict=False):
            sample = Kept(bound, time_us, tuple(values[row, quantity.columns].tolist()), time_us - before_us)
            frames.setdefault(time_us // span_us, []).append(sample)
    header = Header(max_silence_us=span_us // 2, rate_hz=config.rate_hz, spacing_us=100_000)
    return wire_bytes(frame.encode(header, samples) for samples in frames.values())


def sample(flight, config, format):
    """Each payload with the time at which it left, and the sampler's counters."""
    sampler, sent = Sampler(config, format=format), []
    for message in as_messages(flight):
        now_s = message["timestamp"]
        while (due_s := sampler.next_due_s) < now_s:
            sent += [(due_s, payload) for payload in sampler.pull(due_s)]
        sent += [(now_s, payload) for payload in sampler.push(message, now_s)]
    return sent + [(now_s, payload) for payload in sampler.flush()], sampler.counters


def longest_wait_s(flight, sent):
    """From a reading to the frame that covers it."""
    ends_s = [max(each.time_us for each in frame.decode(payload).kept) / 1e6 for _, payload in sent]
    left_s = np.array([now_s for now_s, _ in sent])[np.searchsorted(ends_s, flight.time_s - 1e-7)]
    return (left_s - flight.time_s).max()


def received(flight, sent, config, model, schema):
    """What the stream's filler makes of the frames, at the readings' own times rather than on its grid."""
    stream = Stream(model=model, config=config)
    for now_s, payload in sent:
        stream.push("v", payload, now_s)
    samples = Samples(schema, [segment.buffer.track() for segment in stream.vehicles["v"].segments])
    time_us = microseconds(flight.time_s)
    track = np.searchsorted([each.buffer.times_us[-1] for each in stream.vehicles["v"].segments], time_us)
    queries = Queries(track, time_us, time_us + microseconds(config.stream_delay_s()))
    return Filler(schema, config, config.rate_hz, model).fill(samples, queries, snap=False)


def in_tolerances(values, flight, schema):
    tolerances = [channel.tolerance for channel in schema.channels.values()]
    truth = stacked(flight.columns, schema)
    return np.where(np.isnan(values) & ~np.isnan(truth), np.inf, schema.error(values, truth)) / tolerances


def us_per_row(flights, config, format):
    script, best_s = [as_messages(flight) for flight in flights], np.inf
    for _ in range(3):
        started_s = time.process_time()
        for messages in script:
            sampler = Sampler(config, format=format)
            for message in messages:
                sampler.push(message, message["timestamp"])
        best_s = min(best_s, time.process_time() - started_s)
    return best_s / sum(map(len, script)) * 1e6


def measure(args, fleet):
    config, flights = fleet_flights(args, fleet, args.split)
    model, schema = Model(args.out / "test" / fleet / "model.tfm"), guess.complete(config.channels, {})
    hours = sum(np.ptp(flight.time_s) for flight in flights) / 3600
    count = sum((~np.isnan(stacked(flight.columns, schema))).sum() for flight in flights)
    column, in_json = {}, {}
    for name, method in baselines.METHODS.items():
        kept = method(flights, schema, config, rounded=False)
        in_json[name] = sum(json_bytes(*pair, schema) for pair in zip(flights, kept, strict=True))
        rounded = method(flights, schema, config, rounded=True)
        framed = sum(frame_bytes(*pair, schema, config) for pair in zip(flights, rounded, strict=True))
        share = sum(each.sum() for each in kept) / count
        column[name] = f"{share:.0%}; {in_json[name] / hours / 1e3:,.0f}; {framed / hours / 1e3:,.0f}"

    runs = {format: [sample(flight, config, format) for flight in flights] for format in ("json", "frame")}
    size = {format: sum(counters.wire_bytes_out for _, counters in run) for format, run in runs.items()}
    share = {format: sum(counters.values_out for _, counters in run) / count for format, run in runs.items()}
    column["telefill"] = (
        f"{share['json']:.0%}; {size['json'] / hours / 1e3:,.0f}; {size['frame'] / hours / 1e3:,.0f}"
    )
    gain = in_json["Swinging door"] / size["frame"]
    verdict = "target" if gain >= FEWER_BYTES[fleet] else "MISSED"
    column["Times fewer bytes than swinging door in JSON"] = f"{gain:.1f} ({verdict} {FEWER_BYTES[fleet]})"
    column["Share of values sent, JSON or `thin`"] = against(share["json"], SHARE_OF_VALUES)
    column["Share of values sent, frames"] = against(share["frame"], SHARE_OF_VALUES)

    worst, inside, linear = (
        {"files": 0, "frames": 0},
        [],
        [each.kind == "linear" for each in schema.channels.values()],
    )
    for flight, (sent, _) in zip(flights, runs["frame"], strict=True):
        thinned = thin(flight.time_s, flight.columns, config=config)
        filled = fill(thinned.time_s, thinned.columns, model=model).columns
        worst["files"] = max(
            worst["files"], np.nanmax(in_tolerances(stacked(filled, schema), flight, schema))
        )
        rows = received(flight, sent, config, model, schema)
        worst["frames"] = max(worst["frames"], np.nanmax(in_tolerances(rows.values, flight, schema)))
        error = schema.error(rows.values, stacked(flight.columns, schema))
        inside.append(
            np.where(rows.filled & ~np.isnan(error), error <= BAND_STDS * rows.std, np.nan)[:, linear]
        )
    for name, error in worst.items():
        column[f"Worst error in tolerances, {name}"] = against(error, 1)
    inside = np.concatenate(inside)
    column["90% band holds; in the lowest channel"] = (
        f"{np.nanmean(inside):.1%}; {np.nanmean(inside, 0).min():.1%}"
    )
    wait_s = max(
        longest_wait_s(flight, sent) for flight, (sent, _) in zip(flights, runs["frame"], strict=True)
    )
    column["Longest wait for a frame, s"] = against(round(wait_s, 6), 2 * config.max_silence_s, 2)
    for format in ("frame", "json"):
        column[f"Sampler, µs a row, {format}"] = against(us_per_row(flights, config, format), US_PER_ROW, 0)
    return column


def main():
    arguments = parser(__doc__)
    arguments.add_argument("fleets", nargs="*", default=FLEETS)
    arguments.add_argument("--split", choices=["train", "test"], default="test")
    args = arguments.parse_args()
    columns = [measure(args, fleet) for fleet in args.fleets]
    rows = {label: [each[label] for each in columns] for label in columns[0]}
    methods = [[name, delay, *rows.pop(name)] for name, delay in DELAYS.items()]
    publish(
        args, "sampling", markdown(["", *args.fleets], [[label, *cells] for label, cells in rows.items()])
    )
    publish(args, "sampling-baselines", markdown(["", "Delay in JSON", *args.fleets], methods))


if __name__ == "__main__":
    main()
