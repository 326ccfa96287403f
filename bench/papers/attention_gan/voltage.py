"""The paper's section 4.3: an outlier in the voltage, and a regressor for it with and without filled rows."""

import numpy as np
import torch
from torch import nn

from common import markdown
from papers.attention_gan.fitting import one_cycle
from papers.attention_gan.fleet import DEFAULT_ARCHITECTURE, PAPER
from telefill import Model, Table, fill, thin
from telefill.samples import Track
from telefill_ground.comparison.strided import Strided

AROUND_ROWS, INJECTED_TOLERANCES = 60, 15
BLOCK_ROWS, TEST_EVERY = 101, 4  # a block ends on a kept row at each stride
STRIDES, SEEDS, STEPS = (2, 10), 3, 400


def outlier(fleet):
    """The test flights' tallest one-row spike, as it is and made taller."""
    heights = [_spikes(table.columns["voltage"]) for table in fleet.test]
    flight = int(np.argmax([np.abs(each).max() for each in heights]))
    row = int(np.abs(heights[flight]).argmax()) or len(heights[flight]) // 2
    table = fleet.test[flight].take(np.arange(row - AROUND_ROWS, row + AROUND_ROWS + 1))
    real, tolerance = heights[flight][row], fleet.config.channels["voltage"].tolerance
    level = table.columns["voltage"][AROUND_ROWS] - real
    models = {name: Model(fleet.own(fleet.compared(name))) for name in (DEFAULT_ARCHITECTURE, PAPER)}
    yield f"Tolerance {tolerance} V. Cells: the share of the spike returned; the larger error beside it."
    for kind, height in (("Real", real), ("Injected", -INJECTED_TOLERANCES * tolerance)):
        if not height:
            yield "The test flights have no real spike."
            continue
        table.columns["voltage"][AROUND_ROWS] = level + height
        cases = {
            "observed": _every_other(table, AROUND_ROWS),
            "hidden": _every_other(table, AROUND_ROWS + 1),
            "sampler": thin(table.time_s, table.columns, config=fleet.config),
        }
        rows = []
        for name, model in ({"pchip": None} | models).items():
            rows.append([name])
            for sparse in cases.values():
                out = fill(sparse.time_s, sparse.columns, model=model, config=fleet.config).columns
                miss = (out["voltage"] - table.columns["voltage"])[AROUND_ROWS - 1 : AROUND_ROWS + 2]
                rows[-1].append(f"{1 + miss[1] / height:.0%}; {np.abs(miss[::2]).max():.2f} V")
        sent = np.isfinite(cases["sampler"].columns["voltage"]).mean()
        yield markdown(
            [f"{kind}, {height:+.2f} V", "observed", "hidden", f"sampler, sending {sent:.0%}"], rows
        )


def _every_other(table, kept_row):
    kept = np.arange(len(table.time_s)) % 2 == kept_row % 2
    return Table(table.time_s, {name: np.where(kept, each, np.nan) for name, each in table.columns.items()})


def _spikes(values):
    """How far each reading stands out from both neighbours, away from the ends."""
    medians = np.median([np.roll(values, shift) for shift in (-1, 0, 1)], 0)
    heights = np.nan_to_num(values - medians)
    heights[:AROUND_ROWS] = heights[-AROUND_ROWS:] = 0
    return heights


def use_case(fleet):
    """The test flights, which no filler has seen, are cut into blocks that are filled one by one."""
    blocks = [
        Track(track.time_us[start : start + BLOCK_ROWS], track.values[start : start + BLOCK_ROWS])
        for track in fleet.tracks
        for start in range(0, len(track.time_us) - BLOCK_ROWS + 1, BLOCK_ROWS)
    ]
    training = [block for number, block in enumerate(blocks) if number % TEST_EVERY != 1]
    unseen = np.concatenate([block.values for block in blocks[1::TEST_EVERY]])
    columns = {}
    for stride in STRIDES:
        strided = Strided(fleet.schema, training, stride)
        sets = {"sparse rows": strided.truth[~strided.hidden.any(1)]}
        for name in ("linear", DEFAULT_ARCHITECTURE, PAPER):
            sets[f"with rows filled by {name}"] = strided.filled(fleet.method(name))
        for name, rows in (sets | {"every real row": strided.truth}).items():
            errors = [
                _regression_error(rows, unseen, fleet.schema.index["voltage"], seed) for seed in range(SEEDS)
            ]
            columns.setdefault(name, []).append(f"{np.mean(errors):.4f} ± {np.std(errors, ddof=1):.4f}")
    yield markdown(
        ["MAE, V", *(f"stride {each}" for each in STRIDES)], [[name, *each] for name, each in columns.items()]
    )


def _regression_error(rows, unseen, target, seed):
    """Every training set gets the same number of steps, as a larger one would otherwise just train longer."""
    rows, unseen = (each[np.isfinite(each[:, target])] for each in (rows, unseen))
    mean, spread = np.nanmean(rows, 0), np.nanstd(rows, 0) + 1e-12
    rows, unseen = (torch.tensor((each - mean) / spread).float().nan_to_num() for each in (rows, unseen))
    inputs = torch.arange(rows.shape[1]) != target
    x, y = rows[:, inputs], rows[:, target]
    torch.manual_seed(seed)
    regressor = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(0))
    optimizer = torch.optim.Adam(regressor.parameters(), fused=True)
    one_cycle(regressor, optimizer, nn.functional.mse_loss, x, y, peak_rate=3e-2, steps=STEPS, batch_rows=256)
    return (regressor(unseen[:, inputs]) - unseen[:, target]).abs().mean().item() * spread[target]
