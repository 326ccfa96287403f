"""`train --from` starts from exactly the incumbent, judges it fairly, and writes only the better model."""

import importlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

from helpers import every, telefill_command, write_csv
from telefill import Channel, Config, Table, TelefillError, default
from telefill.bundle import Bundle, Outcome, Validation, load_bundle
from telefill_ground.evaluation.fingerprints import Memory
from telefill_ground.models import ARCHITECTURES
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import bundling, export, pipeline, retraining, weights
from telefill_ground.training.choices import with_earlier_choices
from telefill_ground.training.comparison import compare
from telefill_ground.training.dataset import prepare
from telefill_ground.training.pipeline import Options, Run

RELEASED = Path(__file__).parent / "stored" / "version1.tfm"
CONFIG = Config(channels={"alt": Channel(), "vz": Channel(), "heading": Channel()})


def named(tables):
    return {str(number): table for number, table in enumerate(tables)}


def changed(bundle, **fields):
    return Bundle(msgspec.structs.replace(bundle.manifest, **fields), bundle.graph)


def plain(bundle, method):
    both = Validation(bridged=Outcome(method=method), live=Outcome(method="hold"))
    return changed(bundle, validation=dict.fromkeys(bundle.manifest.channels, both))


def digests(flights):
    return {track.values.tobytes() for track in flights.tracks}


@pytest.fixture(autouse=True)
def brief_validation(monkeypatch):
    monkeypatch.setattr(pipeline, "FEWEST_VALIDATION_CELLS", 10_000)


@pytest.fixture(scope="module")
def released():
    return load_bundle(RELEASED)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_weight_and_scale_comes_back_out_of_the_graph(flights, tmp_path, architecture):
    options, device = Options(architecture=architecture, device="cpu"), torch.device("cpu")
    old = Run(prepare(named(flights[:2]), CONFIG), tmp_path / "m", options, 0)
    original = old.build(old.dataset.training)
    stage = original.stages[0]
    for batch, _ in zip(stage.batches(np.random.default_rng(0)), range(3), strict=False):
        stage.step(batch)
    original.networks.eval()
    model = bundling.exported(original, old.example(original), old.dataset, architecture, {})

    wilder = [Table(t.time_s, {k: t.columns[k] * 0.5 for k in CONFIG.channels}) for t in flights[2:4]]
    dataset = prepare(named(wilder), Config(), model.manifest)
    build = importlib.import_module(ARCHITECTURES[architecture]).build
    fresh = build(dataset.training, np.random.default_rng(1), device, realistic=False)
    unseen = Run(dataset, tmp_path / "m", Options(seed=5), 0).example(fresh)
    with pytest.raises(TelefillError, match="differs"):
        export.check(fresh.graph.eval(), model, unseen)
    assert weights.restore(fresh.graph, model, old.example(fresh))
    export.check(fresh.graph, model, unseen)

    # Training must start from that same function, whatever a layer does with a batch's statistics.
    fresh.graph.train()
    for module in fresh.graph.modules():
        if isinstance(module, torch.nn.Dropout):
            module.eval()
    export.check(fresh.graph, model, unseen)


def test_a_bundle_of_an_earlier_design_gets_a_new_candidate_and_the_better_one_written(
    flights, released, tmp_path, capsys, caplog
):
    for number, table in enumerate(flights[:4]):
        write_csv(tmp_path / f"{number}.csv", table)
    plain(released, "hold").save(tmp_path / "weak.tfm")
    out = tmp_path / "new.tfm"
    assert telefill_command("train", tmp_path, "--from", tmp_path / "weak.tfm", "-o", out, "--steps", 8) == 0
    assert "The candidate is better" in capsys.readouterr().out
    assert "no fingerprints" in caplog.text and "starts afresh" in caplog.text
    was, now = released.manifest, load_bundle(out).manifest
    assert (now.channels, now.rate_hz, now.step_s) == (was.channels, was.rate_hz, was.step_s)
    assert now.training["from"] == now.training["without_fingerprints"] == plain(released, "hold").checksum
    # Eight steps beat holding by this much only from the default model.
    assert now.validation["alt"].live.errors["model"] < 0.7 * now.validation["alt"].live.errors["hold"]
    assert sorted(path.name for path in tmp_path.glob("new*")) == ["new.tfm"]


def test_a_worse_candidate_never_takes_the_incumbents_place(
    flights, model_path, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(retraining, "LEARNING_RATE_SHARE", 50)
    for number, table in enumerate(flights):
        write_csv(tmp_path / f"{number}.csv", every(table, 3))
    incumbent = load_bundle(model_path)
    assert (
        telefill_command("train", tmp_path, "--from", model_path, "-o", tmp_path / "new.tfm", "--steps", 8)
        == 0
    )
    assert "The incumbent is better" in capsys.readouterr().out
    assert load_bundle(tmp_path / "new.tfm") == incumbent
    assert load_bundle(tmp_path / "new.rejected.tfm").graph != incumbent.graph


def test_a_chain_remembers_every_flight_and_is_never_judged_on_one_it_learned(flights, released):
    manifest, learned = changed(released, fingerprints=[]).manifest, set()
    for given in (flights[:3], flights[3:5], [*flights[:2], flights[5]], flights):
        dataset = prepare(named(given), Config(), manifest)
        manifest = msgspec.structs.replace(manifest, fingerprints=dataset.fingerprints)
        learned |= digests(dataset.training)
        assert digests(dataset.validation) and not digests(dataset.validation) & learned
    memory = Memory(manifest.fingerprints)
    uses = {}
    for name, table in named(flights).items():
        alone = prepare({name: table}, CONFIG)
        uses[name] = memory.use_of(alone.schema, alone.training.tracks)
    assert sorted(uses.values()) == ["training"] * 5 + ["validation"] * 2
    for use, complaint in (("training", "none can judge it"), ("validation", "was validated on")):
        with pytest.raises(TelefillError, match=complaint):
            prepare({name: flights[int(name)] for name in uses if uses[name] == use}, Config(), manifest)


def test_the_comparison_names_the_winner_of_each_channel_and_counts_a_lost_one(flights, released):
    def questions(tables):
        return prepare(named(tables), Config(), released.manifest).validation.draw(
            np.random.default_rng(0), 3000
        )

    asked, pchip = questions(flights), plain(released, "pchip")
    assert compare(released, released, asked).overall == (0, 0)
    mixed = changed(
        released, validation=pchip.manifest.validation | {"alt": released.manifest.validation["alt"]}
    )
    winners = {name: each.change.winner for name, each in compare(pchip, mixed, asked).quantities.items()}
    assert winners == {"alt": "second", "vz": "neither", "heading": "neither"}
    assert compare(mixed, pchip, asked).overall.winner == "first"

    without_alt = questions([Table(t.time_s, {k: t.columns[k] for k in ("vz", "heading")}) for t in flights])
    kept = {name: each for name, each in released.manifest.validation.items() if name != "alt"}
    found = compare(released, changed(released, validation=kept), without_alt)
    assert (list(found.unjudged), found.overall.winner) == (["alt"], "first")


def test_a_channel_that_all_but_stands_still_decides_nothing(flights, released):
    still = [Table(t.time_s, t.columns | {"vz": t.time_s * 1e-6}) for t in flights]
    asked = prepare(named(still), Config(), released.manifest).validation.draw(np.random.default_rng(0), 3000)

    def using(method):
        outcome = msgspec.structs.replace(released.manifest.validation["vz"].bridged, method=method)
        return changed(released, validation={"vz": Validation(bridged=outcome, live=outcome)})

    found = compare(using("hold"), using("linear"), asked)
    before, after = found.quantities["vz"].dense
    assert before > 100 * after
    assert found.overall.winner == "neither"


def test_the_texture_is_computed_only_for_noise(flights, model, tmp_path):
    run = Run(
        prepare(named(flights[-1:]), Config(), model.manifest), tmp_path / "m", Options(device="cpu"), 0
    )
    example = run.example(Trainee(None, [], None, model.manifest.context_steps))
    inputs = {name: each.numpy() for name, each in example.inputs._asdict().items()}
    noisy, quiet = model.run(inputs), model.run(inputs | {"noise": inputs["noise"] * 0})
    assert noisy.texture.any() and not quiet.texture.any()
    np.testing.assert_array_equal(noisy[:2], quiet[:2])


def test_slow_logs_keep_their_times_and_hide_few_samples_in_a_row(flights, released):
    dataset = prepare(named(every(table, 5) for table in flights), Config(), released.manifest)
    asked = dataset.training.draw(np.random.default_rng(0), 2000)
    near = asked.samples.around(asked.queries, np.empty(0))
    scored = asked.answers(near)[1]
    behind_s = -np.where(near.present & (near.offset_s <= 0), near.offset_s, -np.inf).max(0)
    assert set(behind_s[scored].round(3)) == {0.5, 1.0}


def test_fast_logs_are_slowed_to_the_models_pace(flights, released):
    manifest = changed(released, step_s=0.3).manifest
    (track, *_) = prepare(named(flights), Config(), manifest).training.tracks
    assert set(np.diff(track.time_us)) == {300_000}


@pytest.mark.parametrize(
    ("earlier", "new", "model_error", "chosen"),
    [
        ("model", "linear", 0.99, "model"),
        ("model", "linear", 1.2, "linear"),
        ("pchip", "linear", 1.2, "pchip"),
    ],
)
def test_slow_logs_overrule_a_choice_only_with_good_cause(earlier, new, model_error, chosen):
    was = Outcome(method=earlier, std_scale=2)
    now = Outcome(method=new, errors={"linear": 1, "pchip": 1.02, "model": model_error})
    both = ({"a": Validation(bridged=each, live=each)} for each in (now, was))
    found = with_earlier_choices(*both, slow=True)["a"].live
    assert (found.method, found.std_scale) == (chosen, 2)


def test_what_cannot_be_fine_tuned_is_refused_in_one_line(flight, released, tmp_path, capsys):
    log, out = write_csv(tmp_path / "a.csv", flight), tmp_path / "out.tfm"
    other = write_csv(tmp_path / "b.csv", Table(flight.time_s, {"depth": flight.columns["alt"]}))
    seldom = write_csv(tmp_path / "c.csv", Table(flight.time_s * 40, flight.columns))
    slow = write_csv(tmp_path / "d.csv", every(flight, 3))
    (tmp_path / "c.toml").write_text('[channels]\nheading = { kind = "linear" }\n')
    changed(released, architecture="future").save(tmp_path / "future.tfm")
    for arguments, complaint in [
        ([other, "--from", RELEASED], "none of the model's channels"),
        ([seldom, "--from", RELEASED], "too seldom"),
        ([log, "--from", log], "not a telefill model"),
        ([log, "--from", RELEASED, "--config", tmp_path / "c.toml"], "in the model"),
        ([log, "--from", RELEASED, "--arch", "dcgan"], "keeps the architecture"),
        ([log, "--from", tmp_path / "future.tfm"], "no architecture 'future'"),
        ([slow, "--from", RELEASED], "add flights at the full rate"),
        ([log, "--from", default.PATH], "all training starts from the default model"),
        ([log, "--from", tmp_path / "future.tfm", "-o", tmp_path / "future.tfm"], "is an input"),
    ]:
        assert telefill_command("train", "-o", out, "--steps", 1, *arguments) == 1
        assert complaint in capsys.readouterr().err
    assert not list(tmp_path.glob("out*"))


def test_degrees_are_not_taken_for_the_incumbents_radians(released, flights):
    channels = released.manifest.channels | {"heading": Channel(kind="angle", unit="rad")}
    with pytest.raises(TelefillError, match="seem to have degrees"):
        prepare(named(flights[:2]), Config(), changed(released, channels=channels).manifest)
