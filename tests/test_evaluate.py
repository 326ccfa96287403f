"""`telefill evaluate` reports what a vehicle would get, and never flatters a model."""

import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from helpers import hide, messages, telefill_command, write_csv
from telefill import Sampler, Table, fill, thin
from telefill.bundle import Bundle, Outcome, Validation, load_bundle
from telefill.channels import Channel, Schema
from telefill.samples import Track
from telefill_ground.evaluation import excerpts
from telefill_ground.evaluation.fingerprints import Memory, fingerprint

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "</svg><img src=x onerror=alert(1)> $x_$ 高度"
ALT_CONFIG = "[channels]\nalt = { tolerance = 0.5 }\n"


@pytest.fixture
def evaluate(tmp_path):
    """From tables by file name to the JSON report."""

    def run(tables, *options, config=None):
        paths = [write_csv(tmp_path / name, table) for name, table in tables.items()]
        if config:
            (tmp_path / "c.toml").write_text(config, encoding="utf-8")
            options = (*options, "--config", tmp_path / "c.toml")
        assert telefill_command("evaluate", *paths, *options, "-o", tmp_path / "report.html") == 0
        return json.loads((tmp_path / "report.json").read_bytes())

    return run


def quantity(report, name):
    return next(each for each in report["quantities"] if each["name"] == name)


def trial(report, name, situation, gap_s):
    trials = quantity(report, name)["trials"]
    return next(t for t in trials if t["situation"] == situation and t["gap_s"] == pytest.approx(gap_s))


def only(table, *names):
    return Table(table.time_s, {name: table.columns[name] for name in names})


def part(table, start, end):
    return table.take(np.arange(start, end))


def walks(rows, channels, seed=0):
    steps = np.random.default_rng(seed).normal(size=(channels, rows))
    return Table(np.arange(rows) / 10, {f"c{n}": each.cumsum().round(3) for n, each in enumerate(steps)})


def altered(model, path, **changes):
    Bundle(msgspec.structs.replace(model.manifest, **changes), model.bundle.graph).save(path)
    return path


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("format", ["frame", "json"])
def test_the_verdict_has_the_real_samplers_bytes(evaluate, flight, capsys, format):
    table = only(flight, "alt")
    report = evaluate({"a.csv": flight}, config=f"[sampler]\nformat = '{format}'\n{ALT_CONFIG}")
    sampler = Sampler({"rate_hz": 10, "channels": {"alt": {"tolerance": 0.5}}}, format=format)
    sent = [payload for each in messages(table) for payload in sampler.push(each, each["timestamp"])]
    full = [json.dumps(each, separators=(",", ":")) for each in messages(table)]
    for mb_per_hour, payloads in (
        (report["link"]["mb_per_hour"], sent + sampler.flush()),
        (report["full_rate_mb_per_hour"], full),
    ):
        assert mb_per_hour == pytest.approx(sum(len(each) + 64 for each in payloads) * 60 / 1e6, rel=0.02)
    assert 0.3 < quantity(report, "alt")["sampled_worst"] <= 0.5
    assert report["version"] == 1
    assert [each["name"] for each in report["quantities"]] == ["alt"]
    assert capsys.readouterr().out.startswith("At your tolerances, ")
    loose, tight = report["curve"][-1], report["curve"][0]
    assert loose["mb_per_hour"] < tight["mb_per_hour"] and loose["mean_error"] > tight["mean_error"]


def test_errors_are_those_of_fill_and_of_numpy_and_scipy(evaluate, flight, model, model_path):
    table = part(flight, 0, 301)
    report = evaluate({"a.csv": table}, "--model", model_path)
    time_s, truth, kept = table.time_s, table.columns["alt"], np.arange(301) % 10 == 0
    sparse = hide(table, lambda _: kept).columns
    dense, live = (fill(time_s, sparse, model=model, delay_s=each).columns for each in (4.5, 0))
    for situation, method, values in [
        ("dense", "telefill", dense["alt"]),
        ("live", "telefill", live["alt"]),
        ("dense", "hold", truth[np.arange(301) // 10 * 10]),
        ("dense", "linear", np.interp(time_s, time_s[kept], truth[kept])),
        ("dense", "pchip", PchipInterpolator(time_s[kept], truth[kept])(time_s)),
    ]:
        errors = np.abs(values - truth)[~kept]
        expected = {"mean": errors.mean(), "p95": np.quantile(errors, 0.95), "worst": errors.max()}
        assert trial(report, "alt", situation, 1)["errors"][method] == pytest.approx(expected, rel=1e-3)
    inside = (np.abs(dense["alt"] - truth) <= 1.645 * dense["alt_std"])[~kept]
    assert trial(report, "alt", "dense", 1)["coverage"] == pytest.approx(inside.mean(), abs=0.01)

    assert report["verdict"]["model_is_worth_it"] == "yes"
    assert report["tolerances_suggested"] and report["verdict"]["saving"].startswith("At suggested")
    assert report["link"]["worst_error"] <= 1 and report["link"]["unrestored"] == 0
    units = {each["name"]: each["unit"] for each in report["quantities"]}
    assert (units["lat+lon"], units["qw+qx+qy+qz"], units["mode"]) == ("m", "deg", "")


def test_a_model_that_falls_back_everywhere_is_not_worth_having(evaluate, flight, model, tmp_path):
    plain = Validation(bridged=Outcome(method="pchip"), live=Outcome(method="hold"))
    path = altered(model, tmp_path / "m", validation=dict.fromkeys(model.manifest.validation, plain))
    report = evaluate({"a.csv": part(flight, 0, 150)}, "--model", path)
    assert report["verdict"]["model_is_worth_it"] == "no"


def test_a_plain_method_is_named_where_it_wins(evaluate, capsys):
    noise = np.random.default_rng(0).normal(size=3000)
    report = evaluate({"a.csv": Table(np.arange(3000) / 10, {"hiss": noise})}, "--model", "none")
    assert trial(report, "hiss", "dense", 1)["best"] == "linear"
    assert "linear wins by" in capsys.readouterr().out


def test_seen_flights_are_kept_out_however_they_were_changed(evaluate, flights, flight, model_path):
    def disguised(table):
        trimmed = part(only(table, "alt", "gyro_x", "voltage", "vx", "accel_z", "roll"), 170, 420)
        columns = {name.upper(): np.float32(cells).astype(float) for name, cells in trimmed.columns.items()}
        return Table(trimmed.time_s + 1.8e9, columns)

    seen, new = {f"{n}.csv": disguised(each) for n, each in enumerate(flights[:-1])}, disguised(flight)
    report = evaluate(seen | {"new.csv": new}, "--model", model_path)
    assert {each["used_for"] for each in report["flights"][:-1]} == {"training", "validation"}
    assert [each["name"] for each in report["flights"] if each["counted"]] == ["new.csv"]
    assert report["quantities"] == evaluate({"new.csv": new}, "--model", model_path)["quantities"]


def test_synthetic_rows_are_no_truth(evaluate):
    real, made_up = walks(300, 2), walks(300, 2, seed=1)
    made_up.columns["synthetic"] = np.ones(300)
    assert (
        evaluate({"a.csv": real, "b.csv": made_up})["quantities"] == evaluate({"a.csv": real})["quantities"]
    )


def test_with_only_seen_flights_the_model_is_not_judged(evaluate, flights, model_path):
    report = evaluate({"a.csv": part(flights[0], 0, 150)}, "--model", model_path)
    assert report["verdict"]["model_is_worth_it"] == "unknown"
    assert "seen every one" in report["verdict"]["model"]
    untrained = evaluate({"a.csv": part(flights[0], 0, 150)})
    assert report["default_model"] == untrained["default_model"] is not None
    assert trial(report, "alt", "dense", 1) == trial(untrained, "alt", "dense", 1)


def test_a_bundle_without_fingerprints_cannot_tell(evaluate, flights, model, tmp_path):
    path = altered(model, tmp_path / "m", fingerprints=msgspec.UNSET)
    assert b"fingerprints" not in msgspec.json.encode(load_bundle(path).manifest)
    report = evaluate({"a.csv": part(only(flights[0], "alt"), 0, 100)}, "--model", path)
    assert "cannot tell" in report["notes"][0]


def test_a_fingerprint_holds_no_level_and_ignores_what_flights_share():
    schema = Schema({name: Channel(sensor=name) for name in [*walks(1, 12).columns, "mast", "counter"]})
    mast, counter = walks(3000, 1, seed=9).columns["c0"], np.arange(3000.0)
    mine, other = (
        Track(np.arange(3000), np.stack([*walks(3000, 12, seed).columns.values(), mast, counter], 1))
        for seed in (1, 2)
    )
    stored = fingerprint(schema, [mine], "training", 1)
    assert len(stored.hashes) <= 768
    assert fingerprint(schema, [Track(mine.time_us + 7, mine.values + 64)], "training", 1) == stored
    assert [Memory([stored]).use_of(schema, [each]) for each in (mine, other)] == ["training", None]


def test_sensors_with_their_own_times_and_other_columns_than_the_model(evaluate, flight, model_path):
    slow = {"lat": flight.columns["lat"][::5], "lon": flight.columns["lon"][::5]}
    fast = {"alt": flight.columns["alt"], "salinity": flight.columns["vx"]}
    time_s = np.append(flight.time_s, flight.time_s[::5] + 0.03)
    columns = {name: np.append(cells, np.full(120, np.nan)) for name, cells in fast.items()}
    columns |= {name: np.append(np.full(600, np.nan), cells) for name, cells in slow.items()}
    report = evaluate({"a.csv": Table(time_s, columns).take(time_s.argsort())}, "--model", model_path)
    assert trial(report, "alt", "dense", 0.2)["scored"] == 300
    assert trial(report, "lat+lon", "dense", 1)["scored"] == 60
    assert report["link"]["worst_error"] <= 1 and report["link"]["unrestored"] == 0
    assert not quantity(report, "salinity")["in_model"]
    assert any("no value for vx" in note for note in report["notes"])


def test_angles_err_the_short_way_and_states_count_as_right_or_wrong(evaluate):
    rows = np.arange(201)
    mode = np.where(rows < 105, "survey", "home").astype(object)
    report = evaluate({"a.csv": Table(rows / 10, {"heading": rows * 7.0 % 360, "mode": mode})})
    assert trial(report, "heading", "dense", 1)["errors"]["linear"]["worst"] < 1e-6
    for errors in trial(report, "mode", "dense", 1)["errors"].values():
        assert errors["mean"] == pytest.approx(5 / 180)
    assert quantity(report, "mode")["sampled_worst"] == 0


@pytest.mark.parametrize("missing", [(), ("lon", "qz")])
def test_channels_without_a_tolerance_come_back_exactly_across_a_reboot(
    evaluate, flight, model_path, missing
):
    table = part(only(flight, *(name for name in flight.columns if name not in missing)), 0, 200)
    rebooted = Table(table.time_s + np.where(np.arange(200) < 100, 500, 0), table.columns)
    report = evaluate({"a.csv": rebooted}, "--model", model_path, config=ALT_CONFIG)
    assert report["flights"][0]["duration_s"] == pytest.approx(20)
    assert quantity(report, "lat+lon")["sampled_worst"] < 1e-6 and report["link"]["unrestored"] == 0
    assert any(note.startswith("Sent exactly") for note in report["notes"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cells", [[3.0] * 40, ["on"] * 40, [1e-200, 1e29, 1e300, 0.0] * 10, [1.0, 2.0] * 5])
def test_a_log_with_nothing_to_learn_still_gets_a_report(evaluate, cells, tmp_path):
    column = np.array(cells, object if cells[0] == "on" else float)
    report = evaluate({"a.csv": Table(np.arange(len(cells)) / 10, {"x": column})})
    assert report["link"]["unrestored"] == 0
    assert not re.search(r"\b(nan|inf)\b", (tmp_path / "report.html").read_text(encoding="utf-8"))


def test_long_and_wide_logs_are_measured_in_excerpts_and_say_so(evaluate, monkeypatch, tmp_path):
    monkeypatch.setattr(excerpts, "MOST_READINGS", 16_000)
    report = evaluate({"a.csv": walks(1000, 100)})
    assert 0.1 < report["share_measured"] < 0.2 and len(report["quantities"]) == 100
    assert any("excerpts" in note for note in report["notes"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "40 of the 100 channels" in page and len(page) < 1_500_000


def test_excerpts_are_spread_over_the_logs_and_count_empty_cells():
    values = np.where(np.arange(100_000)[:, None] % 100 == np.arange(100), 1.0, np.nan)
    chosen = excerpts.choose([excerpts.Stretch("a", Track(np.arange(100_000) * 100_000, values), {})], 2)
    assert sum(each.track.values.size for each in chosen) < 1_300_000
    assert chosen[0].track.time_us[0] < 1e9 and chosen[-1].track.time_us[-1] > 9e9


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("thinned.csv", "thinned.csv: it is already thinned"),
        ("short.csv", "10 rows"),
        ("full.csv --config other.toml", "none of the expected channels"),
        ("full.csv -o full.csv", "is an input"),
        ("full.csv --config settings.json -o settings.html", "settings.json is an input"),
        ("full.csv -o report.json", "must end in .html"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(flight, tmp_path, monkeypatch, capsys, arguments, problem):
    monkeypatch.chdir(tmp_path)
    table = only(flight, "alt")
    write_csv("full.csv", table), write_csv("short.csv", part(table, 0, 5))
    write_csv(
        "thinned.csv", thin(table.time_s, table.columns, config={"channels": {"alt": {"tolerance": 1}}})
    )
    (tmp_path / "other.toml").write_text(ALT_CONFIG.replace("alt", "depth"))
    (tmp_path / "settings.json").write_text(ALT_CONFIG)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert telefill_command("evaluate", "-o", "report.html", *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_it_needs_no_torch(flight, model_path, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from telefill.cli import main; sys.exit(main())"
    log = write_csv(tmp_path / "a.csv", part(flight, 0, 60))
    command = [
        sys.executable,
        "-c",
        script,
        "evaluate",
        log,
        "--model",
        model_path,
        "-o",
        tmp_path / "r.html",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def page_with_markup(evaluate, tmp_path):
    table = Table(np.arange(200) / 10, dict(zip([MARKUP, "b"], walks(200, 2).columns.values(), strict=True)))
    config = f"[channels]\nb = {{ tolerance = 1 }}\n'{MARKUP}' = {{ tolerance = 1, unit = '<script>' }}\n"
    evaluate({"&lt;it's.csv": table}, config=config)
    return tmp_path / "report.html"


def assert_text_stayed_text(page):
    assert not {"img", "script"} & set(page.tags)
    assert {MARKUP, f"{MARKUP} (<script>)", "&lt;it's.csv"} <= set(page.texts)


def test_the_page_needs_nothing_else_and_keeps_names_as_text(page_with_markup):
    page = Page(page_with_markup.read_text(encoding="utf-8"))
    assert_text_stayed_text(page)
    assert page.links and all(link.startswith("#") for link in page.links)


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium or Chrome is on the PATH")
def test_the_page_loads_in_a_browser(page_with_markup, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run(
        [*command, page_with_markup.as_uri()], capture_output=True, encoding="utf-8", timeout=90, check=True
    )
    page = Page(done.stdout)
    assert_text_stayed_text(page)
    assert page.tags.count("svg") == 1 + 2 * 5
    assert any(text.startswith("At your tolerances") for text in page.texts)
    assert "CONSOLE" not in done.stderr  # where a bad path or a blocked request shows
