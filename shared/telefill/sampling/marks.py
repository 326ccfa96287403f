"""The sampler's marks as text, for a JSON message or a row of a file. See docs/frame.md.

v1:SENDER:SEQUENCE:MAX_SILENCE:RATE:AGE:SPACING NAME+NAME:GEOMETRY:TOLERANCE:SPAN ...
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from telefill.arrays import US_PER_S
from telefill.errors import TelefillError
from telefill.sampling.parcel import Bound, Header, Kept, Parcel

MARKS_KEY = "telefill_bounds"
MARKS_VERSION = "v1"


def spell(header: Header, kept: Iterable[Kept]) -> str:
    """The marks of samples that share one time."""
    timing = f"{_seconds(header.max_silence_us)}:{header.rate_hz:g}"
    timing += f":{_seconds(header.age_us)}:{_seconds(header.spacing_us)}"
    words = [f"{_spell_bound(sample.bound)}:{_seconds(sample.span_us)}" for sample in kept]
    return " ".join([f"{MARKS_VERSION}:{header.sender}:{header.sequence}:{timing}", *words])


def parse(text: object, time_us: int, values: Mapping[str, Any] | None) -> Parcel:
    """The marks of a row, or of a message with these `values`: one that lacks any of its own is left out."""
    first, *words = str(text).split() or [""]
    if not first.startswith(f"{MARKS_VERSION}:"):
        raise TelefillError(f"{MARKS_KEY} does not start with {MARKS_VERSION}; is it from a newer telefill?")
    try:
        _, sender, sequence, max_silence_s, rate_hz, age_s, spacing_s = first.split(":")
        header = Header(
            sender=int(sender),
            sequence=int(sequence),
            max_silence_us=_microseconds(max_silence_s),
            rate_hz=float(rate_hz),
            age_us=_microseconds(age_s),
            spacing_us=_microseconds(spacing_s),
        )
        kept = []
        for word in words:
            description, _, span_s = word.rpartition(":")
            bound = _parse_bound(description)
            if values is None or all(name in values for name in bound.names):
                reading = () if values is None else tuple([values[name] for name in bound.names])
                kept.append(Kept(bound, time_us, reading, _microseconds(span_s)))
    except (TelefillError, ValueError, OverflowError) as error:
        raise TelefillError(f"{MARKS_KEY} is damaged: {str(error)[:200]}") from error
    return Parcel(header, kept)


def refuse_thinned(names: Iterable[str]) -> None:
    if any(name.casefold() == MARKS_KEY for name in names):
        raise TelefillError(f"it is already thinned, as its {MARKS_KEY} shows; use the full log")


def _seconds(time_us: int) -> str:
    return f"{time_us / US_PER_S:.6f}".rstrip("0").rstrip(".")


def _microseconds(time_s: str) -> int:
    return round(float(time_s) * US_PER_S)


@lru_cache(maxsize=2048)
def _spell_bound(bound: Bound) -> str:
    return f"{'+'.join(quote(name, safe='') for name in bound.names)}:{bound.geometry}:{bound.tolerance:g}"


def _parse_bound(description: str) -> Bound:
    # The cache is bounded in bytes only if its keys are short.
    return (_parse_bound_cached if len(description) < 256 else _parse_bound_cached.__wrapped__)(description)


@lru_cache(maxsize=2048)
def _parse_bound_cached(description: str) -> Bound:
    fields: list[Any] = description.split(":")
    names, geometry, tolerance = fields
    return Bound(tuple(map(unquote, names.split("+"))), geometry, float(tolerance))
