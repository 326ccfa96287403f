"""A fleet's flights, and the models trained on them. Each model is kept, so that a run can resume."""

import dataclasses
import json
import time
from functools import cache, cached_property
from unittest import mock

import numpy as np
from safetensors.torch import load_file, save_file

from common import fleet_flights
from papers.attention_gan import variants
from telefill.bundle import load_bundle
from telefill.segments import split
from telefill_ground.comparison.methods import network, plain_methods, without_fallback
from telefill_ground.comparison.strided import Strided
from telefill_ground.models import ARCHITECTURES, DEFAULT_ARCHITECTURE
from telefill_ground.models.attention_gan import adversary
from telefill_ground.training.dataset import prepare
from telefill_ground.training.pipeline import Options, Run

FIVE = [name for name in ARCHITECTURES if name != DEFAULT_ARCHITECTURE]
PAPER, CENTRED = "attention-gan-paper", "attention-gan-paper, centred"
COMPARED = [DEFAULT_ARCHITECTURE, *FIVE, CENTRED]
ARCHITECTURES[CENTRED] = variants.__name__

CPU_S = 30
ABLATION_STEPS = 500
REALISTIC_STEPS = {"ecomapper": 600, "matrice": 3000, "amovfly": 1000}


class _WatchedRun(Run):
    """Lets `change` alter the networks, and notes the discriminator's accuracy in every step."""

    change = None

    def build(self, flights):
        self.trainee = trainee = super().build(flights)
        *earlier, last = trainee.stages
        judge, self.accuracy = getattr(trainee.networks, "adversary", trainee.networks), []

        def step(given):
            loss = last.step(given)
            self.epochs_per_step = len(getattr(given, "batch", given).truth) / flights.rows
            self.accuracy.append(judge.accuracy.item())
            return loss

        trainee = trainee._replace(stages=[*earlier, dataclasses.replace(last, step=step)])
        return (self.change and self.change(trainee)) or trainee


class Fleet:
    def __init__(self, args, name):
        self.name, self._args = name, args
        self.folder = args.out / "paper" / (f"x{args.effort:g}") / name
        self.config, self._training = fleet_flights(args, name, "train")
        self.dataset = self._prepared(self._training)
        self.schema = self.dataset.schema
        self.plain = plain_methods(self.schema)
        self.strided = cache(lambda stride: Strided(self.schema, self.tracks, stride))
        self.filled = cache(lambda name, stride: self.strided(stride).filled(self.method(name)))

    @cached_property
    def test(self):
        return fleet_flights(self._args, self.name, "test")[1]

    @cached_property
    def tracks(self):
        """Of the test flights."""
        return self.tracks_of(self.test)

    @cached_property
    def mission(self):
        """Each test row's. A long silence splits a mission into several tracks."""
        rows = [sum(len(track.time_us) for track in self.tracks_of([table])) for table in self.test]
        return np.arange(len(rows)).repeat(rows)

    def tracks_of(self, tables):
        limit_s = self.config.gap_limit_s(self.dataset.rate_hz)
        return [track for table in tables for track in split(table, self.schema, limit_s).tracks]

    def method(self, name):
        return self.plain.get(name) or network(self.own(self.compared(name)))

    @staticmethod
    def own(path):
        return without_fallback(load_bundle(path))

    @staticmethod
    def notes(path):
        return json.loads(path.with_suffix(".json").read_text())

    def compared(self, architecture):
        """Each gets the same CPU time, for building, fitting, export and validation."""
        return self._trained(architecture, self._timed(architecture))

    def on_one_mission(self):
        """As the paper does it: the model is scored on the mission that it was trained on."""
        mission = max(self._training, key=lambda table: len(table.time_s))
        return self._trained("one mission", self._timed(PAPER), dataset=self._prepared([mission])), mission

    def ablated(self, name, seed=0):
        ablation = variants.ABLATIONS.get(name)
        options = Options(steps=round(ABLATION_STEPS * self._args.effort), seed=seed)

        def change(trainee):
            if ablation:
                ablation(trainee.graph.estimator)
            return trainee._replace(stages=trainee.stages[:1])

        return self._trained(f"{name} {seed}", options, change)

    def realistic(self, *, adversarial=True):
        options = Options(steps=round(REALISTIC_STEPS[self.name] * self._args.effort), realistic=True)
        path = self._trained("realistic", options)
        if adversarial:
            return path

        def same_estimator(trainee):
            trainee.graph.estimator.load_state_dict(load_file(path.with_suffix(".safetensors")))
            return trainee._replace(stages=trainee.stages[1:])

        with mock.patch.multiple(adversary, DISCRIMINATOR_WEIGHT=0, JUDGE_WEIGHT=0):
            return self._trained("no adversarial term", options, same_estimator)

    def _timed(self, architecture):
        return Options(architecture=architecture, minutes=CPU_S * self._args.effort / 60)

    def _prepared(self, tables):
        return prepare({str(number): table for number, table in enumerate(tables)}, self.config)

    def _trained(self, name, options, change=None, dataset=None):
        path = self.folder / f"{name}.tfm"
        if not path.exists():
            # Training then counts CPU time, which other work on the machine cannot take away.
            with mock.patch("time.monotonic", time.process_time):
                started_s = time.process_time()
                run = _WatchedRun(
                    dataset or self.dataset, path, dataclasses.replace(options, device="cpu"), started_s
                )
                run.change = change
                bundle = run.best()
            notes = {"cpu_s": time.process_time() - started_s, "accuracy": run.accuracy}
            path.with_suffix(".json").write_text(
                json.dumps(notes | {"epochs_per_step": getattr(run, "epochs_per_step", 0)})
            )
            if options.realistic:
                weights = run.trainee.graph.estimator.state_dict()
                save_file(
                    {key: each.contiguous().clone() for key, each in weights.items()},
                    path.with_suffix(".safetensors"),
                )
            bundle.save(path)
            run.remove_checkpoints()
        return path
