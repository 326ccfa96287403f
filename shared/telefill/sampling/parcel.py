"""What a sampler sends, before it is spelled as a frame or as JSON."""

import math
from collections.abc import Mapping
from typing import Literal, get_args

import msgspec

from telefill import kinds
from telefill.arrays import US_PER_S
from telefill.channels import Channel, KindName, Schema
from telefill.config import MAX_RATE_HZ, MAX_WAIT_S, MIN_RATE_HZ, Config
from telefill.errors import TelefillError
from telefill.wire import Value

# How a tolerance is spent: on the straight line between kept samples, and on the model's correction
# to it. What is left covers rounding, and the ways of measuring the Earth.
CORRIDOR_SHARE, MODEL_SHARE = 0.96, 0.03
# A frame rounds each number to a multiple of about this much of its tolerance.
ROUNDING_SHARE = 0.25
SMALLEST_TOLERANCE, LARGEST_TOLERANCE = 1e-12, 1e30
SEQUENCE_SIZE = 2**16  # numbers wrap to 1, as 0 is a sender's first parcel

Geometry = Literal["exact", "linear", "deg", "rad", "latitude", "longitude", "position", "quaternion"]
GEOMETRIES: tuple[Geometry, ...] = get_args(Geometry)
PARTS: dict[Geometry, int] = dict.fromkeys(GEOMETRIES, 1) | {"position": 2, "quaternion": 4}
FULL_TURNS: dict[Geometry, float] = {"deg": 360.0, "rad": math.tau, "longitude": 360.0}
_KINDS: dict[Geometry, list[KindName]] = {
    "linear": ["linear"],
    "deg": ["angle"],
    "rad": ["angle"],
    "latitude": ["latitude"],
    "longitude": ["longitude"],
    "position": ["latitude", "longitude"],
    "quaternion": ["quaternion"] * 4,
}


class Bound(msgspec.Struct, frozen=True, cache_hash=True):
    """A quantity, and how far from the line between two kept samples its readings may lie."""

    names: tuple[str, ...]
    geometry: Geometry
    tolerance: float  # in the unit of error; 0 if exact

    def __post_init__(self) -> None:
        lowest, highest = (0, 0) if self.geometry == "exact" else (SMALLEST_TOLERANCE, LARGEST_TOLERANCE)
        fits = self.geometry == "exact" or PARTS.get(self.geometry) == len(self.names)
        if len(set(self.names)) != len(self.names) or not fits:
            raise TelefillError(f"{self.names[:4]} cannot be one quantity of kind {self.geometry[:20]!r}")
        if not lowest <= self.tolerance <= highest:
            raise TelefillError(f"{self.tolerance:g} is no tolerance")

    @property
    def radius(self) -> float:
        """The tolerance in the unit that the values are in, or in metres for a whole position."""
        if self.geometry == "quaternion":
            return math.sin(math.radians(min(self.tolerance, 90)) / 2)
        return self.tolerance / (kinds.METRES_PER_DEGREE if self.geometry in ("latitude", "longitude") else 1)

    @property
    def step(self) -> float:
        """What a frame rounds the values to a multiple of."""
        step = ROUNDING_SHARE * self.radius / (kinds.METRES_PER_DEGREE if self.geometry == "position" else 1)
        if self.geometry in ("linear", "quaternion"):
            return step
        # With a quarter turn among the multiples, no rounding leaves the range that an angle came in.
        quarter = FULL_TURNS.get(self.geometry, 360.0) / 4
        return quarter / math.ceil(quarter / step)


class Kept(msgspec.Struct, gc=False):
    """A reading that is sent. Values are as they came: rounding them is the frame's job."""

    bound: Bound
    time_us: int
    values: tuple[Value, ...]
    span_us: int  # back to the sample kept before, if every reading between is within the bound; else 0


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """Who sent a parcel, and what a receiver with no settings needs to know."""

    sender: int = 0  # random, so that several samplers can serve one vehicle
    sequence: int = 0
    max_silence_us: int
    rate_hz: float = 0.0  # of the readings; 0 until it is known
    age_us: int = 0  # of the parcel's last sample, when it was sent
    spacing_us: int = 0  # no two readings of one quantity were closer than this

    def __post_init__(self) -> None:
        if not (
            0 <= self.sender < SEQUENCE_SIZE
            and 0 <= self.sequence < SEQUENCE_SIZE
            and 0 < self.max_silence_us <= MAX_WAIT_S * US_PER_S
            and (self.rate_hz == 0 or MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ)
            and 0 <= self.age_us <= MAX_WAIT_S * US_PER_S
            and 0 <= self.spacing_us <= MAX_WAIT_S * US_PER_S
        ):
            raise TelefillError("the sampler's header is out of range")


class Parcel(msgspec.Struct):
    header: Header
    kept: list[Kept]
    rounded: bool = False


def geometry_of(quantity: kinds.Quantity) -> Geometry:
    if isinstance(quantity, kinds.Position):
        lone: Geometry = "longitude" if quantity.latitude is None else "latitude"
        return "position" if len(quantity.columns) == 2 else lone
    if isinstance(quantity, kinds.Angle):
        return "deg" if quantity.turn == 360 else "rad"
    if isinstance(quantity, kinds.Attitude):
        return "quaternion"
    return "exact" if isinstance(quantity, kinds.Discrete) else "linear"


def is_understood(bound: Bound, schema: Schema) -> bool:
    """Whether a filler with this schema draws the lines that the sampler drew."""
    return bound.geometry == "exact" or any(
        geometry_of(quantity) == bound.geometry
        and {schema.names[column] for column in quantity.columns} == set(bound.names)
        for quantity in schema.quantities
        if schema.index.get(bound.names[0]) in quantity.columns
    )


def described_by(bound: Bound, stated: Mapping[str, Channel]) -> dict[str, Channel]:
    """A bound's channels, with the kinds that it implies wherever `stated` leaves them open."""
    if bound.geometry == "exact":
        return {}
    described = {}
    for name, kind in zip(bound.names, _KINDS[bound.geometry], strict=True):
        channel = stated.get(name, Channel())
        described[name] = msgspec.structs.replace(
            channel,
            sensor=channel.sensor or ("+".join(bound.names) if len(bound.names) > 1 else None),
            kind=channel.kind or kind,
            unit=channel.unit or (bound.geometry if kind == "angle" else None),
        )
    return described


def bound_of(quantity: kinds.Quantity, schema: Schema, scale: float = 1.0) -> Bound:
    """The tightest tolerance that a quantity's channels have. With none, it is exact."""
    names = tuple(schema.names[column] for column in quantity.columns)
    stated = [each for name in names if (each := schema.channels[name].tolerance) is not None]
    tolerance, geometry = min(min(stated, default=0.0) * scale, LARGEST_TOLERANCE), geometry_of(quantity)
    if tolerance < SMALLEST_TOLERANCE or geometry == "exact":
        return Bound(names, "exact", 0.0)
    return Bound(names, geometry, shortened(tolerance))


def silence_us(config: Config) -> int:
    return round(shortened(config.max_silence_s * US_PER_S))


def sequence_of(count: int) -> int:
    """The number of the parcel that follows `count` others."""
    return count and (count - 1) % (SEQUENCE_SIZE - 1) + 1


def shortened(number: float) -> float:
    return float("{}e{}".format(*decimal(number)))


def decimal(number: float) -> tuple[int, int]:
    """A mantissa and an exponent of ten, cut down to the three digits that a frame has room for."""
    digits, _, exponent = f"{number:.12e}".partition("e")
    digits = digits.replace(".", "")[:3].rstrip("0") or "0"
    return int(digits), int(exponent) + 1 - len(digits)
