"""The one filler behind `run`, `fill` and validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from telefill import plain
from telefill.arrays import US_PER_S, Bools, Floats, Ints
from telefill.bundle import Method, Outcome
from telefill.channels import Schema
from telefill.config import MAX_WAIT_S, Config
from telefill.default import gather, has_shape, kept_possible
from telefill.errors import TelefillError
from telefill.graph import GraphInputs, Noise, graph_inputs
from telefill.grid import Grid
from telefill.model import Model, Prediction
from telefill.samples import LAST, NEXT, Columns, Neighbours, Queries, Samples
from telefill.sampling.bounded import Gaps

METHODS: tuple[Method, ...] = (*plain.PLAIN_METHODS, "model")
MODEL = METHODS.index("model")
# Small enough that a batch's arrays stay in the processor's cache.
CELLS_PER_BATCH = 2560
# A batch also costs a call for each angle, position and label, which a wide table must spread.
FEWEST_ROWS_PER_BATCH = 64
USUAL_INTERVALS_IN_MAX_GAP = 3
_UNVALIDATED = Outcome(method="model")

Failures: TypeAlias = list[tuple[Ints, str]]  # rows, and why the model failed on them


class Rows(NamedTuple):
    """Each is [rows, channels]. A value that is left out is NaN."""

    values: Floats
    filled: Bools
    std: Floats


@dataclass
class ModelHealth:
    failed_rows: int = 0
    error: str | None = None  # why the latest batch failed, or None if it did not


class Filler:
    """Fills rows from the samples around them. It keeps nothing between calls but the model's health.

    The channels of `model`, a trained one, must all be in `schema`. Any others are filled by `default`,
    or without that interpolated.
    """

    def __init__(
        self,
        schema: Schema,
        config: Config,
        rate_hz: float,
        model: Model | None = None,
        *,
        default: Model | None = None,
        texture_seed: int | None = None,
    ) -> None:
        self.schema = schema
        self.grid = Grid(rate_hz)
        self.model = model
        self.health = ModelHealth()
        self.max_gap_s = config.gap_limit_s(rate_hz)
        self.context_us: Floats = model.context_us if model else np.empty(0)
        self._slow_channels_reach_further = config.max_gap_s is None

        trained = list(model.manifest.channels) if model else []
        # A slice takes no copy.
        leading = schema.names[: len(trained)] == trained
        self.trained: Columns = (
            slice(len(trained)) if leading else np.array([schema.index[name] for name in trained])
        )
        validation = model.manifest.validation if model else {}
        self._modelled = np.array([name in validation for name in schema.names], bool) & ~schema.discrete
        self.by_default: Bools = ~self._modelled & ~schema.discrete & bool(default)
        self.default = default if self.by_default.any() else None
        self._linear = np.array([each.kind in ("linear", None) for each in schema.channels.values()], bool)
        held = Outcome(method="hold")
        others = (_UNVALIDATED, _UNVALIDATED) if default else (held, Outcome(method="pchip"))
        outcomes = [
            (validation[name].live, validation[name].bridged)
            if modelled
            else ((held, held) if discrete else others)
            for name, modelled, discrete in zip(schema.names, self._modelled, schema.discrete, strict=True)
        ]

        def table(cell: Callable[[Outcome], float]) -> NDArray[Any]:
            """[live or bridged, channels]"""
            return np.array([[cell(each) for each in pair] for pair in outcomes]).reshape(-1, 2).T

        self._method = table(lambda outcome: METHODS.index(outcome.method))
        self._std_scale = table(lambda outcome: outcome.std_scale)
        self.uses_model: Bools = self._method == MODEL
        self.fallback: Ints = table(lambda outcome: METHODS.index(_best_plain(outcome)))
        self.fallback_error: Floats = table(lambda outcome: outcome.errors.get(_best_plain(outcome), 0.0))
        self._noise = None
        if texture_seed is not None:
            if not model:
                raise TelefillError("a realistic texture comes from a trained model; give one with --model")
            self._noise = Noise(texture_seed, model.manifest.step_s * US_PER_S, len(trained))

    def batches(self, rows: int) -> list[slice]:
        size = max(CELLS_PER_BATCH // len(self.schema), FEWEST_ROWS_PER_BATCH)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def fill(
        self, samples: Samples, queries: Queries, *, snap: bool = True, benched: Bools | None = None
    ) -> Rows:
        """With `snap`, a sample within a tenth of a period stands for the row; else only one at its time.

        `benched` [rows, live or bridged, channels] is where the fallback stands in for the model.
        """
        within_s = self.grid.measured_within_us / US_PER_S if snap else 0.0
        parts = [
            self._fill_batch(
                samples, queries.take(rows), within_s, None if benched is None else benched[rows]
            )
            for rows in self.batches(len(queries.track))
        ]
        return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def candidates(
        self, near: Neighbours, time_us: Ints, wanted: Bools | None = None
    ) -> tuple[Floats, Prediction]:
        """Every method's local offsets [METHODS, rows, channels], and the model's prediction.

        Where the model has nothing to say, it predicts PCHIP with a NaN `std`. So it may where the cell is
        not `wanted` [rows, channels]. Without that, only the trained model is asked.
        """
        estimates = plain.estimates(near)
        anchor = estimates[plain.PCHIP]
        found = np.zeros((MODEL + len(Prediction._fields), *anchor.shape))
        found[:MODEL], outputs = estimates, found[MODEL:]
        outputs[0], outputs[1] = anchor, np.nan
        failures: Failures = []
        ran = False
        if self.model:
            asked = (
                np.arange(len(anchor)) if wanted is None else np.flatnonzero(wanted[:, self.trained].any(1))
            )
            if ran := len(asked) > 0:
                self._ask_trained(self.model, near, time_us, asked, outputs, failures)
        if self.default and wanted is not None and (wanted := wanted & self.by_default).any():
            ran |= self._ask_default(self.default, near, wanted & has_shape(near), outputs, failures)
        if ran:
            self.health.error = failures[0][1] if failures else None
            self.health.failed_rows += len({row for rows, _ in failures for row in rows.tolist()})
        return found[: MODEL + 1], Prediction(*outputs)

    def spread(self, local: Floats, prediction: Prediction) -> Floats:
        """The model's uncertainty about `local`, which grows where that is not its own estimate."""
        return self.schema.length(np.hypot(prediction.std, local - prediction.estimate))

    def _ask_trained(
        self, model: Model, near: Neighbours, time_us: Ints, asked: Ints, outputs: Floats, failures: Failures
    ) -> None:
        """Where its prediction for the rows `asked` is usable, it replaces `outputs` [3, rows, channels]."""
        rows = slice(None) if len(asked) == len(time_us) else asked
        own, before = near.of_rows(rows).of_channels(self.trained), outputs[:, rows][..., self.trained]
        inputs = graph_inputs(own, before[0], self._noise.at(time_us[rows]) if self._noise else None)
        predicted = _predict(model, inputs, asked[:, None], failures)
        usable = np.isfinite(predicted).all(0) & own.present[LAST] & self._modelled[self.trained]
        if isinstance(rows, np.ndarray) and isinstance(self.trained, np.ndarray):
            rows = rows[:, None]
        outputs[:, rows, self.trained] = np.where(usable, predicted, before)

    def _ask_default(
        self, model: Model, near: Neighbours, wanted: Bools, outputs: Floats, failures: Failures
    ) -> bool:
        """As `_ask_trained`, for the cells `wanted`. Returns whether any needed the model."""
        outputs[1, wanted] = 0.0  # where the neighbours are flat or straight
        cells = gather(near, outputs[0], wanted)
        if not len(cells.places):
            return False
        rows, columns = np.divmod(cells.places, len(self.schema))
        predicted = _predict(model, cells.inputs(), rows, failures)[:, 0]
        usable, (estimate, std) = np.isfinite(predicted).all(0), predicted[:2] * cells.scale
        possible = kept_possible(cells, estimate, near.received[:, rows, columns])
        estimate = np.where(self._linear[columns], possible, estimate)
        outputs[0, rows[usable], columns[usable]] = estimate[usable]
        outputs[1, rows, columns] = np.where(usable, std, np.nan)
        return True

    def _fill_batch(
        self, samples: Samples, queries: Queries, measured_within_s: float, benched: Bools | None
    ) -> Rows:
        near = samples.around(queries, self.context_us, self.trained)
        bridged = near.bridged
        behind_s = np.where(near.present[LAST], -near.offset_s[LAST], np.inf)
        ahead_s = np.where(near.present[NEXT], near.offset_s[NEXT], np.inf)
        distance_s = np.minimum(behind_s, ahead_s)
        measured, behind = distance_s <= measured_within_s + 1e-9, behind_s <= ahead_s
        # A sampler's sample may yet be refused its tick.
        to_fill = ~measured if near.marks is None else distance_s > 0
        candidates, prediction = self.candidates(near, queries.time_us, to_fill)
        method = np.where(bridged, self._method[1], self._method[0])
        if benched is not None:
            out = np.where(bridged, benched[:, 1], benched[:, 0])
            method = np.where(out, np.where(bridged, self.fallback[1], self.fallback[0]), method)
            # A model that is wrong about the value is no guide to its uncertainty either.
            prediction.std[out], prediction.texture[out] = np.nan, 0.0
        local = method.choose(candidates)
        if self._noise:
            # A channel that is best held moves in steps, and has no noise between them.
            local += prediction.texture * (self._method[1] != METHODS.index("hold"))
        gaps = None if near.marks is None else Gaps(self.schema, near, near.marks, candidates[plain.LINEAR])
        if gaps:
            local = gaps.confine(local)

        std = self.spread(local, prediction) * np.where(bridged, self._std_scale[1], self._std_scale[0])
        unknown = np.isnan(std)
        if (unknown & to_fill & (distance_s < np.inf) & ~self.schema.discrete).any():
            std = np.where(unknown, self.schema.length(plain.spread(near)), std)

        values = near.restore(self.schema, local)
        known = self._within_reach(near, distance_s)
        if gaps:
            measured &= gaps.may_snap(behind, distance_s)
            known |= gaps.covered
            std = gaps.std(std)
        values = np.where(measured, np.where(behind, near.origin, near.received[NEXT]), values)
        # A mode is not known before it is first reported.
        known &= measured | near.present[LAST] | ~self.schema.discrete
        std = np.where(measured | self.schema.discrete, gaps.rounding_std(behind) if gaps else 0.0, std)
        return Rows(np.where(known, values, np.nan), ~measured, np.where(known, std, np.nan))

    def _within_reach(self, near: Neighbours, distance_s: Floats) -> Bools:
        within: Bools = distance_s <= self.max_gap_s + 1e-9
        if self._slow_channels_reach_further and not within.all():
            far = ~within & np.isfinite(distance_s)
            intervals = np.diff(near.offset_s[:, far], axis=0)
            counts = (intervals > 0).sum(0)
            # The lower median of at least two, so that a hole is never taken for the channel's pace.
            place = len(intervals) - counts + (counts - 1) // 2
            usual = np.take_along_axis(np.sort(intervals, axis=0), place[None], axis=0)[0] * (counts > 1)
            within[far] = distance_s[far] <= np.minimum(USUAL_INTERVALS_IN_MAX_GAP * usual, MAX_WAIT_S)
        return within


def _predict(model: Model, inputs: GraphInputs, rows: Ints, failures: Failures) -> Floats:
    """The outputs, stacked. If any is unusable, the `rows` of those and the reason join `failures`."""
    try:
        predicted, reason = np.array(model.run(inputs)), "its output is not finite"
    except Exception as error:  # whatever breaks in the runtime, interpolation must carry on
        predicted = np.full((3, *inputs["anchor"].shape), np.nan)
        reason = " ".join(str(error).split())[:200] or type(error).__name__
    if not (finite := np.isfinite(predicted)).all():
        failures.append((np.broadcast_to(rows, predicted.shape[1:])[~finite.all(0)], reason))
    return predicted


def _best_plain(outcome: Outcome) -> Method:
    """By validation; PCHIP where that did not say."""
    return min(reversed(plain.PLAIN_METHODS), key=lambda method: outcome.errors.get(method, np.inf))
