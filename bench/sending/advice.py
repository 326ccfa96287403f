"""Close the loop of rate advice on real flights, and count samples beside the best fixed rate per sensor.

Each flight is a vehicle of one `Stream`, whose sensors skip rows as it advises. The samples that were
read are then filled at the default delay. A sensor's error is that of its worst quantity, in
tolerances, over every row. Fixed rates, which need not divide the log's, are searched until each
sensor's 95th-percentile error is the same, with the same filler and the sensors out of phase.
Run `accuracy` first. Use --split train to try out a design.
"""

import sys

import numpy as np

from common import FLEETS, against, fleet_flights, markdown, parser, publish
from telefill import AdvisedRates, Model, Stream, guess
from telefill.advising.advice import Advice
from telefill.arrays import microseconds
from telefill.filler import Filler
from telefill.samples import Queries, Samples, Track

TARGET, WORST_TARGET = 0.7, 1.0
SEARCH_STEPS = 9


class Fleet:
    def __init__(self, config, flights, model):
        self.config, self.model = config, model
        self.schema = guess.complete(config.channels, {})
        channels = self.schema.channels.values()
        self.sensors = list(dict.fromkeys(channel.sensor for channel in channels))
        self.sensor_of = np.array([self.sensors.index(channel.sensor) for channel in channels])
        self.tolerances = np.array([channel.tolerance for channel in channels])
        self.times_s = [flight.time_s - flight.time_s[0] for flight in flights]
        self.values = [
            np.stack([flight.columns[name] for name in self.schema.names], 1) for flight in flights
        ]

    def advised(self):
        """Which sensor is read in which row of each flight, and how often a sensor's advice changes."""
        stream, changes = Stream(model=self.model, config=self.config, delay_s=0), 0
        gates = [AdvisedRates() for _ in self.times_s]
        masks = [np.zeros((len(times), len(self.sensors)), bool) for times in self.times_s]
        events = sorted(
            (t, number, row)
            for number, times in enumerate(self.times_s)
            for row, t in enumerate(times.tolist())
        )
        pulled_s = 0.0
        for time_s, number, row in events:
            # As `run` does for a fleet, rows wait a little to be filled together.
            if time_s >= max(stream.next_due_s, pulled_s + 0.2 / self.config.rate_hz):
                pulled_s = time_s
                list(stream.pull(time_s - 1e-6))
                for vehicle, advice in stream.take_advice().items():
                    before = gates[int(vehicle)].in_force(time_s)
                    changes += sum(rate != before.get(sensor) for sensor, rate in advice.rates_hz.items())
                    gates[int(vehicle)].receive(advice, time_s)
            read = masks[number][row] = [gates[number].is_due(sensor, time_s) for sensor in self.sensors]
            cells = zip(self.schema.names, self.values[number][row].tolist(), self.sensor_of, strict=True)
            if any(read):
                fields = {name: value for name, value, sensor in cells if read[sensor]}
                stream.push(str(number), {"timestamp": time_s, **fields}, time_s)
        return masks, changes / len(events) / len(self.sensors) * 100

    def fixed(self, rates_hz):
        masks = []
        for times_s in self.times_s:
            mask = np.ones((len(times_s), len(self.sensors)), bool)
            for place, rate_hz in enumerate(rates_hz):
                gate, start = AdvisedRates(), 1 + place
                advice = Advice(valid_s=1e9, rates_hz={"": rate_hz})
                gate.receive(advice, 0)
                mask[start:, place] = [gate.is_due("", time_s) for time_s in times_s[start:].tolist()]
            masks.append(mask)
        return masks

    def p95(self, masks):
        filler = Filler(self.schema, self.config, self.config.rate_hz, self.model)
        errors = []
        for times_s, values, mask in zip(self.times_s, self.values, masks, strict=True):
            time_us = microseconds(times_s)
            samples = Samples(
                self.schema, [Track(time_us, np.where(mask[:, self.sensor_of], values, np.nan))]
            )
            queries = Queries(0 * time_us, time_us, time_us + microseconds(self.config.stream_delay_s()))
            errors.append(self.schema.error(filler.fill(samples, queries, snap=False).values, values))
        relative = np.concatenate(errors) / self.tolerances
        by_sensor = [
            np.fmax.reduce(relative[:, self.sensor_of == place], 1) for place in range(len(self.sensors))
        ]
        return np.nanquantile(by_sensor, 0.95, axis=1)

    def matching_fixed(self, wanted):
        """By bisection. Its slow end is returned, which if anything has the larger error."""
        slow, fast = np.full((2, len(wanted)), [[0.1 / self.config.max_silence_s], [2 * self.config.rate_hz]])
        for _ in range(SEARCH_STEPS):
            middle = np.sqrt(slow * fast)
            enough = self.p95(self.fixed(middle)) <= wanted
            slow, fast = np.where(enough, slow, middle), np.where(enough, middle, fast)
        return self.fixed(slow)


def measure(fleet):
    masks, changes = fleet.advised()
    errors = fleet.p95(masks)
    ours, theirs = (np.concatenate(each).mean(0) for each in (masks, fleet.matching_fixed(errors)))
    details = zip(fleet.sensors, ours, errors, ours / theirs, strict=True)
    print(*("{} read {:.2f} p95 {:.2f} ratio {:.2f};".format(*each) for each in details), file=sys.stderr)
    return ours.sum() / theirs.sum(), ours.mean(), np.median(errors), changes


def main():
    arguments = parser(__doc__)
    arguments.add_argument("fleets", nargs="*", default=FLEETS)
    arguments.add_argument("--split", choices=["train", "test"], default="test")
    arguments.add_argument("--flights", type=int, help="use only this many")
    args = arguments.parse_args()
    results = []
    for name in args.fleets:
        config, flights = fleet_flights(args, name, args.split)
        model = Model(args.out / "test" / name / "model.tfm")
        with_model, without = (
            measure(Fleet(config, flights[: args.flights], each)) for each in (model, None)
        )
        results.append([*with_model, without[0]])
    ratios, read, errors, changes, plain = np.array(results).T
    rows = [
        [
            "Readings, the fixed rate's being 1",
            *(against(each, WORST_TARGET) for each in ratios),
            against(ratios.mean(), TARGET),
        ],
        ["The same with no model", *(f"{each:.3f}" for each in [*plain, plain.mean()])],
        ["Share of the log's readings taken", *(f"{each:.0%}" for each in read), ""],
        ["Median sensor's 95th-percentile error, in tolerances", *(f"{each:.2f}" for each in errors), ""],
        ["Changes of a sensor's advice per 100 rows", *(f"{each:.1f}" for each in changes), ""],
    ]
    publish(args, "advice", markdown(["", *args.fleets, "Mean"], rows))


if __name__ == "__main__":
    main()
