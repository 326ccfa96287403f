"""Train the model that ships in the package, on simulated signals and matrice's training flights."""

import argparse
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from telefill import cli, load_config
from telefill.bundle import Bundle, Manifest
from telefill.channels import Schema
from telefill.default import PATH
from telefill.graph import INPUT_ROW_AXES, OUTPUTS
from telefill.model import Model
from telefill.segments import split
from telefill_ground.logs import find_logs, read_log
from telefill_ground.models.attention_gan.blind import Blind
from telefill_ground.models.losses import band_loss
from telefill_ground.training import export
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.default.lessons import Series, draw, series_of
from telefill_ground.training.loop import Budget, Stage, fit

STEPS, CELLS_PER_STEP, SERIES_PER_ROUND = 4000, 2048, 600
LEARNING_RATE, WEIGHT_DECAY, BAND_WEIGHT = 4e-3, 0.02, 0.3
CREDIT = (
    "Trained on simulated signals and on DJI Matrice 100 flights by Rodrigues, Patrikar, Choudhry and "
    "others, Carnegie Mellon University, doi:10.1184/R1/12683453, CC BY 4.0"
)


def train(recorded: Sequence[Series], steps: int, seed: int) -> Bundle:
    torch.manual_seed(seed)
    graph = Blind()
    optimizer = torch.optim.AdamW(graph.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def batches(rng: np.random.Generator) -> Iterator[list[Tensor]]:
        lesson = draw(rng, recorded, SERIES_PER_ROUND)
        order = rng.permutation(len(lesson.truth))
        for part in np.array_split(order, max(len(order) // CELLS_PER_STEP, 1)):
            answers = (each[part].astype(np.float32) for each in (lesson.truth, lesson.weight))
            inputs = lesson.cells.take(part).inputs()
            yield [torch.from_numpy(each) for each in (*answers, *map(inputs.get, INPUT_ROW_AXES))]

    def step(batch: list[Tensor]) -> Tensor:
        truth, weight, *inputs = batch
        estimate, std, _ = graph(*inputs)
        error = (estimate - truth).abs()
        relative = (error * weight).mean()
        optimizer.zero_grad()
        (relative + BAND_WEIGHT * band_loss(error.detach(), std).mean()).backward()
        torch.nn.utils.clip_grad_norm_(graph.parameters(), 1.0)
        optimizer.step()
        return relative.detach()

    with tempfile.TemporaryDirectory() as folder:
        stage = Stage("default", 1.0, 1.0, steps, [optimizer], batches, step)
        fit(graph, [stage], Budget(math.inf, steps), seed, Checkpoint(Path(folder) / "run", "default"))

    example = dict(zip(INPUT_ROW_AXES, next(batches(np.random.default_rng(seed)))[2:], strict=True))
    manifest = Manifest(
        architecture="default",
        rate_hz=1,
        channels={},
        step_s=1,
        context_steps=[],
        validation={},
        training={"credit": CREDIT, "steps": steps, "seed": seed},
    )
    bundle = Bundle(manifest, export.to_onnx(graph, example, OUTPUTS, INPUT_ROW_AXES, any_channels=True))
    export.check_equal(graph, Model(bundle).run, example, INPUT_ROW_AXES)
    return bundle


def recorded_series(fleet: Path) -> list[Series]:
    config = load_config(fleet / "fleet.toml")
    schema, max_gap_s = Schema(config.channels), config.gap_limit_s(config.rate_hz or 1)
    tables = (read_log(path).table for path in find_logs([fleet / "train"]))
    tracks = [track for table in tables for track in split(table, schema, max_gap_s).tracks]
    return [each for track in tracks if len(track.time_us) > 300 for each in series_of(schema, track)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m telefill_ground.training.default", description=__doc__)
    parser.add_argument("fleet", type=Path, help="the matrice folder, with fleet.toml and train/")
    parser.add_argument("-o", "--output", type=Path, default=PATH, help="(default: the package's own)")
    parser.add_argument("--steps", type=cli.count, default=STEPS, help=f"(default: {STEPS})")
    parser.add_argument("--seed", type=cli.seed, default=0, help="(default: 0)")
    args = parser.parse_args(argv)
    torch.set_num_threads(1)  # more would change the order of sums, and with it the result
    bundle = train(recorded_series(args.fleet), args.steps, args.seed)
    bundle.save(args.output)
    print(f"Wrote {args.output}: {bundle.checksum}, {args.output.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
