"""Reading the marks of a table that `thin` wrote."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from telefill.arrays import Floats, Ints
from telefill.channels import Channel, Schema
from telefill.errors import TelefillError
from telefill.samples import MARK_SIZE
from telefill.sampling import marks
from telefill.sampling.bounded import mark_of
from telefill.sampling.parcel import Bound, Parcel, described_by, is_understood
from telefill.table import Column, Table, has_value

log = logging.getLogger(__name__)


class TableMarks(NamedTuple):
    cells: Floats  # [rows, channels, MARK_SIZE]
    sender_of_row: Ints  # in order of first appearance; -1 where a row has no marks


class Thinned:
    """The marks column, with its channels named as the table's other columns are."""

    def __init__(self, column: Column, table: Table) -> None:
        self._rows = len(column)
        self._parcels: dict[int, Parcel] = {}
        spellings = {name.casefold(): name for name in table.columns}
        for row in np.flatnonzero(has_value(column)).tolist():
            try:
                self._parcels[row] = marks.parse(column[row], 0, None)
            except TelefillError as error:
                raise TelefillError(f"row {row + 1}: {error}") from error
        self._bounds: dict[Bound, Bound] = {}
        for bound in {kept.bound: None for parcel in self._parcels.values() for kept in parcel.kept}:
            names = [
                name if name in table.columns else spellings.get(name.casefold(), "") for name in bound.names
            ]
            if all(names):
                self._bounds[bound] = msgspec.structs.replace(bound, names=tuple(names))
            else:
                log.warning(
                    "%s is marked but not all there, so no tolerance holds for it", "+".join(bound.names)
                )

    @property
    def rate_hz(self) -> float:
        return max((parcel.header.rate_hz for parcel in self._parcels.values()), default=0.0)

    def channels(self, stated: Mapping[str, Channel]) -> dict[str, Channel]:
        """The kinds that the table was thinned with, wherever `stated` leaves them open."""
        return {
            name: each
            for bound in self._bounds.values()
            for name, each in described_by(bound, stated).items()
        }

    def marks(self, schema: Schema) -> TableMarks | None:
        for bound in self._bounds.values():
            if not is_understood(bound, schema):
                raise TelefillError(
                    f"{'+'.join(bound.names)} was thinned as '{bound.geometry}', unlike in the "
                    "config or model, so its tolerance would not hold; thin it again with the same kinds"
                )
        columns = {bound: [schema.index[name] for name in mine.names] for bound, mine in self._bounds.items()}
        cells, sender_of_row = np.zeros((self._rows, len(schema), MARK_SIZE)), np.full(self._rows, -1)
        senders: dict[int, int] = {}
        for row, parcel in self._parcels.items():
            sender_of_row[row] = senders.setdefault(parcel.header.sender, len(senders))
            for kept in parcel.kept:
                for column in columns.get(kept.bound, ()):
                    cells[row, column] = mark_of(kept, parcel, understood=True)
        return TableMarks(cells, sender_of_row) if senders else None
