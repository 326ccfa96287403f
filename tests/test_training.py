"""Training repeats, resumes, validates honestly, and exports what it trained."""

import signal

import numpy as np
import pytest
import torch

from helpers import hide
from telefill import Channel, Config, Model, Table, TelefillError, fill
from telefill_ground.logs import read_log
from telefill_ground.models.attention_gan.trainee import AttentionGan, build
from telefill_ground.training import export, loop, pipeline, validation
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.comparison import Change, compare
from telefill_ground.training.dataset import prepare
from telefill_ground.training.mixing import Mixture
from telefill_ground.training.pipeline import Options, train

SMALL = Config(channels={"alt": Channel(), "vz": Channel(), "heading": Channel(tolerance=2)})


def trained(flights, path, config=SMALL, **options):
    tables = {str(number): table for number, table in enumerate(flights)}
    return train(tables, path, config, Options(**{"steps": 40, "device": "cpu"} | options), started_s=0)


def trainee(flights, device="cpu"):
    dataset = prepare({"a": flights[0], "b": flights[1]}, Config())
    return build(dataset.training, np.random.default_rng(0), torch.device(device), realistic=False)


def test_a_seed_and_a_step_count_repeat_even_across_an_interrupt(flights, tmp_path, monkeypatch):
    whole = trained(flights, tmp_path / "whole")
    assert trained(flights, tmp_path / "other", seed=1).graph != whole.graph

    step, steps = AttentionGan.estimate_step, []

    def interrupted_step(self, batch):
        steps.append(None)
        if len(steps) == 20:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch)

    monkeypatch.setattr(AttentionGan, "estimate_step", interrupted_step)
    with pytest.raises(KeyboardInterrupt):
        trained(flights, tmp_path / "resumed")
    assert not (tmp_path / "resumed").exists()
    trained(flights, tmp_path / "resumed")
    assert len(steps) == 40
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other", "resumed", "whole"]
    assert whole.manifest.channels["heading"].tolerance is None


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_not_resumed(tmp_path):
    network, path = torch.nn.Linear(1, 1), tmp_path / "checkpoint"
    Checkpoint(path, "first").save(network, [], loop.Position(round=3))
    assert Checkpoint(path, "first").restore(network, []).round == 3
    assert Checkpoint(path, "second").restore(network, []).round == 0
    path.write_bytes(path.read_bytes()[:40])
    assert Checkpoint(path, "first").restore(network, []).round == 0


def test_the_time_allowed_is_shared_between_the_stages(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(loop.time, "monotonic", lambda: clock[0])

    def one_second_step(_):
        clock[0] += 1
        return torch.zeros(())

    stages = [
        loop.Stage("stage", share, 1, 10**6, [], lambda _: iter(range(7)), one_second_step)
        for share in (0.75, 0.25)
    ]
    position = loop.fit(
        torch.nn.Linear(1, 1), stages, loop.Budget(60, None), 0, Checkpoint(tmp_path / "c", "")
    )
    assert position.steps[:2] == [45, 15]


def test_every_part_of_the_generator_and_the_discriminator_learns(flights):
    gan = trainee(flights)
    for stage in gan.stages:
        for batch in list(stage.batches(np.random.default_rng(0)))[:3]:
            assert torch.isfinite(stage.step(batch))
    idle = [
        name
        for name, weights in gan.networks.named_parameters()
        if weights.grad is None or not weights.grad.any()
    ]
    assert not idle


def test_training_starts_from_the_default_model(flights):
    gan, shipped = trainee(flights), Model("default")
    batch = next(gan.stages[0].batches(np.random.default_rng(0)))
    given = {name: each.numpy() for name, each in batch.inputs._asdict().items()}
    ours, anchor = gan.graph.eval()(*batch.inputs)[0].detach().numpy(), given["anchor"]
    theirs, hidden = shipped.run(given).estimate, batch.hidden.numpy() > 0
    apart, corrected = (np.abs(each - theirs)[hidden] for each in (ours, anchor))
    assert np.median(apart[corrected > 0] / corrected[corrected > 0]) < 0.3


@pytest.mark.parametrize(
    ("ratios", "wins"),
    [
        ([0.98] * 8, True),
        ([0.1, 0.1, 0.9, 0.95, 0.95, 0.97, 0.97, 1.0], True),  # large gains vary much
        ([0.5] + [1.0] * 7, False),
        ([0.995] * 8, False),
        ([0.9] * 7 + [2.0], False),
    ],
)
def test_a_win_must_not_rest_on_one_stretch(ratios, wins):
    stretch = np.arange(8).repeat(10)
    errors = np.stack([np.ones(80), np.array(ratios)[stretch]])
    assert validation._wins(errors, np.arange(80) % 2, stretch) == wins


def test_a_loss_on_one_kind_of_gap_is_not_bought_by_gains_on_others():
    pattern, stretch = np.arange(80) % 2, np.arange(8).repeat(10)
    assert not validation._wins(np.stack([np.ones(80), np.array([0.3, 1.2])[pattern]]), pattern, stretch)


def test_a_coarse_sensor_is_filled_near_its_own_steps_and_a_finer_one_is_not(flights):
    coarse = {
        str(number): Table(t.time_s, {"alt": np.round(t.columns["alt"] * 2) / 2, "vz": t.columns["vz"]})
        for number, t in enumerate(flights)
    }
    gan = build(
        prepare(coarse, Config()).training, np.random.default_rng(0), torch.device("cpu"), realistic=False
    )
    estimate, on_steps = torch.tensor([[0.6, 0.6]]), torch.tensor([[[0.0, 0.0]], [[1.5, 1.5]]])
    assert gan.graph.rounding(estimate, on_steps)[0].tolist() == pytest.approx([0.5, 0.6], abs=0.005)
    assert torch.equal(gan.graph.rounding(estimate, on_steps * 0.9), estimate)


def test_a_step_keeps_every_tensor_on_its_device(flights):
    """The meta device computes nothing, but refuses a stray CPU tensor just as CUDA would."""
    for stage in trainee(flights, "meta").stages:
        assert stage.step(next(stage.batches(np.random.default_rng(0)))).device.type == "meta"


def test_the_export_check_catches_a_different_graph(flights, model):
    gan = trainee(flights)
    with pytest.raises(TelefillError, match="differs"):
        export.check(gan.graph.eval(), model, next(gan.stages[0].batches(np.random.default_rng(0))))


def test_whole_flights_are_set_aside_and_a_copy_cannot_leak(flights):
    dataset = prepare({str(number): table for number, table in enumerate(flights * 2)}, SMALL)
    assert dataset.set_aside == "2 of 7 flights"
    assert (
        len({track.values.tobytes() for track in [*dataset.training.tracks, *dataset.validation.tracks]}) == 7
    )


def test_one_flight_is_validated_on_time_blocks(flight):
    dataset = prepare({"only": flight}, SMALL)
    training, validation = (
        np.concatenate([t.time_us for t in each.tracks]) for each in (dataset.training, dataset.validation)
    )
    assert (len(training), len(validation), len(np.union1d(training, validation))) == (480, 120, 600)


def test_where_the_model_cannot_win_a_plain_method_is_used(flights, tmp_path):
    tables = [
        Table(t.time_s, {"alt": t.columns["alt"], "clock": t.time_s, "stuck": t.time_s * 0 + 7})
        for t in flights
    ]
    found = trained(tables, tmp_path / "m", Config()).manifest.validation
    assert found["clock"].bridged.method != "model"
    assert found["stuck"].live.method == "hold"
    out = fill([0, 0.1, 0.2], {"stuck": [7, None, 7]}, model=tmp_path / "m")
    assert out.columns["stuck"].tolist() == [7, 7, 7]

    forced = trained(tables, tmp_path / "m", Config(), fallback=False).manifest.validation
    assert {outcome.method for each in forced.values() for outcome in (each.live, each.bridged)} == {"model"}


def test_logs_with_mixed_rates_and_a_single_channel_train(flights, tmp_path):
    rows = np.arange(600)
    mixed = [
        hide(table, lambda name: rows % {"alt": 5, "vz": 2}.get(name, 1) == (name == "vz"))
        for table in flights
    ]
    assert trained(mixed, tmp_path / "mixed").manifest.validation.keys() == SMALL.channels.keys()
    trained(flights[:1], tmp_path / "single", Config(channels={"alt": Channel()}))
    assert fill([0, 0.1, 0.2], {"alt": [1, None, 2]}, model=Model(tmp_path / "single")).columns["alt"][
        1
    ] == pytest.approx(1.5, abs=0.3)


@pytest.mark.parametrize(
    ("rows", "config", "complaint"),
    [
        (40, Config(), "at least 100 rows"),
        (600, Config(channels={"depth": Channel()}), "channels.depth"),
        (600, Config(channels={"mode": Channel()}), "nothing to learn"),
        (600, Config(channels={"alt": Channel(), "mode": Channel(kind="linear")}), "holds text"),
    ],
)
def test_logs_that_cannot_be_learned_from_are_refused(flight, rows, config, complaint):
    with pytest.raises(TelefillError, match=complaint):
        prepare({"a": flight.take(np.arange(rows))}, config)


def as_synthetic(flights, change=lambda values: values):
    """Series of 40 rows, as `synth draw` writes them."""
    rows = np.arange(600 * len(flights))
    columns = {name: change(np.concatenate([t.columns[name] for t in flights])) for name in SMALL.channels}
    marks = {"label": np.full(len(rows), "turn", object), "synthetic": np.ones(len(rows))}
    return Table(rows * 0.1 + rows // 40 * 2, columns | marks)


@pytest.mark.parametrize(("no", "yes"), [(0.0, 1.0), (np.nan, 1.0), ("FALSE", "TRUE"), (False, True)])
def test_synthetic_rows_never_validate_or_shape_the_channels(flights, no, yes):
    real = {str(n): Table(t.time_s, {k: t.columns[k] for k in SMALL.channels}) for n, t in enumerate(flights)}
    plain, drawn = prepare(real, Config()), as_synthetic(flights[:1], lambda values: values + 1000)
    marks = np.array([no] * 600 + [yes] * 600, float if isinstance(no, float) else object)
    balanced = Table(
        np.concatenate([real["0"].time_s, drawn.time_s + 100]),
        {k: np.concatenate([real["0"].columns[k], drawn.columns[k]]) for k in SMALL.channels}
        | {"Synthetic": marks},
    )
    mixed = prepare({"drawn": drawn} | real | {"0": balanced}, Config())
    assert (mixed.digest, mixed.set_aside) == (plain.digest, plain.set_aside)
    assert (mixed.fingerprints, mixed.schema.names) == (plain.fingerprints, list(SMALL.channels))
    assert [len(track.time_us) for track in mixed.synthetic.tracks] == [40] * 30

    mixture = Mixture(mixed.training)
    shares = []
    for _ in range(2):
        shares.append((mixture.draw(np.random.default_rng(0), 400, pieces=400).truth[:, 0] > 900).mean())
        mixture.mix_in(mixed.synthetic)
    assert shares == [0, pytest.approx(0.25, abs=0.06)]


def test_synthetic_rows_with_no_time_are_left_out_and_named(tmp_path):
    (tmp_path / "a.csv").write_text("time,alt,synthetic\n0,1,0\n1,2,0\n,3,1\n,4,1\n,5,1\n")
    log = read_log(tmp_path / "a.csv")
    assert log.table.columns["alt"].tolist() == [1, 2]
    assert log.notes == ("left out 3 synthetic rows, which have no time and so show no motion",)


def test_synthetic_rows_alone_are_refused(flights):
    with pytest.raises(TelefillError, match="add real flights"):
        prepare({"drawn": as_synthetic(flights)}, Config())


@pytest.mark.parametrize(("log_ratio", "verdict"), [(None, "left out"), (-0.1, "kept")])
def test_synthetic_rows_are_kept_only_if_real_flights_gain(
    flights, tmp_path, monkeypatch, log_ratio, verdict
):
    """Noise is judged for real. A win is staged, as no fit this short wins reliably."""
    rivals = []

    def judge(plain, mixed, questions):
        rivals.extend([plain.graph, mixed.graph])
        found = compare(plain, mixed, questions)
        return found._replace(overall=Change(log_ratio, 0.01)) if log_ratio else found

    monkeypatch.setattr(pipeline, "compare", judge)
    monkeypatch.setattr(pipeline, "FEWEST_VALIDATION_CELLS", 10_000)
    noise = as_synthetic(flights, lambda values: np.random.default_rng(0).normal(0, 20, len(values)))
    bundle = trained([*flights, noise], tmp_path / "m", steps=16)
    assert bundle.manifest.training["synthetic"].startswith(verdict)
    assert rivals.index(bundle.graph) == (verdict == "kept")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
