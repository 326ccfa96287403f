"""Questions with known answers: rows of real flights with samples hidden around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from telefill import kinds
from telefill.arrays import US_PER_S, Bools, Floats, Ints
from telefill.channels import Schema
from telefill.samples import LAST, Neighbours, Queries, Samples, Track
from telefill_ground.training.dice import Dice, constant
from telefill_ground.training.gaps import PATTERNS, PIECE_STEPS, Layout, Pattern
from telefill_ground.training.pieces import Pieces, Reel

LIVE_SHARE, DELAYED_SHARE = 0.4, 0.1
LONGEST_DELAY_STEPS = 25
PIECES = 72
# Gaps are drawn in about this many cells at once, as each takes a hundred bytes meanwhile.
MOST_CELLS_AT_ONCE = 2_000_000
CPU = torch.device("cpu")


class Questions(NamedTuple):
    samples: Samples
    queries: Queries
    truth: Floats  # [rows, channels], NaN where nothing was recorded
    hidden: Bools  # [rows, channels]
    pattern: Ints  # [rows]
    place: Floats  # [rows], from 0 to 1 through all the flights

    def answers(self, near: Neighbours, rows: slice = slice(None)) -> tuple[Floats, Bools]:
        """The truth as local offsets, and the cells to be scored on it."""
        truth = self.truth[rows]
        known = ~np.isnan(truth) & near.present[LAST]
        local = self.samples.schema.offset_of(np.where(known, truth, near.origin), near.origin)
        return local * known, self.hidden[rows] & known


@dataclass(frozen=True, kw_only=True)
class Style:
    """What kind of rows to draw."""

    run: int = 1  # rows come in runs of this many consecutive ones
    patterns: Sequence[Pattern] = tuple(PATTERNS.values())
    live: float = LIVE_SHARE


class Puzzles(NamedTuple):
    """Pieces with their gaps, and the rows to ask about, as tensors on one device."""

    time_us: Tensor  # [pieces, rows]
    truth: Tensor  # [pieces, rows, channels]
    hidden: Tensor  # [pieces, rows, channels]
    pattern: Tensor  # [pieces], like the next
    place: Tensor
    row: Tensor  # [pieces, runs, run]
    horizon_us: Tensor  # [pieces, runs, run]

    def shuffled(self, dice: Dice, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """The piece, the row in it and the horizon of about `rows` rows, with their runs in random order."""
        pieces, runs, run = self.row.shape
        order = dice.order(pieces * runs)[: rows // run]
        row, horizon_us = (each.flatten(0, 1)[order].flatten() for each in (self.row, self.horizon_us))
        return (order // runs)[:, None].expand(-1, run).flatten(), row, horizon_us

    def questions(self, schema: Schema, piece: Tensor, row: Tensor, horizon_us: Tensor) -> Questions:
        """For the code that serves. The tensors must be on the CPU."""
        time_us, truth, hidden = self.time_us.numpy(), self.truth.numpy(), self.hidden.numpy()
        counts = 1 + (np.diff(time_us) > 0).sum(1)
        thinned = [
            Track(time_us[each, :count], np.where(hidden[each, :count], np.nan, truth[each, :count]))
            for each, count in enumerate(counts)
        ]
        cells = piece.numpy(), row.numpy()
        queries = Queries(cells[0], time_us[cells], horizon_us.numpy())
        labels = (each[piece].numpy() for each in (self.pattern, self.place))
        return Questions(Samples(schema, thinned), queries, truth[cells], hidden[cells], *labels)


class Flights:
    """Tracks to draw questions from. A draw costs the same however long they are."""

    def __init__(self, schema: Schema, tracks: Sequence[Track], step_s: float) -> None:
        self.schema = schema
        self.step_us = step_s * US_PER_S
        self._reels = {CPU: Reel.of(schema, tracks, self.step_us)}
        values = self._reels[CPU].values.numpy()
        self.rows = len(values)
        # Views, so that the values are held once.
        parts = np.split(values, np.cumsum([len(track.time_us) for track in tracks])[:-1])
        self.tracks = [Track(track.time_us, part) for track, part in zip(tracks, parts, strict=True)]
        self.sensor = np.unique(
            [str(channel.sensor) for channel in schema.channels.values()], return_inverse=True
        )[1]

    def draw(
        self,
        rng: np.random.Generator,
        rows: int,
        *,
        run: int = 1,
        pieces: int = PIECES,
        patterns: Sequence[Pattern] = Style.patterns,
        live: float = LIVE_SHARE,
    ) -> Questions:
        """About `rows` rows in random order, in runs of `run` consecutive ones. A share of them is `live`."""
        dice, style = Dice(rng, CPU), Style(run=run, patterns=patterns, live=live)
        at_once, runs = self.most_pieces(style), -(-rows // (pieces * run))
        parts = [
            self.puzzles(dice, min(at_once, pieces - done), runs, style) for done in range(0, pieces, at_once)
        ]
        puzzles = Puzzles(*map(torch.cat, zip(*parts, strict=True)))
        parts.clear()
        return puzzles.questions(self.schema, *puzzles.shuffled(dice, rows))

    def most_pieces(self, style: Style) -> int:
        """For one call of `puzzles`, with as many of each pattern."""
        cells = self._reels[CPU].piece_rows * len(self.schema) * len(style.patterns)
        return max(MOST_CELLS_AT_ONCE // cells, 1) * len(style.patterns)

    def puzzles(self, dice: Dice, pieces: int, runs: int, style: Style) -> Puzzles:
        """With so many `runs` in each piece. The first call moves the flights to the dice's device."""
        if dice.device not in self._reels:
            self._reels[dice.device] = self._reels[CPU].to(dice.device)
        place = dice.uniform(pieces, dtype=torch.float64)
        time_us, truth = cut = self._reels[dice.device].cut(self._row_at(place))
        hidden = self._hide(dice, cut, style.patterns)

        # A run starts at a row with something hidden, and ends within its piece if it can.
        last = (time_us[:, 1:] > time_us[:, :-1]).sum(1, keepdim=True)
        fits = torch.arange(time_us.shape[1], device=dice.device) <= (last - style.run + 1).clamp(min=0)
        so_far = (hidden.any(2) & fits).cumsum(1)
        choices = so_far[:, -1:]
        starts = torch.searchsorted(so_far, dice.below(choices, pieces, runs) + (choices > 0))
        row = (starts[..., None] + torch.arange(style.run, device=dice.device)).minimum(last[..., None])
        now_us = time_us.gather(1, row.flatten(1)).view_as(row)
        horizon_us = now_us + self._delays_us(dice, (pieces, runs, 1), style.live)
        pattern = torch.arange(pieces, device=dice.device) % len(style.patterns)
        return Puzzles(time_us, truth, hidden, pattern, place, row, horizon_us)

    def _row_at(self, place: Tensor) -> Tensor:
        return (place * self.rows).long()

    def _hide(self, dice: Dice, pieces: Pieces, patterns: Sequence[Pattern]) -> Tensor:
        """The pieces take the patterns in turn."""
        sampled = ~pieces.truth.isnan()
        ordinal = sampled.cumsum(1)
        step = (pieces.time_us - pieces.time_us[:, :1]) / self.step_us
        sensor, sensors = constant(tuple(self.sensor.tolist()), dice.device), int(self.sensor.max()) + 1
        lost = torch.empty_like(sampled)
        for number, pattern in enumerate(patterns[: len(sampled)]):
            own = slice(number, None, len(patterns))
            lost[own] = ~pattern(Layout(ordinal[own], step[own], sensor, sensors), dice)
        for quantity in self.schema.special:
            parts = [lost[..., column] for column in quantity.columns]
            if isinstance(quantity, kinds.Discrete):
                parts[0].zero_()
            elif isinstance(quantity, kinds.Attitude):
                # Part of a quaternion is no sample, so hiding one part hides them all.
                whole = torch.stack(parts).any(0)
                for part in parts:
                    part.copy_(whole)
        return lost & sampled

    def _delays_us(self, dice: Dice, shape: tuple[int, ...], live: float) -> Tensor:
        choice, delayed = dice.uniform(*shape), dice.uniform(*shape) * LONGEST_DELAY_STEPS
        steps = delayed.masked_fill(choice < 1 - DELAYED_SHARE, PIECE_STEPS) * (choice >= live)
        return (steps.double() * self.step_us).long()
