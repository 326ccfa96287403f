"""The usual ways to send less. Each returns, for each flight, the cells [rows, channels] that it sends.

All keep every reading within its tolerance and no channel silent for longer than `max_silence_s`.
"""

import numpy as np

from telefill.sampling.parcel import ROUNDING_SHARE


def full_rate(flights, schema, config, *, rounded):
    return [~np.isnan(np.stack([flight.columns[name] for name in schema.names], 1)) for flight in flights]


def _series(flight, schema, quantity, rounded):
    """A quantity's rows, times, tolerance, and offsets of a slice of its readings from an earlier one."""
    values = np.stack([flight.columns[name] for name in schema.names], 1)
    rows = np.flatnonzero(~np.isnan(values[:, quantity.columns]).any(1))
    values = np.nan_to_num(values[rows])
    tolerance = schema.channels[schema.names[quantity.columns[0]]].tolerance
    tolerance *= 1 - rounded * ROUNDING_SHARE / 2 * len(quantity.columns) ** 0.5

    def offsets(anchor, end):
        part = values[anchor + 1 : end]
        origin = np.broadcast_to(values[anchor], part.shape)
        result = part - origin
        quantity.shorten(result, origin)
        quantity.to_local(result, origin)
        return result[:, quantity.columns]

    return rows, flight.time_s[rows], tolerance, offsets


def _by_quantity(next_kept):
    def method(flights, schema, config, *, rounded):
        masks = [np.zeros((len(flight.time_s), len(schema)), bool) for flight in flights]
        for flight, mask in zip(flights, masks, strict=True):
            for quantity in schema.quantities:
                rows, time_s, tolerance, offsets = _series(flight, schema, quantity, rounded)
                kept = [0]
                while (anchor := kept[-1]) < len(rows) - 1:
                    end = max(time_s.searchsorted(time_s[anchor] + config.max_silence_s + 1e-9), anchor + 2)
                    elapsed_s = time_s[anchor + 1 : end, None] - time_s[anchor]
                    kept.append(anchor + 1 + next_kept(elapsed_s, offsets(anchor, end), tolerance))
                mask[np.ix_(rows[kept], quantity.columns)] = True
        return masks

    return method


def _first(flags, otherwise):
    return int(flags.argmax()) if flags.any() else otherwise


@_by_quantity
def deadband(elapsed_s, offsets, tolerance):
    """Sends a reading that is further than the tolerance from the one held. It has no delay."""
    return _first(np.linalg.norm(offsets, axis=1) > tolerance, len(offsets) - 1)


@_by_quantity
def swinging_door(elapsed_s, offsets, tolerance):
    """Sends the reading before the first whose line would leave the doors. It waits up to `max_silence_s`."""
    lines = offsets[:, None] * (elapsed_s[None] / elapsed_s[:, None])  # [end, reading, parts]
    misses = np.tril(np.linalg.norm(lines - offsets, axis=2) > tolerance, -1)
    return _first(misses.any(1), len(offsets)) - 1


def best_fixed_rate(flights, schema, config, *, rounded):
    """The longest stride for each quantity whose lines stay within tolerance, chosen in hindsight."""
    masks = [np.zeros((len(flight.time_s), len(schema)), bool) for flight in flights]
    for quantity in schema.quantities:
        series = [_series(flight, schema, quantity, rounded) for flight in flights]
        strides = range(round(config.max_silence_s * config.rate_hz), 0, -1)
        stride = next(each for each in strides if all(_holds(each, *one[1:]) for one in series))
        for mask, (rows, *_) in zip(masks, series, strict=True):
            mask[np.ix_([*rows[::stride], rows[-1]], quantity.columns)] = True
    return masks


def _holds(stride, time_s, tolerance, offsets):
    for anchor in range(0, len(time_s) - 1, stride) if stride > 1 else ():
        part = offsets(anchor, anchor + stride + 1)
        elapsed_s = time_s[anchor + 1 : anchor + stride + 1, None] - time_s[anchor]
        if (np.linalg.norm(part[-1] * elapsed_s / elapsed_s[-1] - part, axis=1) > tolerance).any():
            return False
    return True


METHODS = {
    "Full rate": full_rate,
    "Best fixed rate": best_fixed_rate,
    "Deadband": deadband,
    "Swinging door": swinging_door,
}
