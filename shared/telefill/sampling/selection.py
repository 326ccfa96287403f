"""The corridors of all of a vehicle's channels: the one sampler behind `sample`, `thin` and `Sampler`."""

import math
from collections.abc import Sequence
from typing import Any

from telefill.channels import Schema
from telefill.kinds import LARGEST_VALUE, SMALLEST_QUATERNION
from telefill.sampling.corridor import Corridor, corridor_for
from telefill.sampling.parcel import Bound, Kept, bound_of, shortened
from telefill.wire import Value


class Selection:
    """Readings of one unbroken clock go in, and those to be sent gather in `kept`."""

    def __init__(self, schema: Schema, max_silence_us: int, *, rounded: bool, scale: float = 1.0) -> None:
        self.schema = schema
        self.kept: list[Kept] = []
        self.corridors: list[Corridor[Any]] = []
        self._alone: list[Corridor[Any] | None] = [None] * len(schema)
        self._together: list[tuple[Corridor[Any], list[int]]] = []
        for quantity in schema.quantities:
            corridor = corridor_for(
                bound_of(quantity, schema, scale), max_silence_us, self.kept, rounded=rounded
            )
            self.corridors.append(corridor)
            if len(quantity.columns) > 1:
                self._together.append((corridor, quantity.columns))
            else:
                self._alone[quantity.columns[0]] = corridor

    @property
    def spacing_us(self) -> int:
        return round(shortened(min([corridor.spacing_us for corridor in self.corridors])))

    def add(self, time_us: int, columns: Sequence[int], values: Sequence[Value]) -> bool:
        """False if any of the readings came too late to be covered, or twice."""
        alone, parts, in_time = self._alone, {}, True
        for column, value in zip(columns, values, strict=True):
            if (corridor := alone[column]) is None:
                parts[column] = value
            elif type(value) is float and not -LARGEST_VALUE < value < LARGEST_VALUE:
                in_time &= self._pass_through(corridor, time_us, [value])
            elif not corridor.add(time_us, value):
                in_time = False
        for corridor, members in self._together if parts else ():
            reading: Any = tuple(map(parts.get, members))
            if None in reading or not (size := math.hypot(*reading)) < LARGEST_VALUE:
                in_time &= self._pass_through(corridor, time_us, reading)
            elif size <= (SMALLEST_QUATERNION if len(reading) == 4 else 0):
                corridor.interrupt()  # no fix yet, which a receiver would not use either
            elif not corridor.add(time_us, reading):
                in_time = False
        return in_time

    def cut(self) -> None:
        for corridor in self.corridors:
            corridor.cut()

    def rescale(self, scale: float) -> None:
        for corridor, quantity in zip(self.corridors, self.schema.quantities, strict=True):
            if corridor.bound.tolerance:
                corridor.change_bound(bound_of(quantity, self.schema, scale))

    def take(self) -> list[Kept]:
        kept = self.kept.copy()
        self.kept.clear()
        return kept

    def _pass_through(self, corridor: Corridor[Any], time_us: int, reading: Sequence[Value | None]) -> bool:
        """No line can stand for an absurd or incomplete reading, so it is sent as it is."""
        for name, value in zip(corridor.bound.names, reading, strict=True):
            if value is not None:
                if time_us < corridor.newest_us:
                    return False
                corridor.interrupt()
                corridor.newest_us = time_us
                self.kept.append(Kept(Bound((name,), "exact", 0.0), time_us, (value,), 0))
        return True
