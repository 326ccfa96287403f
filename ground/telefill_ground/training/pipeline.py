"""The whole of `telefill train`: fit, export, validate, and write the bundle."""

import importlib
import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import torch

from telefill.bundle import Bundle
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.graph import Noise
from telefill.table import Table
from telefill_ground.models import ARCHITECTURES, DEFAULT_ARCHITECTURE
from telefill_ground.models.batch import Batch, batches
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import export, team
from telefill_ground.training.bundling import Notes, exported, validated
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.comparison import compare
from telefill_ground.training.dataset import Dataset, digest_of, prepare
from telefill_ground.training.device import prepare_device
from telefill_ground.training.examples import Flights, Questions
from telefill_ground.training.loop import Budget, fit
from telefill_ground.training.mixing import Mixture
from telefill_ground.training.widening import shared_steps

DEFAULT_MINUTES = 5.0
# Validation takes at most about this long a cell. It comes out of the time allowed, as do each export
# and the interpreter's own start and exit.
VALIDATION_S_PER_CELL, EXPORT_S, PROCESS_S = 7e-6, 0.8, 0.5
FEWEST_VALIDATION_CELLS, MOST_VALIDATION_CELLS = 100_000, 800_000
SHORTEST_FIT_S = 1.0
VALIDATING, MIXING, COMPARING, BLENDING = range(1, 5)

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
    accelerate: bool = True


def train(
    tables: Mapping[str, Table], output: Path, config: Config, options: Options, *, started_s: float
) -> Bundle:
    """Train on whole flights by name. The time allowed counts from `started_s` on the monotonic clock."""
    run = Run(prepare(tables, config), output, options, started_s)
    bundle = run.best()
    bundle.save(output)
    run.remove_checkpoints()
    return bundle


class Run:
    """One fit to the real flights and, where there are synthetic ones, a second with those mixed in."""

    # What comes out of the time allowed: the bundles made of each fit, and any comparison afterwards.
    bundles_per_fit, later_comparisons = 1, 0

    def __init__(self, dataset: Dataset, output: Path, options: Options, started_s: float) -> None:
        self.dataset, self.options = dataset, options
        self.device = prepare_device(options.device)
        self.notes: Notes = {
            "telefill": metadata.version("telefill"),
            "device": self.device.type,
            "seed": options.seed,
        }
        endings = [".checkpoint", ".synthetic.checkpoint"] if dataset.synthetic else [".checkpoint"]
        self._checkpoints = [output.with_name(output.name + ending) for ending in endings]
        allowed_s = 60 * (options.minutes or (math.inf if options.steps else DEFAULT_MINUTES))
        self._deadline_s = started_s + allowed_s
        affordable = (options.steps * 0.02 if options.steps else allowed_s) * 0.03 / VALIDATION_S_PER_CELL
        self._cells = int(np.clip(affordable, FEWEST_VALIDATION_CELLS, MOST_VALIDATION_CELLS))

    def best(self) -> Bundle:
        """Under torchrun, every process but the first exits once it has done its part of the fits."""
        if not team.leads():
            list(self._fits())
            raise SystemExit(0)
        plain, *others = (self.finished(trainee, notes) for trainee, notes in self._fits())
        if not (dataset := self.dataset).synthetic:
            return plain

        (mixed,) = others
        change = compare(plain, mixed, self.questions(MIXING)).overall
        kept, verdict = (mixed, "kept") if change.winner == "second" else (plain, "left out")
        notes: Notes = {
            "synthetic": f"{verdict}; with them, the error on real flights changed by {change}",
            "synthetic_rows": dataset.synthetic.rows if kept is mixed else 0,
            "synthetic_change": math.expm1(change.log_ratio),
        }
        manifest = msgspec.structs.replace(kept.manifest, training=kept.manifest.training | notes)
        return Bundle(manifest, kept.graph)

    def build(self, flights: Flights) -> Trainee:
        options = self.options
        torch.manual_seed(options.seed)
        build = importlib.import_module(ARCHITECTURES[options.architecture]).build
        rng = np.random.default_rng(options.seed)
        trainee: Trainee = build(flights, rng, self.device, realistic=options.realistic)
        return trainee

    def finished(self, trainee: Trainee, notes: Notes) -> Bundle:
        model = exported(trainee, self.example(trainee), self.dataset, self.options.architecture, notes)
        return validated(model, self.dataset, self.questions(VALIDATING), fallback=self.options.fallback)

    def questions(self, purpose: int) -> Questions:
        """Each decision gets gaps of its own in the flights set aside."""
        rows = max(self._cells // len(self.dataset.schema), 2048)
        rng = np.random.default_rng([self.options.seed, purpose])
        return self.dataset.validation.draw(rng, rows, pieces=rows // 48)

    def example(self, trainee: Trainee) -> Batch:
        """Inputs for the graph, on the CPU."""
        flights, rows, seed = self.dataset.validation, max(export.CHECKED_BATCH_SIZES), self.options.seed
        questions = flights.draw(np.random.default_rng(seed), rows)
        noise = Noise(seed, flights.step_us, len(flights.schema))
        context_us = np.array(trainee.context_steps) * flights.step_us
        return next(batches(questions, context_us, rows, torch.device("cpu"), noise))

    def remove_checkpoints(self) -> None:
        for path in self._checkpoints:
            path.unlink(missing_ok=True)

    def _budget(self, build_s: float) -> Budget:
        """Of each fit."""
        fits, validation_s = len(self._checkpoints), self._cells * VALIDATION_S_PER_CELL
        bundles = fits * self.bundles_per_fit
        rest_s = PROCESS_S + bundles * (validation_s + EXPORT_S) + (fits - 1) * build_s
        rest_s += (bundles - 1 + self.later_comparisons) * 2 * validation_s
        fit_s = (self._deadline_s - time.monotonic() - rest_s) / fits
        if fit_s < SHORTEST_FIT_S:
            log.warning(
                "--minutes leaves no time to train after reading the logs, so this will run a little over"
            )
        return Budget(max(fit_s, SHORTEST_FIT_S), self.options.steps)

    def _fits(self) -> Iterator[tuple[Trainee, Notes]]:
        dataset, options = self.dataset, self.options
        synthetic = digest_of(dataset.synthetic.tracks).hex() if dataset.synthetic else ""
        own = (self._identity(dataset.digest + synthetic) + repr((self.device.type, dataset.step_s))).encode()
        if team.most(team.leaders(own) != own):
            raise TelefillError(
                "the processes of this run differ in their logs, settings, device or version of telefill; "
                "give every machine the same files and command"
            )
        where = self.device.type + (f" in {team.size()} processes" if team.size() > 1 else "")
        log.info(
            "training %s on %s with %s rows; validating on %s",
            *(options.architecture, where, f"{dataset.training.rows:,}", dataset.set_aside),
        )
        before_s = time.monotonic()
        trainee = self.build(dataset.training)
        budget = self._budget(build_s=time.monotonic() - before_s)
        yield trainee, self._fit(trainee, budget, self._checkpoints[0], dataset.digest)
        if dataset.synthetic:
            log.info("training again, with %s synthetic rows mixed in", f"{dataset.synthetic.rows:,}")
            trainee = self.build(mixture := Mixture(dataset.training))
            mixture.mix_in(dataset.synthetic)
            yield trainee, self._fit(trainee, budget, self._checkpoints[1], dataset.digest + synthetic)

    def _identity(self, data: str) -> str:
        options = self.options
        return repr(
            (self.notes | {"device": ""}, data, options.architecture, options.steps, options.realistic)
        )

    def _fit(self, trainee: Trainee, budget: Budget, path: Path, data: str) -> Notes:
        options, checkpoint = self.options, Checkpoint(path, self._identity(data))
        stages = [replace(each, enough_steps=shared_steps(each.enough_steps)) for each in trainee.stages]
        try:
            position = fit(
                trainee.networks, stages, budget, options.seed, checkpoint, accelerate=options.accelerate
            )
        except KeyboardInterrupt:
            log.warning("interrupted; run the same command again to resume from %s", path)
            raise
        notes: Notes = {
            "steps": position.steps[0],
            "rows": self.dataset.training.rows,
            "validated_on": self.dataset.set_aside,
        }
        return self.notes | notes | ({"processes": team.size()} if team.size() > 1 else {})
