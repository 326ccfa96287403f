"""What each channel is, and how a vehicle's channels group into quantities."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Literal

import msgspec
import numpy as np

from telefill import kinds
from telefill.arrays import Bools, Floats
from telefill.errors import TelefillError

KindName = Literal["linear", "angle", "latitude", "longitude", "quaternion", "discrete"]

MAX_CHANNELS = 512
TIME_KEY = "timestamp"
FILLED_SUFFIX = "_filled"
STD_SUFFIX = "_std"


class Channel(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One channel's description. Whatever is None is taken from the model, or guessed."""

    sensor: str | None = None
    kind: KindName | None = None
    unit: str | None = None
    tolerance: float | None = None
    missing: tuple[float, ...] | None = None  # the numbers that stand for no reading


class Schema:
    """Channels in a fixed order, which is the column order of every array of values."""

    def __init__(self, channels: Mapping[str, Channel]) -> None:
        _check_names(channels)
        self.channels = dict(channels)
        self.names = list(channels)
        self.index = {name: column for column, name in enumerate(self.names)}
        self.quantities = sorted(self._group(), key=lambda quantity: min(quantity.columns))
        # Most channels are linear and need no treatment, so the hot loops visit only the rest.
        self.special = [quantity for quantity in self.quantities if type(quantity) is not kinds.Quantity]
        self.discrete = np.array([channel.kind == "discrete" for channel in channels.values()], bool)

    def __len__(self) -> int:
        return len(self.names)

    def sampled(self, values: Floats) -> Bools:
        """[channels, rows] where a reading of `values` [rows, channels] can serve as a sample."""
        sizes = np.abs(values.T, order="C")
        usable: Bools = sizes < kinds.LARGEST_VALUE
        for quantity in self.special:
            quantity.discard_unusable(usable, sizes)
        return usable

    def usable(self, values: Floats) -> Floats:
        """A copy of `values` [rows, channels] with NaN where a reading cannot serve as a sample."""
        return np.where(np.ascontiguousarray(self.sampled(values).T), values, np.nan)

    def to_local(self, offsets: Floats, origin: Floats) -> Floats:
        """Turn differences from `origin` [rows, channels] into units of error, in place."""
        for quantity in self.special:
            quantity.to_local(offsets, origin)
        return offsets

    def offset_of(self, values: Floats, origin: Floats) -> Floats:
        """Where `values` lie from `origin` in units of error, taking the short way round."""
        offsets = values - origin
        for quantity in self.special:
            quantity.shorten(offsets, origin)
        return self.to_local(offsets, origin)

    def length(self, offsets: Floats) -> Floats:
        """The size of local offsets [..., channels]; the channels of one quantity share theirs."""
        lengths: Floats = np.abs(offsets)
        for quantity in self.special:
            if len(quantity.columns) > 1:
                squares = np.square(lengths[..., quantity.own])
                lengths[..., quantity.own] = np.sqrt(squares.sum(-1, keepdims=True))
        return lengths

    def error(self, values: Floats, truth: Floats) -> Floats:
        """Absolute error [rows, channels]: metres for a position, degrees for a quaternion."""
        return self.length(self.offset_of(values, truth))

    def _group(self) -> list[kinds.Quantity]:
        quantities: list[kinds.Quantity] = []
        parts: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for name, channel in self.channels.items():
            column = self.index[name]
            if channel.kind == "angle":
                quantities.append(kinds.Angle(name, column, kinds.full_turn(name, channel.unit)))
            elif channel.kind == "discrete":
                quantities.append(kinds.Discrete(name, [column]))
            elif channel.kind == "quaternion":
                parts["quaternion", channel.sensor].append(name)
            elif channel.kind in ("latitude", "longitude"):
                parts[channel.kind, None].append(name)
            else:
                quantities.append(kinds.Quantity(name, [column]))

        for (kind, sensor), names in parts.items():
            if kind == "quaternion":
                quantities.append(self._attitude(sensor, names))
        return quantities + self._positions(parts["latitude", None], parts["longitude", None])

    def _attitude(self, sensor: str | None, names: list[str]) -> kinds.Quantity:
        if len(names) != 4:
            raise TelefillError(
                f"a quaternion is four channels of one sensor, but sensor '{sensor}' has {len(names)}: "
                + ", ".join(names)
            )
        by_axis = {name[-1].lower(): name for name in names}
        if set(by_axis) == set("wxyz"):
            names = [by_axis[axis] for axis in "wxyz"]
        return kinds.Attitude("+".join(names), [self.index[name] for name in names])

    def _positions(self, latitudes: list[str], longitudes: list[str]) -> list[kinds.Quantity]:
        """Pair latitudes with longitudes in order, those of one sensor first."""
        positions: list[kinds.Quantity] = []
        for latitude in latitudes:
            sensor = self.channels[latitude].sensor
            longitude = min(longitudes, key=lambda name: self.channels[name].sensor != sensor, default=None)
            if longitude is None:
                positions.append(kinds.Position(latitude, self.index[latitude], None))
            else:
                longitudes.remove(longitude)
                name = f"{latitude}+{longitude}"
                positions.append(kinds.Position(name, self.index[latitude], self.index[longitude]))
        return positions + [kinds.Position(name, None, self.index[name]) for name in longitudes]


def clashes_with_a_mark(name: str, others: Container[str]) -> bool:
    """Whether `name` is that of another's mark or the reverse, which a schema refuses."""
    suffixes = (FILLED_SUFFIX, STD_SUFFIX)
    kin = {each for suffix in suffixes for each in (name + suffix, name.removesuffix(suffix))}
    return any(each in others for each in kin - {name})


def _check_names(channels: Mapping[str, Channel]) -> None:
    if len(channels) > MAX_CHANNELS:
        raise TelefillError(f"{len(channels)} channels are more than the limit of {MAX_CHANNELS}")
    for name in channels:
        for suffix in (FILLED_SUFFIX, STD_SUFFIX):
            if name + suffix in channels:
                raise TelefillError(
                    f"channel '{name}{suffix}' has the name that telefill gives to a mark on '{name}'; "
                    "rename it"
                )
