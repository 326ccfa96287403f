"""`telefill train --from`: fine-tune a model, and put the candidate in its place only if it is better."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from telefill.bundle import Bundle
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.model import Model
from telefill.table import Table
from telefill_ground.evaluation.fingerprints import is_recognisable
from telefill_ground.models import ARCHITECTURES
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import weights
from telefill_ground.training.bundling import Notes
from telefill_ground.training.choices import with_earlier_choices
from telefill_ground.training.comparison import Comparison, compare
from telefill_ground.training.dataset import Dataset, prepare
from telefill_ground.training.examples import Flights
from telefill_ground.training.pace import SLOW_STEPS, SLOWEST_STEPS
from telefill_ground.training.pipeline import BLENDING, COMPARING, Options, Run

# Of those that training afresh takes.
LEARNING_RATE_SHARE, PASSES_SHARE = 0.3, 0.25
HALF_WAY = 0.5
FORGOTTEN = "without_fingerprints"  # the note that names an ancestor whose flights are unknown

log = logging.getLogger(__name__)


class Retrained(NamedTuple):
    candidate: Bundle
    comparison: Comparison  # of the incumbent, first, with the candidate

    @property
    def candidate_wins(self) -> bool:
        return self.comparison.overall.winner == "second"


def rejected_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.rejected{output.suffix}")


def retrain(
    tables: Mapping[str, Table],
    incumbent: Model,
    output: Path,
    config: Config,
    options: Options,
    *,
    started_s: float,
) -> Retrained:
    """`output` gets the better of the two, so it is safe to push. A losing candidate goes beside it."""
    manifest = incumbent.manifest
    if not manifest.channels:
        raise TelefillError("--from: all training starts from the default model; leave out --from")
    if manifest.architecture not in ARCHITECTURES:
        raise TelefillError(
            f"--from: this telefill has no architecture {manifest.architecture[:40]!r}; upgrade it"
        )
    if config.rate_hz not in (None, manifest.rate_hz):
        log.info(
            "the model keeps its rate of %g Hz; a config's rate_hz beats it when filling", manifest.rate_hz
        )
    options = replace(options, architecture=manifest.architecture)
    run = _FineTuning(prepare(tables, config, manifest), incumbent, output, options, started_s)
    candidate = run.best()
    result = Retrained(candidate, compare(incumbent.bundle, candidate, run.questions(COMPARING)))
    if result.candidate_wins:
        candidate.save(output)
    else:
        candidate.save(rejected_path(output))
        incumbent.bundle.save(output)
    run.remove_checkpoints()
    return result


class _FineTuning(Run):
    later_comparisons = 1

    def __init__(
        self, dataset: Dataset, incumbent: Model, output: Path, options: Options, started_s: float
    ) -> None:
        super().__init__(dataset, output, options, started_s)
        self._incumbent, manifest = incumbent, incumbent.manifest
        self._start: dict[str, Tensor] = {}
        self.notes["from"] = incumbent.bundle.checksum
        if manifest.fingerprints is msgspec.UNSET or FORGOTTEN in manifest.training:
            self.notes[FORGOTTEN] = manifest.training.get(FORGOTTEN, incumbent.bundle.checksum)
            log.warning(
                "model %s has no fingerprints, so the flights that it trained on cannot be recognised; "
                "leave them out, or the comparison will favour the incumbent",
                self.notes[FORGOTTEN],
            )
        elif plain := sum(not is_recognisable(each) for each in manifest.fingerprints):
            log.warning("%d of the model's flights vary too little to be recognised; leave them out", plain)
        pace = dataset.interval_s / dataset.step_s
        if pace > SLOWEST_STEPS:
            raise TelefillError(
                f"the logs have a reading every {dataset.interval_s:.3g} s, too seldom for a model that "
                f"looks {SLOWEST_STEPS * dataset.step_s:.3g} s around; record faster, or leave out --from"
            )
        self._is_slow = pace >= SLOW_STEPS
        if self._is_slow:
            log.info(
                "the logs are %.2g times slower than the model's, so they can test only longer gaps", pace
            )
        # Only short gaps could show what a full step has made it forget.
        self._shares = (HALF_WAY,) if self._is_slow else (1.0, HALF_WAY)
        self.bundles_per_fit = len(self._shares)

    def build(self, flights: Flights) -> Trainee:
        trainee = super().build(flights)
        if not weights.restore(trainee.graph, self._incumbent, self.example(trainee)):
            if self._is_slow:
                raise TelefillError(
                    "--from: the model's network is of another design, and logs this slow cannot teach a "
                    "new one its short gaps; add flights at the full rate"
                )
            log.warning(
                "the model's network is of another design, so the candidate starts afresh; "
                "give it the earlier flights too"
            )
            return trainee
        self._start = {name: each.detach().cpu().clone() for name, each in trainee.graph.named_parameters()}
        for stage in trainee.stages:
            for optimizer in stage.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] *= LEARNING_RATE_SHARE
        stages = [
            replace(each, enough_steps=math.ceil(each.enough_steps * PASSES_SHARE)) for each in trainee.stages
        ]
        return trainee._replace(stages=stages)

    @torch.no_grad()
    def finished(self, trainee: Trainee, notes: Notes) -> Bundle:
        """Weights half way back to the incumbent's keep more of what its own flights taught it."""
        if not self._start:
            return super().finished(trainee, notes)
        graph, bundles = trainee.graph.cpu(), []
        # The texture is not judged, and half way between two textures is neither.
        tuned = {
            name: graph.get_parameter(name).clone()
            for name in weights.estimating(graph, self.example(trainee))
        }
        for share in self._shares:
            for name, end in tuned.items():
                graph.get_parameter(name).copy_(self._start[name].lerp(end, share))
            bundle = super().finished(trainee, notes | {"share_of_change": share})
            found, earlier = bundle.manifest.validation, self._incumbent.manifest.validation
            validation = with_earlier_choices(found, earlier, slow=self._is_slow)
            bundles.append(
                Bundle(msgspec.structs.replace(bundle.manifest, validation=validation), bundle.graph)
            )
        half = bundles.pop()
        if bundles and compare(half, bundles[0], self.questions(BLENDING)).overall.log_ratio < 0:
            return bundles[0]
        return half
