"""The model that ships in the package. It sees each cell alone, so it serves any channel at any rate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from telefill.arrays import Bools, Floats, Ints
from telefill.graph import NOISE_SIZE, GraphInputs
from telefill.samples import LAST, NEIGHBOURS, NEXT, Neighbours

PATH = Path(__file__).with_suffix(".tfm")
# Until a channel has sent this many samples it shows no shape, and is interpolated.
FEWEST_SAMPLES = 4
# Of their distance from the last one. Neighbours that stray less from the plain line lie on it.
_ROUNDING = 1e-9
# Where speeds, counts, shares and percentages end.
_LIMITS = np.array([-np.inf, -100, -1, 0, 1, 100, np.inf])


class Cells(NamedTuple):
    """The cells that the model has something to say of. Cells lie on every array's last axis."""

    places: Ints  # among [rows x channels]
    scale: Floats  # what its values were divided by, so that float32 holds them in any unit
    present: Bools  # [NEIGHBOURS, cells], like the next two
    offset_s: Floats
    local: Floats
    anchor: Floats

    def take(self, cells: slice | Ints) -> "Cells":
        return Cells(*(each[..., cells] for each in self))  # type: ignore[arg-type]

    def inputs(self) -> GraphInputs:
        """As one row, with a channel for each cell."""
        count = len(self.places)
        unused = {"context": (count, 0), "level": (count,), "noise": (count, NOISE_SIZE)}
        read = {
            name: getattr(self, name)[..., None, :] for name in ("present", "offset_s", "local", "anchor")
        }
        inputs = {name: np.ascontiguousarray(array, np.float32) for name, array in read.items()}
        return inputs | {name: np.zeros((1, *shape), np.float32) for name, shape in unused.items()}


def has_shape(near: Neighbours) -> Bools:
    """[rows, channels] where there are samples enough for the model."""
    enough: Bools = near.present[NEXT - FEWEST_SAMPLES]
    return enough


def gather(near: Neighbours, anchor: Floats, wanted: Bools) -> Cells:
    """Those of `wanted` [rows, channels] that are neither flat nor on a straight line, as many are."""
    scale = np.abs(near.local).max(0).ravel()
    places = np.flatnonzero((wanted & has_shape(near)).ravel() & (scale > 0))
    present = near.present.reshape(NEIGHBOURS, -1).take(places, 1)
    offset_s, local = (each.reshape(NEIGHBOURS, -1).take(places, 1) for each in (near.offset_s, near.local))
    scale = scale[places]
    local /= scale
    since_s = offset_s - offset_s[LAST]
    slope = local[NEXT] / np.where(present[NEXT], since_s[NEXT], np.inf)
    bent = np.abs(local - slope * since_s).max(0) > _ROUNDING
    cells = Cells(places, scale, present, offset_s, local, anchor.ravel()[places] / scale)
    return cells if bent.all() else cells.take(np.flatnonzero(bent))


def kept_possible(cells: Cells, corrected: Floats, received: Floats) -> Floats:
    """The model knows no channel's range, so its offsets [cells] are held to what the samples have shown.

    `received` is [NEIGHBOURS, cells]. A value passes none of the usual limits that its samples keep to.
    Between samples that only fall it stays between them, and a possible counter gets PCHIP, which only rises.
    """
    origin, moves, bridged = received[LAST], received[1:] - received[:-1], cells.present[NEXT]
    lowest = _LIMITS[_LIMITS.searchsorted(received.min(0), "right") - 1]
    highest = _LIMITS[_LIMITS.searchsorted(received.max(0))]
    falling, counting = (moves <= 0).all(0) & bridged, (moves >= 0).all(0) & bridged & (lowest >= 0)
    lowest, highest = np.where(falling, received[NEXT], lowest), np.where(falling, origin, highest)
    return np.where(counting, cells.anchor * cells.scale, corrected.clip(lowest - origin, highest - origin))
