"""The whole of `telefill train`: fit, export, validate, and write the bundle."""

import importlib
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import torch

from telefill.bundle import Bundle, Manifest, Outcome, Validation
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.filler import Filler
from telefill.graph import Noise
from telefill.model import Model
from telefill.table import Table
from telefill_ground.models import ARCHITECTURES, DEFAULT_ARCHITECTURE
from telefill_ground.models.batch import batches
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import export
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.dataset import Dataset, prepare
from telefill_ground.training.device import prepare_device
from telefill_ground.training.loop import Budget, fit
from telefill_ground.training.validation import validate

DEFAULT_MINUTES = 5.0
# Validation takes about this long a cell. With the export, it comes out of the time allowed.
VALIDATION_S_PER_CELL, EXPORT_S = 8e-6, 2.5
FEWEST_VALIDATION_CELLS, MOST_VALIDATION_CELLS = 100_000, 800_000
SHORTEST_FIT_S = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    architecture: str = DEFAULT_ARCHITECTURE
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    device: str = "auto"
    fallback: bool = True
    realistic: bool = False


def train(
    tables: Mapping[str, Table], output: Path, config: Config, options: Options, *, started_s: float
) -> Bundle:
    """Train on whole flights by name. The time allowed counts from `started_s` on the monotonic clock."""
    device = prepare_device(options.device)
    dataset = prepare(tables, config)
    log.info(
        "training %s on %s with %s rows; validating on %s",
        *(options.architecture, device.type, f"{dataset.training.rows:,}", dataset.set_aside),
    )
    torch.manual_seed(options.seed)
    build = importlib.import_module(ARCHITECTURES[options.architecture]).build
    trainee: Trainee = build(
        dataset.training, np.random.default_rng(options.seed), device, realistic=options.realistic
    )

    allowed_s = 60 * (options.minutes or (math.inf if options.steps else DEFAULT_MINUTES))
    affordable_cells = (options.steps * 0.02 if options.steps else allowed_s) * 0.03 / VALIDATION_S_PER_CELL
    validation_cells = int(np.clip(affordable_cells, FEWEST_VALIDATION_CELLS, MOST_VALIDATION_CELLS))
    fit_s = started_s + allowed_s - time.monotonic() - validation_cells * VALIDATION_S_PER_CELL - EXPORT_S
    if fit_s < SHORTEST_FIT_S:
        log.warning(
            "--minutes leaves no time to train after reading the logs, so this will run a little over"
        )

    version = metadata.version("telefill")
    run = repr(
        (version, dataset.digest, options.architecture, options.seed, options.steps, options.realistic)
    )
    checkpoint = Checkpoint(output.with_name(output.name + ".checkpoint"), run)
    try:
        position = fit(
            trainee.networks,
            trainee.stages,
            Budget(max(fit_s, SHORTEST_FIT_S), options.steps),
            options.seed,
            checkpoint,
        )
    except KeyboardInterrupt:
        log.warning("interrupted; run the same command again to resume from %s", checkpoint.path)
        raise

    notes: dict[str, str | float] = {
        "telefill": version,
        "device": device.type,
        "seed": options.seed,
        "steps": position.steps[0],
        "rows": dataset.training.rows,
        "validated_on": dataset.set_aside,
    }
    bundle = _validated(_exported(trainee, dataset, options, notes), dataset, validation_cells, options)
    bundle.save(output)
    checkpoint.path.unlink()
    return bundle


def _exported(trainee: Trainee, dataset: Dataset, options: Options, notes: dict[str, str | float]) -> Model:
    """The network in ONNX Runtime, in use on every channel."""
    graph, flights = trainee.graph.cpu(), dataset.validation
    rows = max(export.CHECKED_BATCH_SIZES)
    questions = flights.draw(np.random.default_rng(options.seed), rows)
    noise = Noise(options.seed, flights.step_us, len(dataset.schema))
    (batch,) = batches(
        questions, np.array(trainee.context_steps) * flights.step_us, rows, torch.device("cpu"), noise
    )
    untested = Validation(bridged=Outcome(method="model"), live=Outcome(method="model"))
    manifest = Manifest(
        architecture=options.architecture,
        rate_hz=dataset.rate_hz,
        # Tolerances are the operator's to set, and must not travel with a model.
        channels={
            name: msgspec.structs.replace(each, tolerance=None)
            for name, each in dataset.schema.channels.items()
        },
        step_s=dataset.step_s,
        context_steps=[float(step) for step in trainee.context_steps],
        validation=dict.fromkeys(dataset.schema.names, untested),
        training=notes,
        fingerprints=dataset.fingerprints,
    )
    model = Model(Bundle(manifest, export.export(graph, batch)))
    export.check(graph, model, batch)
    return model


def _validated(model: Model, dataset: Dataset, cells: int, options: Options) -> Bundle:
    rows = max(cells // len(dataset.schema), 2048)
    questions = dataset.validation.draw(np.random.default_rng([options.seed, 1]), rows, pieces=rows // 48)
    filler = Filler(dataset.schema, Config(), dataset.rate_hz, model)
    validation = validate(filler, questions, fallback=options.fallback)
    if filler.health.failed_rows:
        raise TelefillError(
            f"the model failed on {filler.health.failed_rows} rows; look for absurd values in the logs"
        )
    return Bundle(msgspec.structs.replace(model.manifest, validation=validation), model.bundle.graph)
