"""Gaps drawn and gathered as tensors are those that the serving code sees."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from telefill import Channel
from telefill.channels import Schema
from telefill.samples import LAST, NEXT, Track
from telefill_ground.models.batch import batches, drawn_batches, gathered
from telefill_ground.training import examples
from telefill_ground.training.dice import Dice
from telefill_ground.training.examples import CPU, Flights, Style
from telefill_ground.training.gaps import PATTERNS
from telefill_ground.training.mixing import Mixture
from telefill_ground.training.pace import PacedFlights

STEP_S = 0.1
CONTEXT_US = np.array([-26, -7.5, -1, 0, 0.3, 1, 9, 26]) * STEP_S * 1e6
SCHEMA = Schema(
    {
        "qz": Channel(sensor="attitude", kind="quaternion"),
        "lon": Channel(sensor="gps", kind="longitude"),
        "lat": Channel(sensor="gps", kind="latitude"),
        "lone": Channel(sensor="beacon", kind="longitude"),
        "yaw": Channel(sensor="compass", kind="angle", unit="rad"),
        "course": Channel(sensor="gps", kind="angle", unit="deg"),
        "mode": Channel(sensor="state", kind="discrete"),
        "pressure": Channel(sensor="air", kind="linear"),
        "silent": Channel(sensor="air", kind="linear"),
        **{f"q{axis}": Channel(sensor="attitude", kind="quaternion") for axis in "xwy"},
    }
)


def awkward_track(rng, rows, interval_s=STEP_S):
    """Centimetres across the date line, spinning angles, flipping quaternions, holes and a late clock."""

    def walk(size):
        return rng.normal(0, size, rows).cumsum()

    quaternion = np.stack([walk(0.02) + each for each in (0.5, 0.5, -0.5, 0.5)], 1) * rng.choice(
        [-1, 1], (rows, 1)
    )
    columns = {
        "lat": 63.123456 + walk(1e-7),
        "lon": (360 + walk(1e-7)) % 360 - 180,
        "lone": 12 + walk(1e-6),
        "yaw": (walk(0.5) + np.pi) % (2 * np.pi) - np.pi,
        "course": walk(30) % 360,
        "mode": np.arange(rows),
        "pressure": (101_325 + walk(0.004)).round(2),
        "silent": np.full(rows, np.nan),
    } | dict(zip(("qw", "qx", "qy", "qz"), quaternion.T, strict=True))
    values = np.stack([columns[name] for name in SCHEMA.names], 1)
    values[rng.random(values.shape) < 0.05] = np.nan
    values[: rows // 10, 1:3] = 0
    steps_s = interval_s * rng.choice([0.01, 1, 1, 1, 1, 1.3, 4], rows) * rng.uniform(0.9, 1.1, rows)
    return Track(1_700_000_000_000_000 + (steps_s.cumsum() * 1e6).astype(np.int64), values)


def awkward(kind=Flights, seed=0, rows=(3000, 700, 12, 1), interval_s=STEP_S):
    rng = np.random.default_rng(seed)
    return kind(SCHEMA, [awkward_track(rng, each, interval_s) for each in rows], STEP_S)


def mixed():
    mixture = Mixture(awkward())
    mixture.mix_in(awkward(seed=1, rows=[40] * 30))
    return mixture


def absurd():
    (track,) = awkward(rows=[900]).tracks
    track.values[::37, SCHEMA.index["pressure"]] = [1e29, -1e29, np.inf, 1e35, 3e13] * 5
    return Flights(SCHEMA, [track], STEP_S)


@pytest.mark.parametrize(
    ("make", "style", "context_us"),
    [
        (awkward, Style(), CONTEXT_US),
        (awkward, Style(run=16), CONTEXT_US),
        (lambda: awkward(rows=[9, 3, 1]), Style(run=4), CONTEXT_US),
        (lambda: awkward(PacedFlights, interval_s=0.5), Style(), CONTEXT_US),
        (mixed, Style(), np.empty(0)),
        (absurd, Style(), np.empty(0)),
    ],
)
def test_the_device_gathers_what_serving_would(make, style, context_us):
    assert_as_served(make(), Dice(np.random.default_rng(0), CPU), style, context_us)


def assert_as_served(flights, dice, style, context_us):
    puzzles = flights.puzzles(dice, 36, 32, style)
    asked = puzzles.shuffled(dice, 1024)
    ours = list(gathered(puzzles, asked, SCHEMA, context_us, 400))
    ours, puzzles, asked = tree_map_only(torch.Tensor, torch.Tensor.cpu, (ours, puzzles, asked))
    served = batches(puzzles.questions(SCHEMA, *asked), context_us, 400, CPU)
    for batch, expected in zip(ours, served, strict=True):
        assert expected.hidden.any()
        for name in ("present", "level", "noise"):
            assert torch.equal(getattr(batch.inputs, name), getattr(expected.inputs, name)), name
        assert torch.equal(batch.hidden, expected.hidden)
        assert torch.equal(batch.pattern, expected.pattern)
        torch.testing.assert_close(batch.inputs.offset_s, expected.inputs.offset_s, rtol=1e-6, atol=0)
        # Float32 rounding of the moves around the cell, however large the readings themselves are.
        sizes = [*expected.inputs.local.abs(), expected.truth.abs(), *expected.inputs.context.abs().unbind(2)]
        allowed = 3e-6 * torch.from_numpy(SCHEMA.length(torch.stack(sizes).amax(0).numpy())) + 1e-8
        assert ((batch.truth - expected.truth).abs() <= allowed).all()
        assert ((batch.inputs.local - expected.inputs.local).abs() <= allowed).all()
        # The slope between samples a millisecond apart magnifies that rounding.
        assert ((batch.inputs.anchor - expected.inputs.anchor).abs() <= 10 * allowed).all()
        assert ((batch.inputs.context - expected.inputs.context).abs() <= allowed[..., None]).all()


def ramps(lengths=(1000, 1000)):
    """A channel that reads its own time, and one that names its track."""
    schema = Schema(
        {"clock": Channel(sensor="a", kind="linear"), "track": Channel(sensor="b", kind="linear")}
    )
    tracks = [
        Track(np.arange(rows) * 100_000, np.stack([np.arange(rows) * STEP_S, np.full(rows, number)], 1))
        for number, rows in enumerate(lengths)
    ]
    return Flights(schema, tracks, STEP_S)


def test_a_piece_keeps_its_pace_and_its_own_track():
    rng = np.random.default_rng(0)
    (batch,) = drawn_batches(ramps(), rng, np.empty(0), CPU, count=1, rows=2000, pieces=600)
    inputs, bridged = batch.inputs, batch.bridged[:, 0] > 0
    speed = inputs.local[NEXT, :, 0] / (inputs.offset_s[NEXT] - inputs.offset_s[LAST])[:, 0]
    torch.testing.assert_close(speed[bridged], torch.ones_like(speed[bridged]))
    assert not inputs.local[..., 1].any(), "a piece reached into another track"


def test_every_pattern_hides_its_share_and_rows_come_from_everywhere():
    puzzles = ramps([20_000]).puzzles(Dice(np.random.default_rng(0), CPU), 1200, 1, Style())
    shares = [puzzles.hidden[puzzles.pattern == each].float().mean() for each in range(len(PATTERNS))]
    assert shares == pytest.approx([0.54, 0.83, 0.62, 0.36, 0.36, 0.75], abs=0.04)
    middles_s = puzzles.truth[..., 0].nanmean(1)
    assert np.histogram(middles_s, 4, (0, 2000))[0] == pytest.approx([300] * 4, abs=60)


def test_a_draw_in_several_parts_keeps_its_patterns_and_rows(monkeypatch):
    monkeypatch.setattr(examples, "MOST_CELLS_AT_ONCE", 1)
    questions = ramps().draw(np.random.default_rng(0), 640, pieces=64)
    assert np.bincount(questions.pattern).tolist() == [110] * 4 + [100] * 2
    assert questions.hidden.any(1).all()
