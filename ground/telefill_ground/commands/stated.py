"""Using what logs say of their own columns: it beats a guess, and gives way to the config and the model."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from telefill import guess
from telefill.channels import Channel
from telefill.config import Config
from telefill.sampling.marks import MARKS_KEY
from telefill.table import Column, has_value
from telefill_ground.logs import Log

log = logging.getLogger(__name__)


def with_stated(
    config: Config,
    flights: Sequence[Log],
    trained: Mapping[str, Channel] | None = None,
    *,
    config_chooses: bool = False,
) -> Config:
    """`config`, with whatever it and a model's `trained` channels leave open taken from `flights`.

    With `config_chooses`, a config that names channels gets no others, as training would use them.
    """
    trained = trained or {}
    known = guess.merge_channels(trained, config.channels)
    columns: dict[str, Column] = {}
    stated: dict[str, Channel] = {}
    for flight in flights:
        table = flight.table.spelled_as([*known, *columns])
        if any(name.casefold() == MARKS_KEY for name in table.columns):
            return config  # its marks say how it was thinned, and only that keeps the tolerance
        for spelling, (name, column) in zip(flight.table.columns, table.columns.items(), strict=True):
            if has_value(column).any():
                columns.setdefault(name, column)
                if said := flight.channels.get(spelling):
                    first = stated.setdefault(name, said)
                    _note_other_unit(flight, spelling, said.unit, known.get(name, first).unit or first.unit)
    if not stated or (known and not known.keys() & columns.keys()):
        return config  # new channels would hide that the config or model fits no column

    # Every column is named, so that a config without channels still chooses them all.
    own = dict(config.channels)
    if not (config_chooses and own):
        own |= {name: Channel() for name in columns if name not in known}
    channels = {
        name: _merged(name, channel, stated[name], columns[name])
        if name in stated and name not in trained
        else channel
        for name, channel in own.items()
    }
    # Only a whole quaternion is one, and the config may have taken a part away.
    parts = Counter(each.sensor for each in {**channels, **trained}.values() if each.kind == "quaternion")
    broken = [
        name for name, each in channels.items() if each.kind == "quaternion" and parts[each.sensor] != 4
    ]
    return config.overridden(channels=channels | {name: own[name] for name in broken})


def _merged(name: str, own: Channel, said: Channel, column: Column) -> Channel:
    fits = column.dtype != object and (said.kind != "angle" or guess.is_angle_unit(own.unit or "deg"))
    kind, unit = own.kind or (said.kind if fits else None), own.unit or said.unit
    if unit and not own.unit and not guess.is_angle_unit(unit):
        # An angle in a unit such as "degrees true" is left to the guess, where it would be refused.
        likely = kind or guess.complete({name: Channel()}, {name: column}).channels[name].kind
        unit = None if likely == "angle" else unit
    missing = said.missing if own.missing is None else own.missing
    return msgspec.structs.replace(
        own, sensor=own.sensor or said.sensor, kind=kind, unit=unit, missing=missing
    )


def _note_other_unit(flight: Log, name: str, unit: str | None, expected: str | None) -> None:
    if unit and expected and not guess.same_unit(unit, expected):
        log.warning(
            "%s: %s is in %s, but is taken as %s and not converted", flight.path, name, unit, expected
        )
