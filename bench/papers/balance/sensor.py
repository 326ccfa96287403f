"""`telefill balance` on matrice's training flights, and its virtual sensor on the filled test flights."""

import resource
import time

import numpy as np

from common import TELEFILL, fleet_flights, fleet_folder, markdown, publish, run
from papers.balance.data import split
from telefill import fill
from telefill.derived import Subject
from telefill.table import keep_only
from telefill.virtual import VirtualSensor
from telefill_ground.balance.rarity import find_rarity

BATCH = 100


def main(args):
    folder, model = fleet_folder(args, "matrice"), args.out / "balance" / "current.tfv"
    if not model.exists():
        options = ["--config", folder / "fleet.toml", "-o", model.with_suffix(".csv"), "--virtual", model]
        print(run(*TELEFILL, "balance", folder / "train", "--target", "current", "--minutes", 30, *options))
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{used.ru_utime + used.ru_stime:.0f} CPU s, {used.ru_maxrss // 1024} MB")
    sensor, (config, flights) = VirtualSensor(model), fleet_flights(args, "matrice", "test")
    rarity, lines = find_rarity(split(args, "matrice", 0)[0].targets), []
    for label, stride, delay_s in (("Every row", 1, None), ("1 in 5, dense", 5, 4.5), ("1 in 5, live", 5, 0)):
        rows = []
        for flight in flights:
            read = np.arange(len(flight.time_s)) % stride == 0
            sparse = {name: keep_only(flight.columns[name], read) for name in sensor.inputs}
            filled = fill(flight.time_s, sparse, model=None, config=config, delay_s=delay_s).columns
            cells = zip(*(each.tolist() for each in filled.values()), strict=True)
            rows += [Subject(dict(zip(filled, each, strict=True)), {}) for each in cells]
        started_s = time.process_time()
        for start in range(0, len(rows), BATCH):
            sensor.add_to(rows[start : start + BATCH], config.rate_hz)
        cpu_us = 1e6 * (time.process_time() - started_s) / len(rows)
        truth = np.concatenate([flight.columns["current"] for flight in flights])
        value, std = (np.array([row.fields[sensor.name + end] for row in rows]) for end in ("", "_std"))
        errors, rare = np.abs(value - truth), rarity.holds(truth)
        covered = errors <= 1.645 * std
        shares = [f"{covered.mean():.0%} / {covered[rare].mean():.0%}", f"{cpu_us:.0f}"]
        lines.append([label, f"{errors.mean():.2f} / {errors[rare].mean():.2f}", *shares])
    header = ["Inputs read", "Error in A, all / rare", "Within 1.645 `_std`, all / rare"]
    publish(args, "balance-sensor", markdown([*header, f"CPU µs a row, in batches of {BATCH}"], lines))
