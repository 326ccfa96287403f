"""Hiding readings, and scoring the filler and the plain methods on the same ones."""

from typing import NamedTuple

import numpy as np

from telefill import plain
from telefill.arrays import US_PER_S, Bools, Floats, Ints, microseconds
from telefill.filler import Rows
from telefill.graph import BAND_STDS
from telefill.guard import Guard
from telefill.samples import Queries, Samples, Track
from telefill_ground.evaluation.regimes import NO_REGIMES, Regimes
from telefill_ground.evaluation.results import RegimeTrial, Situation, Trial
from telefill_ground.evaluation.scoring import FEWEST_SCORED, errors_of, summarised
from telefill_ground.evaluation.study import Study

OURS = "telefill"
METHODS = (OURS, *plain.PLAIN_METHODS)
# Gaps count each channel's own readings, so that slow sensors are tried as fully as fast ones.
STRIDES, MIDDLE_STRIDE = (2, 5, 10, 25), 10
DELAYS_IN_GAPS = (0.2, 0.5, 1.0)
# Sensors take turns to fall silent, in at most this many groups, with a pause after each.
OUTAGE_GROUPS = 6
CELLS_IN_A_TRIAL, FEWEST_ROWS_IN_A_TRIAL, MOST_ROWS_IN_A_TRIAL = 40_000, 200, 4000
TIE = 0.02


class Hiding(NamedTuple):
    """The stretches with some readings hidden. Arrays have their rows end to end."""

    samples: Samples
    hidden: Bools  # [rows, channels]
    gap_s: Floats  # [subjects]
    guard: Guard


class Gaps:
    def __init__(self, study: Study, regimes: Regimes = NO_REGIMES) -> None:
        self._study, self._regimes = study, regimes
        self._tracks = [
            Track(each.track.time_us, study.schema.usable(each.track.values)) for each in study.stretches
        ]
        self.truth: Floats = np.concatenate([track.values for track in self._tracks])
        self.time_us: Ints = np.concatenate([track.time_us for track in self._tracks])
        self.track_of_row: Ints = np.arange(len(self._tracks)).repeat(
            [len(each.time_us) for each in self._tracks]
        )
        self._intervals_s = np.array([subject.interval_s for subject in study.subjects])
        self._middle_gap_s = MIDDLE_STRIDE * float(np.median(self._intervals_s))

    def trials(self) -> list[list[Trial]]:
        """For each subject."""
        dense_s = self._study.config.stream_delay_s()
        found: list[list[Trial | None]] = []
        for stride in STRIDES:
            hiding = self.keeping_every(stride)
            found += [self._try(hiding, "dense", dense_s), self._try(hiding, "live", 0.0)]
            if stride == MIDDLE_STRIDE:
                # Jitter in the stamps must not put the gap's end just out of reach.
                delays_s = [float(f"{1.001 * share * self._middle_gap_s:.2g}") for share in DELAYS_IN_GAPS]
                found += [self._try(hiding, "delayed", each) for each in delays_s if each != dense_s]
        found.append(self._try(self._with_outages(), "outage", dense_s))
        return [[trial for trial in trials if trial] for trials in zip(*found, strict=True)]

    def keeping_every(self, stride: int) -> Hiding:
        kept = [((~np.isnan(track.values)).cumsum(0) - 1) % stride == 0 for track in self._tracks]
        return self._hiding(kept, stride * self._intervals_s)

    def fill(self, hiding: Hiding, rows: Ints, delay_s: float) -> tuple[Rows, Floats]:
        """The filler's rows, and the plain methods' values [PLAIN_METHODS, rows, channels]."""
        filler, time_us = self._study.filler, self.time_us[rows]
        queries = Queries(self.track_of_row[rows], time_us, time_us + microseconds(delay_s))
        rivals = []
        for batch in filler.batches(len(rows)):
            near = hiding.samples.around(queries.take(batch), np.empty(0))
            # Nobody interpolates a mode, so every method holds it.
            estimates = np.where(filler.schema.discrete, 0.0, plain.estimates(near))
            rivals.append([near.restore(filler.schema, local) for local in estimates])
        benched = hiding.guard.benched(queries, delay_s)
        return filler.fill(hiding.samples, queries, snap=False, benched=benched), np.concatenate(
            rivals, axis=1
        )

    def _with_outages(self) -> Hiding:
        sensors = [str(channel.sensor) for channel in self._study.schema.channels.values()]
        group = np.unique(sensors, return_inverse=True)[1] % OUTAGE_GROUPS
        kept = []
        for track in self._tracks:
            slot = ((track.time_us - track.time_us[0]) / US_PER_S / self._middle_gap_s).astype(int)[:, None]
            first = (~np.isnan(track.values)).cumsum(0) == 1
            kept.append((slot % 2 == 0) | (slot // 2 % (group.max() + 1) != group) | first)
        return self._hiding(kept, np.maximum(self._middle_gap_s, self._intervals_s) + self._intervals_s)

    def _hiding(self, kept: list[Bools], gap_s: Floats) -> Hiding:
        tracks = [
            Track(track.time_us, np.where(cells, track.values, np.nan))
            for track, cells in zip(self._tracks, kept, strict=True)
        ]
        samples = Samples(self._study.schema, tracks)
        guard = Guard(self._study.filler, samples, tracks)
        return Hiding(samples, ~np.concatenate(kept) & ~np.isnan(self.truth), gap_s, guard)

    def _try(self, hiding: Hiding, situation: Situation, delay_s: float) -> list[Trial | None]:
        schema, subjects = self._study.schema, self._study.subjects
        rows = _scored_rows(hiding.hidden)
        if not len(rows):
            return [None] * len(subjects)
        filled, rivals = self.fill(hiding, rows, delay_s)
        errors = np.stack([errors_of(schema, each, self.truth[rows]) for each in (filled.values, *rivals)])
        trials: list[Trial | None] = []
        for subject, gap_s in zip(subjects, hiding.gap_s.tolist(), strict=True):
            hidden = hiding.hidden[rows, subject.column]
            scored = hidden & ~np.isnan(errors[0, :, subject.column])
            if scored.sum() < FEWEST_SCORED:
                trials.append(None)
                continue
            mine = errors[:, scored, subject.column]
            # Rounding alone must not put an exactly filled value outside a band of no width.
            inside = mine[0] <= BAND_STDS * filled.std[scored, subject.column] + 1e-9
            whole, parts = _compared(mine), self._regimes.split(rows[scored])
            trials.append(
                Trial(
                    situation=situation,
                    gap_s=gap_s,
                    delay_s=delay_s,
                    scored=whole.scored,
                    left_out=int((hidden & ~scored).sum()),
                    errors=whole.errors,
                    best=whole.best,
                    coverage=None if subject.kind == "discrete" else float(inside.mean()),
                    regimes={label: _compared(mine[:, part]) for label, part in parts.items()},
                )
            )
        return trials


def _scored_rows(hidden: Bools) -> Ints:
    """A repeatable draw of the rows with a hidden reading, in which a slow sensor's get their share."""
    most = int(np.clip(CELLS_IN_A_TRIAL // hidden.shape[1], FEWEST_ROWS_IN_A_TRIAL, MOST_ROWS_IN_A_TRIAL))
    weights = (hidden / np.maximum(hidden.sum(0), 1)).max(1)
    if np.count_nonzero(weights) <= most:
        return np.flatnonzero(weights)
    return np.sort(
        np.random.default_rng(0).choice(len(weights), most, replace=False, p=weights / weights.sum())
    )


def _compared(errors: Floats) -> RegimeTrial:
    """`errors` are [METHODS, readings]."""
    figures = dict(zip(METHODS, map(summarised, errors), strict=True))
    return RegimeTrial(scored=errors.shape[1], errors=figures, best=_best(errors.mean(1)))


def _best(means: Floats) -> str:
    rival = 1 + int(means[1:].argmin())
    if np.isclose(means[0], means[rival], rtol=TIE, atol=1e-12):
        return "tie"
    return OURS if means[0] < means[rival] else METHODS[rival]
