"""A fleet's flights as the referee sees them, and as the smooth signals that a peer should be given."""

import importlib.util
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import tomllib


@dataclass(frozen=True)
class Fleet:
    folder: Path  # holds fleet.toml, train/ and test/
    referee_path: Path

    @cached_property
    def referee(self):
        sys.dont_write_bytecode = True  # the reference folder is not ours to write in
        spec = importlib.util.spec_from_file_location("referee", self.referee_path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    @cached_property
    def channels(self):
        return tomllib.loads((self.folder / "fleet.toml").read_text())["channels"]

    @cached_property
    def sensor_of(self):
        """Each channel's sensor, numbered as the referee numbers them."""
        return pd.factorize(np.array([spec["sensor"] for spec in self.channels.values()]))[0]

    def columns(self, *kinds):
        return [column for column, spec in enumerate(self.channels.values()) if spec["kind"] in kinds]

    def flights(self, split):
        return [pd.read_csv(path) for path in sorted((self.folder / split).glob("*.csv"))]

    def cases(self, split):
        """Each pattern and flight, as (pattern, file name, complete table, gappy table)."""
        return self.referee.cases(self.folder / split, self.channels)

    def kept(self, pattern, rows, rng):
        """A fresh draw [rows, channels] of one of the referee's patterns."""
        return self.referee.sensor_mask(pattern, rows, self.sensor_of.max() + 1, rng)[:, self.sensor_of]

    def signals(self, table):
        """Values [rows, channels] with angles unwrapped, quaternion signs aligned and position in metres.

        No row depends on a later one, so a live peer may use them.
        """
        values = table[list(self.channels)].to_numpy(float, copy=True)
        for column in self.columns("angle"):
            seen = ~np.isnan(values[:, column])
            values[seen, column] = np.unwrap(values[seen, column], period=360)
        if parts := self.columns("quaternion"):
            cells = np.ix_(~np.isnan(values[:, parts]).any(1), parts)
            flips = (values[cells][1:] * values[cells][:-1]).sum(1) < 0
            values[cells] *= np.where(np.append(0, flips.cumsum()) % 2, -1, 1)[:, None]
        return values * self.per_unit(table)

    def table(self, signals, gappy):
        """The gappy table, with its empty cells taken from filled signals."""
        return gappy.fillna(pd.DataFrame(signals / self.per_unit(gappy), columns=list(self.channels)))

    def per_unit(self, table):
        factors, (latitude,) = np.ones(len(self.channels)), self.columns("latitude")
        first_deg = table[list(self.channels)[latitude]].dropna().iloc[0]
        factors[latitude] = self.referee.METRES_PER_DEGREE
        factors[self.columns("longitude")] = self.referee.METRES_PER_DEGREE * np.cos(np.radians(first_deg))
        return factors
