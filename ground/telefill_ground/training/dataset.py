"""From tables to flights for training and flights set aside for validation."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from telefill import guess
from telefill.bundle import Fingerprint, Manifest
from telefill.channels import Channel, Schema
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.kinds import full_turn
from telefill.samples import Track
from telefill.sampling.marks import MARKS_KEY
from telefill.segments import split
from telefill.table import Table, has_value
from telefill_ground.evaluation.fingerprints import Memory, fingerprint
from telefill_ground.logs.cells import listed
from telefill_ground.logs.synthetic import real_and_synthetic
from telefill_ground.training.examples import Flights
from telefill_ground.training.mixing import synthetic_flights
from telefill_ground.training.pace import PacedFlights, slowed
from telefill_ground.training.sharing import count_rows, share_out

FEWEST_ROWS = 100
FEWEST_ROWS_IN_A_TRACK = 10
RECORD_ON_BOARD = "record on board, before the sampler: telefill record --broker URL -o FOLDER"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    rate_hz: float
    step_s: float  # the model's pace
    interval_s: float  # the logs'
    training: Flights
    validation: Flights
    set_aside: str  # in words
    digest: str  # of the real flights
    fingerprints: list[Fingerprint]
    synthetic: Flights | None  # never part of the other two


class HandedOver(dict[str, Table]):
    """Tables that no one else holds. `prepare` empties this, so that each is freed once it is used."""


def prepare(tables: Mapping[str, Table], config: Config, incumbent: Manifest | None = None) -> Dataset:
    """`tables` are whole flights, by name. An `incumbent` settles the channels, the rate and the pace."""
    real, synthetic = _real_and_synthetic(tables)
    if isinstance(tables, HandedOver):
        tables.clear()
    described = incumbent.channels if incumbent else config.channels
    names = list(described or _distinct_names(list(real.values())))
    real = {name: table.spelled_as(names) for name, table in real.items()}
    logs = list(real.values())
    schema = _inherited(logs, incumbent, config) if incumbent else _schema(logs, names, config)
    if unused := {name: None for table in logs for name in table.columns if name not in schema.index}:
        log.info("not used: %s", ", ".join(unused))
    intervals = guess.channel_intervals_s(logs)
    continuous = [intervals[name] for name in np.array(names)[~schema.discrete] if name in intervals]
    if not continuous:
        raise TelefillError("there is nothing to learn: no numeric channel has two samples")
    interval_s = float(np.median(continuous))
    if incumbent:
        rate_hz, step_s = incumbent.rate_hz, incumbent.step_s
    else:
        rate_hz, step_s = config.rate_hz or guess.rate_hz(logs), interval_s
        if not config.rate_hz:
            log.info("guessed rate: %g Hz", rate_hz)

    gap_limit_s = config.gap_limit_s(rate_hz)
    logs.clear()
    flights = _distinct_flights(real, schema, gap_limit_s)
    remembered = (incumbent and incumbent.fingerprints) or []
    memory = Memory(remembered)
    earlier_uses = [memory.use_of(schema, tracks) for tracks in flights.values()]
    if seen := earlier_uses.count("training"):
        log.info(
            "the model has trained on %d of these flights; they are trained on again, and judge nothing", seen
        )
    shares = share_out(list(flights.values()), earlier_uses)
    fingerprints = [
        fingerprint(schema, tracks, use, len(flights))
        for tracks, use in zip(flights.values(), shares.uses, strict=True)
    ]
    speeds = np.array([step_s / max(interval_s, intervals.get(name, step_s)) for name in names])
    training, validation = (
        (PacedFlights if incumbent else Flights)(schema, [slowed(track, speeds) for track in tracks], step_s)
        for tracks in (shares.training, shares.validation)
    )
    return Dataset(
        schema,
        rate_hz,
        step_s,
        interval_s,
        training,
        validation,
        shares.set_aside,
        hashlib.sha256(b"".join(flights) + repr(schema.channels).encode()).hexdigest(),
        [*remembered, *(each for each in fingerprints if each not in remembered)],
        synthetic_flights(synthetic, schema, step_s, gap_limit_s),
    )


def _distinct_flights(
    tables: dict[str, Table], schema: Schema, gap_limit_s: float
) -> dict[bytes, list[Track]]:
    """By their digests. It empties `tables`."""
    flights: dict[bytes, list[Track]] = {}
    names: dict[bytes, str] = {}
    for name in list(tables):
        try:
            tracks = split(tables.pop(name), schema, gap_limit_s).tracks
        except TelefillError as error:
            raise TelefillError(f"{name}: {error}") from error
        tracks = [
            track
            for track in map(_without_empty_rows, tracks)
            if len(track.time_us) >= FEWEST_ROWS_IN_A_TRACK
        ]
        if not tracks:
            log.info("%s: skipped, as it has too few samples", name)
        # A copy of a training flight among those set aside would flatter the model.
        elif (first := names.setdefault(digest := digest_of(tracks), name)) != name:
            log.info("%s: skipped, as it is a copy of %s", name, first)
        else:
            flights[digest] = tracks
    rows = sum(map(count_rows, flights.values()))
    if rows < FEWEST_ROWS:
        raise TelefillError(
            f"training needs at least {FEWEST_ROWS} rows of unbroken samples, and the logs have {rows}"
        )
    return flights


def _real_and_synthetic(tables: Mapping[str, Table]) -> tuple[dict[str, Table], dict[str, Table]]:
    real, synthetic = {}, {}
    for name, table in tables.items():
        if any(column.casefold() == MARKS_KEY for column in table.columns):
            raise TelefillError(
                f"{name}: it is already thinned, and what a sampler sends is a biased sample; train on the "
                f"full log, or {RECORD_ON_BOARD}"
            )
        measured, generated = real_and_synthetic(table)
        if len(measured.time_s):
            real[name] = measured
        if generated:
            synthetic[name] = generated
    if synthetic and not real:
        raise TelefillError("every row is marked synthetic; add real flights, as only they can validate")
    return real, synthetic


def _distinct_names(tables: Sequence[Table]) -> list[str]:
    """Every column with a value, where a later file's other case means the same channel."""
    names: list[str] = []
    for table in tables:
        columns = table.spelled_as(names).columns
        names += [name for name, column in columns.items() if name not in names and has_value(column).any()]
    return names


def _schema(tables: Sequence[Table], names: list[str], config: Config) -> Schema:
    data = {}
    for name in names:
        columns = [table.columns[name] for table in tables if name in table.columns]
        if not any(has_value(column).any() for column in columns):
            raise TelefillError(
                f"channels.{name} has no value in any log; remove it from the config or correct its name"
            )
        data[name] = np.concatenate(columns)
    schema = guess.complete({name: config.channels.get(name, Channel()) for name in names}, data)
    if guessed := [name for name in names if schema.channels[name] != config.channels.get(name)]:
        log.info("guessed: %s", guess.summary(schema, guessed))
    return schema


def _inherited(tables: Sequence[Table], incumbent: Manifest, config: Config) -> Schema:
    described = guess.merge_channels(incumbent.channels, config.channels)
    present = _distinct_names(tables)
    absent = [name for name in incumbent.channels if name not in present]
    if len(absent) == len(incumbent.channels):
        raise TelefillError(
            f"the logs have none of the model's channels ({listed(absent, 4)}); "
            "check --from, or train afresh without it"
        )
    if absent:
        log.warning(
            "no log has the model's %s, which the candidate leaves to the default model", listed(absent, 8)
        )
    for table, (name, channel) in product(tables, incumbent.channels.items()):
        cells = table.columns.get(name)
        if channel.kind == "angle" and cells is not None and cells.dtype.kind == "f":
            turned = np.abs(cells[np.isfinite(cells)]) > guess.LARGEST_RADIANS
            if full_turn(name, channel.unit) < 360 and turned.sum() > len(turned) / 2:
                raise TelefillError(
                    f"the model takes {name} in radians, but the logs seem to have degrees; train afresh"
                )
    return Schema({name: described[name] for name in incumbent.channels})


def _without_empty_rows(track: Track) -> Track:
    kept = ~np.isnan(track.values).all(1)
    return track if kept.all() else Track(track.time_us[kept], track.values[kept])


def digest_of(tracks: Sequence[Track]) -> bytes:
    digest = hashlib.sha256()
    for time_us, values, _ in tracks:
        digest.update((time_us - time_us[0]).tobytes() + values.tobytes())
    return digest.digest()
