"""However many logs `train` is given, it holds a bounded number of cells, and each only once."""

import weakref
from dataclasses import replace

import numpy as np
import pytest

from helpers import telefill_command
from telefill import Config, Model, Table
from telefill_ground.logs import read_log
from telefill_ground.training import excerpts
from telefill_ground.training.dataset import HandedOver, prepare


@pytest.fixture
def counting(logs):
    """Makes a log of two columns: the number of its row, and its own."""
    template = read_log(logs / "flight0.csv")

    def make(number, rows):
        columns = {"row": np.arange(rows, dtype=float), "log": np.full(rows, float(number))}
        return replace(template, table=Table(np.arange(rows) / 10, columns))

    return make


def test_logs_within_the_limit_are_kept_whole(counting, caplog):
    caplog.set_level("INFO", "telefill_ground")
    kept = excerpts.within_bounds(counting(number, 5000) for number in range(3))
    assert [len(each.table.time_s) for each in kept] == [5000] * 3
    assert not caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_past_it_each_log_keeps_the_same_share_and_copies_stay_copies(counting, monkeypatch, caplog, seed):
    caplog.set_level("INFO", "telefill_ground")
    monkeypatch.setattr(excerpts, "MOST_CELLS", 200_000)
    lengths = np.random.default_rng(seed).integers(10_000, 30_000, 20).tolist()
    lengths.append(lengths[0])
    alive = weakref.WeakValueDictionary()

    def read(number, rows):
        assert sum(each.size for each in alive.values()) <= excerpts.MOST_CELLS / 2
        log = counting(number, rows)
        alive[number] = log.table.columns["row"]
        return log

    rows = [each.table.columns["row"] for each in excerpts.within_bounds(map(read, range(21), lengths))]
    assert 0.8 * excerpts.MOST_CELLS < 2 * sum(map(len, rows)) <= excerpts.MOST_CELLS
    assert all((np.diff(each) == 1).all() for each in rows)
    assert np.ptp([len(each) / length for each, length in zip(rows, lengths, strict=True)]) < 1e-3
    assert np.ptp([each.mean() / length for each, length in zip(rows, lengths, strict=True)]) > 0.4
    assert np.array_equal(rows[0], rows[-1])
    assert "a stretch of each log" in caplog.text


def test_of_very_many_short_logs_some_are_kept_from_first_to_last(counting, monkeypatch):
    monkeypatch.setattr(excerpts, "MOST_CELLS", 10_000)
    kept = excerpts.within_bounds(counting(number, 300) for number in range(100))
    assert [each.table.columns["log"][0] for each in kept] == list(range(0, 100, 8))


def test_a_sparse_log_keeps_enough_samples_and_its_empty_cells_count_less(counting, monkeypatch):
    monkeypatch.setattr(excerpts, "MOST_CELLS", 40_000)
    monkeypatch.setattr(excerpts, "MOST_CELLS_WITH_EMPTY", 120_000)
    sparse = counting(0, 50_000)
    for column in sparse.table.columns.values():
        column[np.arange(50_000) % 10 > 0] = np.nan
    assert [len(each.table.time_s) for each in excerpts.within_bounds([sparse])] == [50_000]
    assert [len(each.table.time_s) for each in excerpts.within_bounds([sparse] * 10)] == [10_000] * 5


def test_tables_that_are_handed_over_are_freed(logs):
    tables = HandedOver({path.name: read_log(path).table for path in logs.iterdir()})
    column = weakref.ref(tables["flight0.csv"].columns["alt"])
    training = prepare(tables, Config()).training
    assert column() is None
    assert not any(track.values.flags.owndata for track in training.tracks)


def test_train_keeps_to_the_limit(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "MOST_CELLS", 18 * 1500)
    monkeypatch.setattr(excerpts, "FEWEST_SAMPLES", 100)
    options = ["--steps", 1, "--arch", "dcgan", "--no-acceleration"]
    assert telefill_command("train", logs, "-o", tmp_path / "model", *options) == 0
    assert 500 < Model(tmp_path / "model").manifest.training["rows"] < 1500
