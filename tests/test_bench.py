"""The benchmarks' own machinery: the docs' blocks, the one command, and the peers that are written here."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCH = Path(__file__).parent.parent / "bench"
sys.path.append(str(BENCH))

from common import replace_block  # noqa: E402
from filling import oracle  # noqa: E402
from parts import PARTS  # noqa: E402
from peers import kalman  # noqa: E402
from peers.extrapolation import extrapolate  # noqa: E402


def block(name, text):
    return f"<!-- bench:{name} -->\n{text}<!-- /bench -->\n"


def test_only_the_named_block_is_replaced_in_every_page_that_holds_it(tmp_path):
    pages = [tmp_path / f"{number}.md" for number in range(3)]
    pages[0].write_text(f"Before\n{block('speed', '')}Between\n{block('speed-up', 'kept ')}", "utf-8")
    pages[1].write_text(block("speed", "| old |\n| rows |\n"), "utf-8")
    pages[2].write_text("No block", "utf-8")
    table = "| µs | \\1 |\n"
    for _ in range(2):
        replace_block(pages, "speed", table)
    assert [page.read_text("utf-8") for page in pages] == [
        f"Before\n{block('speed', table)}Between\n{block('speed-up', 'kept ')}",
        block("speed", table),
        "No block",
    ]


@pytest.mark.parametrize("text", ["No block", f"<!-- bench:speed -->\nProse\n{block('other', '')}"])
def test_a_missing_or_unclosed_block_is_refused_and_nothing_is_lost(tmp_path, text):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(SystemExit, match="bench:speed"):
        replace_block([page], "speed", "new")
    assert page.read_text() == text


def test_the_parts_exist_and_every_one_that_the_docs_name_is_among_them():
    pages = [BENCH / "README.md", *BENCH.parent.glob("docs/*.md")]
    named = {
        name for page in pages for name in re.findall(r"python bench (\w[a-z-]+)", page.read_text("utf-8"))
    }
    assert "accuracy" in named
    assert named <= {*PARTS, "all"}
    assert all((BENCH / f"{part.module.replace('.', '/')}.py").exists() for part in PARTS.values())


def test_a_part_that_fails_does_not_stop_the_next_and_resuming_skips_the_finished(tmp_path):
    def started(*options):
        command = [sys.executable, BENCH, "floors", "no-config", "--reference", tmp_path, "--out", tmp_path]
        done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        assert done.returncode == 1
        assert "point --reference at the flights" in done.stderr
        return re.findall(r"## (\S+):", done.stdout)

    assert started() == ["floors", "no-config"]
    (tmp_path / "finished.txt").write_text("floors")
    assert started("--resume") == ["no-config"]


def test_the_kalman_peer_is_the_exact_posterior_mean_on_uneven_steps():
    rng, (level, slope, lifetime, noise) = np.random.default_rng(0), (0.3, 1.0, 4.0, 0.5)
    time = np.append(0, rng.uniform(0.3, 2, 39).cumsum())
    values = np.where(np.arange(40) % 3 == 0, rng.normal(size=40).cumsum(), np.nan)
    found = kalman.estimate(time, values[:, None], (level, slope, lifetime, noise))

    # The covariance of a random walk plus the integral of a stationary Ornstein-Uhlenbeck slope.
    def memory(span):
        return np.exp(-np.abs(span) / lifetime)

    earlier = np.minimum.outer(time, time)
    ends = memory(time)[:, None] + memory(time) - memory(time[:, None] - time) - 1
    prior = kalman.UNKNOWN + level * earlier + slope * lifetime**2 * (earlier + lifetime * ends / 2)

    def posterior(until):
        seen = np.flatnonzero(~np.isnan(values[: until + 1]))
        return prior[:, seen] @ np.linalg.solve(
            prior[np.ix_(seen, seen)] + noise * np.eye(len(seen)), values[seen]
        )

    assert found["dense"][:, 0] == pytest.approx(posterior(39), abs=1e-4)
    assert found["live"][:, 0] == pytest.approx([posterior(row)[row] for row in range(40)], abs=1e-4)


def test_the_kalman_peer_averages_a_noisy_channel_and_follows_a_smooth_one():
    rng, time = np.random.default_rng(0), np.arange(80.0)
    smooth = np.sin(time[:, None] / 8 + rng.uniform(0, 6, 8))
    truth = np.stack([rng.normal(size=smooth.shape), smooth], 2)
    kept = np.broadcast_to(time[:, None, None] % 3 == 1, truth.shape)
    chosen = kalman.choose(time, truth, kept, np.zeros(8))
    found = kalman.estimate(time, np.where(kept, truth, np.nan), chosen["dense"])["dense"]
    lines = np.apply_along_axis(lambda each: np.interp(time, time[1::3], each[1::3]), 0, truth)
    ours, linear = (np.abs(each - truth)[time % 3 != 1][1:].mean((0, 1)) for each in (found, lines))
    assert (ours / linear < [0.9, 0.2]).all()


def test_extrapolation_carries_on_the_last_two_samples_and_reads_no_later_one():
    signals = np.array([[1, np.nan, 4, np.nan, np.nan, 100]]).T
    assert extrapolate(np.array([0, 1, 3, 4, 6, 7.0]), signals)[:, 0].tolist() == [1, 1, 4, 5, 7, 100]


@pytest.mark.parametrize("mode", ["dense", "live"])
def test_the_oracle_finds_a_known_noise_and_errs_on_the_high_side(mode):
    time_s, noise = np.arange(3000.0), np.random.default_rng(0).normal(size=3000)
    signals = (10 * np.sin(time_s / 300) + noise)[:, None]
    anchor, offsets = oracle.surroundings(time_s, signals, mode)
    rows = ~np.isnan(anchor[:, 0])
    target, learn = (signals - anchor)[rows, 0], time_s[rows] < 2000
    error = oracle.predict(offsets[rows, 0], np.ones(rows.sum()), target, learn) - target[~learn]
    assert 1 < np.abs(error).mean() / np.abs(noise[rows][~learn]).mean() < 1.12
