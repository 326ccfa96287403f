"""What `fill` and `thin` write, where they write it, and what they take from a log's own description."""

import json
import sys
from dataclasses import replace
from datetime import datetime, timezone
from unittest.mock import Mock

import polars as pl
import pytest
from mcap.reader import make_reader
from numpy.testing import assert_allclose, assert_array_equal

import telefill
from helpers import every, scattered, telefill_command, write_csv
from telefill import Channel, Config, guess, offline
from telefill_ground import replay
from telefill_ground.commands import inputs, rewriting
from telefill_ground.commands.stated import with_stated
from telefill_ground.logs import read_log

GAPPY = "time,alt,sats,mode,spare\n0.0,1,9,=AUTO(),\n0.5,,,,\n1.0,2,10,RTL,\n"
HEADING = "time,nose,alt\n0,355,1\n1,,\n2,5,3\n"
NOSE = Channel(sensor="compass", kind="angle", unit="deg")


@pytest.fixture
def saved(tmp_path):
    def save(text=GAPPY, name="a.csv"):
        path = tmp_path / "in" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return save


def filled(log, ending, *options):
    out = log.parent.parent / f"out.{ending}"
    assert telefill_command("fill", log, "-o", out, *options) == 0
    return out


def played(path):
    """Each message's time and fields, in the order in which a player shows them."""
    with path.open("rb") as file:
        found = make_reader(file, validate_crcs=True).iter_messages()
        return [(message.log_time / 1e9, json.loads(message.data)) for _, _, message in found]


def test_parquet_has_types_and_text_as_it_came(saved):
    frame = pl.read_parquet(filled(saved(), "parquet"))
    assert frame["time", "alt", "alt_filled", "sats", "mode", "spare", "spare_filled"].rows() == [
        (0.0, 1.0, 0, 9, "=AUTO()", None, None),
        (0.5, 1.5, 1, 9, "=AUTO()", None, None),
        (1.0, 2.0, 0, 10, "RTL", None, None),
    ]
    assert frame["time", "alt", "sats", "mode"].dtypes == [pl.Float64, pl.Float64, pl.Int64, pl.String]


@pytest.mark.parametrize("options", [(), ("--rate", 1)])
@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (
            ("2024-05-31T14:30:00Z", "2024-05-31T14:30:01Z"),
            datetime(2024, 5, 31, 14, 30, tzinfo=timezone.utc),
        ),
        ((1717165800 * 10**9, 1717165801 * 10**9), 1717165800 * 10**9),
        (("14:30:00", "14:30:01"), 52200),
    ],
)
def test_a_time_in_parquet_is_never_text(saved, cells, first, options):
    log = saved("time,alt\n{},1\n{},2\n".format(*cells))
    assert pl.read_parquet(filled(log, "parquet", *options))["time"][0] == first


def test_text_stays_text_in_a_spreadsheet_and_a_negative_time_stays_a_number(saved):
    lines = filled(saved("time,@who\n-0.5,=1+1\n0.5,\n"), "csv").read_text().splitlines()
    assert lines == ["time,'@who,'@who_filled,'@who_std", "-0.5,'=1+1,0,0.0", "0.5,'=1+1,1,0.0"]


def test_mcap_holds_flat_rows_that_fit_their_schema(saved):
    out = filled(saved(GAPPY.replace("time", "time_ms")), "mcap")
    with out.open("rb") as file:
        summary = make_reader(file).get_summary()
    (schema,), (channel,) = summary.schemas.values(), summary.channels.values()
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    assert summary.chunk_indexes

    time_s, row = played(out)[1]
    assert time_s == row["timestamp"] == 0.0005
    assert (row["alt"], row["alt_filled"], row["sats"], row["mode"]) == (1.5, 1, 9, "=AUTO()")
    assert row["alt_std"] > 0
    assert not any(key.startswith("spare") for key in row)
    types = {"number": float, "integer": int, "string": str}
    properties = json.loads(schema.data)["properties"]
    assert all(type(value) is types[properties[key]["type"]] for key, value in row.items())


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([-2, -1, 0, 1], [(0, -2), (1, -1), (2, 0), (3, 1)]),
        ([90, 91, 1, 2], [(90, 90), (91, 91), (92, 1), (93, 2)]),
        ([1, 2, 1.5, 3], [(1, 1), (1.5, 1.5), (2, 2), (3, 3)]),
        ([40, 30, 20, 10], [(10, 10), (20, 20), (30, 30), (40, 40)]),
    ],
    ids=["negative", "reboot", "late", "reversed"],
)
def test_mcap_plays_in_order_and_keeps_the_true_stamps(saved, times, expected):
    log = saved("time,alt\n" + "".join(f"{time},{row}.5\n" for row, time in enumerate(times)))
    assert [(time_s, row["timestamp"]) for time_s, row in played(filled(log, "mcap"))] == expected


@pytest.mark.parametrize("ending", ["parquet", "mcap"])
def test_thin_writes_every_format(saved, tmp_path, ending):
    (config := tmp_path / "config.toml").write_text("[channels]\nalt = { tolerance = 0.5 }")
    log, out = saved("time,alt\n0,1\n0.5,2\n1,3\n"), tmp_path / f"out.{ending}"
    assert telefill_command("thin", log, "-o", out, "--config", config) == 0
    rows = [row for _, row in played(out)] if ending == "mcap" else pl.read_parquet(out).to_dicts()
    assert [row.get("alt") for row in rows] == [1, None, 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), {"a.tsv", "b.csv", "c.csv", "d 1.5.csv"}),
        (("--format", "parquet"), {"a.parquet", "b.parquet", "c.parquet", "d 1.5.parquet"}),
    ],
)
def test_a_folder_gets_the_logs_names(saved, tmp_path, options, expected):
    logs = [saved(name=name) for name in ("a.tsv", "b.dat", "c", "d 1.5")]
    assert telefill_command("fill", *logs, "-o", tmp_path / "out", *options) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("in/a.csv in/A.dat -o out", "would overwrite each other"),
        ("in/a.csv in/b.csv -o out.mcap", "must name a folder"),
        ("in/a.csv -o out.xlsx", "end its name with"),
        ("in/a.csv -o out.csv --format mcap", "disagrees"),
        ("in/a.csv -o in --format csv", "is an input"),
        ("in/b.csv -o out.mcap --time-column t", "cannot write out.mcap: 'timestamp' names two columns"),
        ("in/c.csv -o out.csv", "gives to a mark on 'alt'"),
    ],
)
def test_an_output_that_cannot_be_is_refused(saved, tmp_path, monkeypatch, capsys, arguments, complaint):
    logs = {saved(), saved(name="A.dat"), saved("t,timestamp\n0,1\n", "b.csv")}
    logs.add(saved("time,alt,alt_std\n0,1,\n", "c.csv"))
    monkeypatch.chdir(tmp_path)
    assert telefill_command("fill", *arguments.split()) == 1
    assert complaint in capsys.readouterr().err.splitlines()[-1]
    assert set(tmp_path.rglob("*")) == logs | {tmp_path / "in"}


@pytest.mark.parametrize("ending", ["csv", "parquet", "mcap"])
def test_an_interruption_leaves_the_earlier_output(saved, tmp_path, monkeypatch, ending):
    out, blocks = filled(log := saved(), ending), offline.Filling.blocks
    before = out.read_bytes()

    def interrupted(filling):
        yield next(blocks(filling))
        raise KeyboardInterrupt

    monkeypatch.setattr(offline.Filling, "blocks", interrupted)
    assert telefill_command("fill", log, "-o", out, "--rate", 10) == 130
    assert (out.read_bytes(), set(tmp_path.iterdir())) == (before, {log.parent, out})


@pytest.mark.parametrize("options", [{}, {"rate_hz": 7, "delay_s": 1}])
def test_blocks_give_what_filling_at_once_gives(flight, any_model, monkeypatch, options):
    table = scattered(flight, 1)
    whole = telefill.fill(table.time_s, table.columns, model=any_model, **options)
    monkeypatch.setattr(offline, "CELLS_PER_BLOCK", 500)
    pieces = telefill.fill(table.time_s, table.columns, model=any_model, **options)
    assert_array_equal(pieces.time_s, whole.time_s)
    for name, column in whole.columns.items():
        if any_model and column.dtype.kind == "f":  # ONNX Runtime's rounding depends on a batch's size
            assert_allclose(pieces.columns[name], column, rtol=1e-4, atol=1e-4)
        else:
            assert_array_equal(pieces.columns[name], column)


@pytest.mark.parametrize(
    ("ending", "read"),
    [
        ("csv", pl.read_csv),
        ("parquet", pl.read_parquet),
        ("mcap", lambda path: pl.DataFrame({"": [str(played(path))]})),
    ],
)
@pytest.mark.parametrize("options", [(), ("--rate", 3)])
def test_a_file_is_the_same_whatever_its_blocks(saved, monkeypatch, ending, read, options):
    # The first block has only whole values and no text, and the grid has blocks with no row at all.
    log = saved("time_ms,alt,mode\n0,1,\n1000,1,\n2000,,\n3000,2,\n25000,4,RTL\n")
    whole = read(filled(log, ending, *options))
    monkeypatch.setattr(offline, "CELLS_PER_BLOCK", 4)
    assert read(filled(log, ending, *options)).equals(whole)


def test_empty_columns_are_not_channels():
    columns = {"alt": [1, None, 3]} | {f"spare{number}": [None] * 3 for number in range(600)}
    table = telefill.fill([0, 1, 2], columns)
    assert (table.columns["alt"][1], table.columns["spare599_filled"].tolist()) == (2, [-1] * 3)


def test_a_wide_tables_guess_names_only_its_telling_columns(caplog):
    caplog.set_level("INFO")
    quaternions = {f"{stem}{axis}": [1.0, 0.5] for stem in ("q", "attitude_") for axis in "wxyz"}
    plain = {f"ch{number}": [0.5, 1.5] for number in range(100)} | {"note": ["a", None]}
    telefill.fill([0, 1], quaternions | plain | {"heading": [350, 65535]})
    assert "q: qw (quaternion)" in caplog.text
    assert "heading (angle, deg); 100 linear, 1 discrete channels" in caplog.text


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_once_it_takes_a_while(saved, monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(rewriting, "PROGRESS_AFTER_S", 1e6)
    filled(saved(), "csv")
    assert "to go" not in capsys.readouterr().err
    monkeypatch.setattr(rewriting, "PROGRESS_AFTER_S", 0)
    filled(saved(), "csv")
    assert ("to go" in capsys.readouterr().err) == terminal


@pytest.fixture
def stating(monkeypatch):
    """Makes every log that a command reads say this of its columns."""

    def state(**channels):
        monkeypatch.setattr(inputs, "read", lambda path, _: replace(read_log(path), channels=channels))

    return state


def test_a_stated_kind_beats_the_guess_and_gives_way_to_the_config(saved, stating, tmp_path):
    stating(nose=NOSE)
    assert pl.read_csv(filled(saved(HEADING), "csv"))["nose"][1] == 0
    (config := tmp_path / "config.toml").write_text("[channels]\nNose = { kind = 'linear' }")
    assert pl.read_csv(filled(saved(HEADING), "csv", "--config", config))["nose"][1] == 180


def test_stated_channels_do_not_hide_a_config_that_fits_nothing(saved, stating, tmp_path, capsys):
    stating(nose=NOSE)
    (config := tmp_path / "config.toml").write_text("[channels]\ndepth = {}")
    assert telefill_command("fill", saved(HEADING), "-o", tmp_path / "out.csv", "--config", config) == 1
    assert "none of the expected channels" in capsys.readouterr().err


def test_thin_uses_a_stated_kind_and_its_marks_then_rule(saved, stating, tmp_path):
    (config := tmp_path / "config.toml").write_text("[channels]\nnose = { tolerance = 1 }")
    log = saved("time,nose\n0,355\n0.5,0\n1,5\n")
    stating(nose=NOSE)
    assert telefill_command("thin", log, "-o", (thin := log.with_name("b.csv")), "--config", config) == 0
    assert pl.read_csv(thin)["nose"].to_list() == [355, None, 5]
    stating(nose=Channel(kind="linear"))
    assert pl.read_csv(filled(thin, "csv"))["nose"][1] == 0


def test_the_model_beats_a_log_which_is_told_of_another_unit(flight, model_path, stating, saved, caplog):
    log = write_csv(saved(), every(flight, 5))
    plain = filled(log, "csv", "--model", model_path).read_text()
    stating(heading=Channel(kind="linear", unit="degrees"), lat=Channel(kind="discrete", sensor="gps"))
    assert filled(log, "csv", "--model", model_path).read_text() == plain
    assert "not converted" not in caplog.text
    stating(heading=Channel(kind="angle", unit="rad"))
    assert filled(log, "csv", "--model", model_path).read_text() == plain
    assert "heading is in rad, but is taken as deg" in caplog.text


@pytest.mark.parametrize(
    ("configured", "expected"),
    [
        ({}, {"nose": NOSE, "alt": Channel()}),
        ({"alt": Channel()}, {"alt": Channel()}),
        ({"NOSE": Channel(sensor="mag")}, {"NOSE": Channel(sensor="mag", kind="angle", unit="deg")}),
        ({"nose": Channel(unit="m")}, {"nose": Channel(sensor="compass", unit="m")}),
    ],
)
def test_training_takes_the_same_columns_whatever_a_log_states(saved, configured, expected):
    log = replace(read_log(saved(HEADING)), channels={"nose": NOSE})
    assert with_stated(Config(channels=configured), [log], config_chooses=True).channels == expected


def test_a_statement_that_would_be_refused_is_left_to_the_guess(saved):
    stated = dict.fromkeys("abcd", Channel(sensor="attitude", kind="quaternion"))
    stated |= {"heading": Channel(unit="degrees true"), "mode": Channel(kind="linear")}
    log = replace(read_log(saved("time,a,b,c,d,heading,mode\n0,1,0,0,0,350,RTL\n")), channels=stated)
    channels = with_stated(Config(channels={"a": Channel(kind="linear")}), [log]).channels
    kinds = [each.kind for each in guess.complete(channels, log.table.columns).channels.values()]
    assert kinds == ["linear"] * 4 + ["angle", "discrete"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("m/s²", "m/s/s", True),
        ("m/s^2", "m/s2", True),
        ("Feet", "ft", True),
        ("meters per second", "m/s", True),
        ("°C", "degC", True),
        ("°/s", "degrees/sec", True),
        ("volts", "V", True),
        ("m", "ft", False),
        ("mW", "MW", False),
        ("ms", "m/s", False),
        ("mV", "V", False),
    ],
)
def test_a_config_may_spell_a_models_unit_differently(one, other, same):
    assert guess.same_unit(one, other) == same
    if same:
        assert guess.merge_channels({"x": Channel(unit=one)}, {"x": Channel(unit=other)})["x"].unit == other


def test_replay_groups_channels_by_the_stated_sensor(saved, stating, monkeypatch):
    sent = []
    monkeypatch.setattr(replay.Player, "playing", lambda _, script, link: sent.extend(script) or ())
    monkeypatch.setattr("telefill_edge.link.Link", Mock())
    stating(nose=NOSE)
    assert telefill_command("replay", saved(HEADING), "--broker", "mqtt://127.0.0.1:1") == 0
    assert {message.sensor for message in sent} == {"compass", "position"}
