"""The keys of a published row."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, TIME_KEY, Schema
from telefill.filler import Rows
from telefill.wire import Fields, Value


class RowLayout:
    """Turns filled rows into messages: the time, then each channel's value, mark and deviation."""

    def __init__(self, schema: Schema) -> None:
        self._keys = [TIME_KEY] + [
            name + end for name in schema.names for end in ("", FILLED_SUFFIX, STD_SUFFIX)
        ]
        self._blank: Fields = dict.fromkeys(self._keys, 0)

    def fields(self, times_s: Iterable[float], rows: Rows) -> Iterator[Fields]:
        """A channel that is left out has no keys, so a row with nothing in it has only its time."""
        keys = self._keys
        cells: list[Value] = [0] * len(keys)
        left_out = np.isnan(rows.values)
        parts = rows.values, rows.filled.view(np.int8), rows.std, np.asarray(left_out.any(1))
        lists: list[list[Any]] = [part.tolist() for part in parts]
        for row, (time_s, values, filled, std, gappy) in enumerate(
            zip(map(float, times_s), *lists, strict=True)
        ):
            cells[0], cells[1::3], cells[2::3], cells[3::3] = time_s, values, filled, std
            fields = self._blank.copy()  # which, unlike a new one, need not grow
            fields.update(zip(keys, cells, strict=True))
            for column in left_out[row].nonzero()[0].tolist() if gappy else ():
                del fields[keys[3 * column + 1]], fields[keys[3 * column + 2]], fields[keys[3 * column + 3]]
            yield fields
