"""Fine-tuning on real flights, against the incumbent and against training afresh with the same steps.

The incumbent trains on the first half of each fleet's train/ flights, by name. The second half are the new
flights, at their full rate and with only every fifth row. Every model is then compared with the incumbent
on the fleet's test/ flights, at their full rate. Models are kept in --out, so a run can resume.
"""

import json
import time

import numpy as np

from common import FLEETS, fleet_flights, markdown, parser, publish
from telefill import Model
from telefill.bundle import load_bundle
from telefill.channels import Schema
from telefill.segments import split
from telefill_ground.training.comparison import compare
from telefill_ground.training.examples import Flights
from telefill_ground.training.pipeline import Options, train
from telefill_ground.training.retraining import retrain

SLOW_STRIDE, TEST_CELLS = 5, 200_000
VERDICTS = {"first": "incumbent", "second": "candidate", "neither": "neither"}


def named(tables, stride=1):
    return {str(n): table.take(np.arange(0, len(table.time_s), stride)) for n, table in enumerate(tables)}


def incumbent_of(args, fleet):
    """The model, the fleet's config, and the flights that are new to it."""
    config, flights = fleet_flights(args, fleet, "train")
    half = len(flights) // 2
    path = args.out / "retraining" / f"{fleet}-incumbent-{args.incumbent_steps}.tfm"
    if not path.exists():
        train(named(flights[:half]), path, config, Options(steps=args.incumbent_steps), started_s=0)
    return Model(path), config, flights[half:]


def questions_on_test(args, fleet, manifest):
    config, tables = fleet_flights(args, fleet, "test")
    schema, gap_limit_s = Schema(manifest.channels), config.gap_limit_s(manifest.rate_hz)
    tracks = [track for table in tables for track in split(table, schema, gap_limit_s).tracks]
    rows = TEST_CELLS // len(schema)
    return Flights(schema, tracks, manifest.step_s).draw(np.random.default_rng(0), rows, pieces=rows // 24)


def measure(args, fleet, stride, afresh):
    name = f"{fleet}-{args.incumbent_steps}-{args.steps}-{stride}-{'afresh' if afresh else 'tuned'}"
    path = args.out / "retraining" / f"{name}.tfm"
    if (cache := path.with_suffix(".json")).exists():
        return json.loads(cache.read_text())
    incumbent, config, new = incumbent_of(args, fleet)
    options, started_s, verdict = Options(steps=args.steps), time.process_time(), ""
    if afresh:
        if not path.exists():
            train(named(new, stride), path, config, options, started_s=0)
        bundle = load_bundle(path)
    else:
        bundle, own = retrain(named(new, stride), incumbent, path, config, options, started_s=0)
        verdict = f"{VERDICTS[own.overall.winner]}, {np.expm1(own.overall.log_ratio):+.1%}"
    cpu_s = time.process_time() - started_s
    found = compare(incumbent.bundle, bundle, questions_on_test(args, fleet, incumbent.manifest))
    result = {"change": str(found.overall), "coverage": found.coverage, "verdict": verdict, "cpu_s": cpu_s}
    cache.write_text(json.dumps(result))
    return result


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--fleets", nargs="+", choices=FLEETS, default=FLEETS)
    arguments.add_argument("--incumbent-steps", type=int, default=1500)
    arguments.add_argument("--steps", type=int, default=300)
    args, rows = arguments.parse_args(), []
    for stride, label in ((1, "full rate"), (SLOW_STRIDE, "a fifth")):
        for fleet in args.fleets:
            tuned, afresh = (measure(args, fleet, stride, afresh) for afresh in (False, True))
            coverage = " to ".join(f"{share:.0%}" for share in tuned["coverage"])
            cells = [tuned["change"], afresh["change"], tuned["verdict"], coverage, f"{tuned['cpu_s']:.0f}"]
            rows.append([fleet, label, *cells])
    header = ["Fleet", "New flights", "Fine-tuned", "Afresh", "`train` said", "In the 90% band", "CPU s"]
    publish(args, "retraining", markdown(header, rows))


if __name__ == "__main__":
    main()
