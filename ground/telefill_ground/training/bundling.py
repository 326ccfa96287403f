"""From a trained network to a bundle that says where it may be used."""

from typing import TypeAlias

import msgspec

from telefill.bundle import Bundle, Manifest, Outcome, Validation
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.filler import Filler
from telefill.model import Model
from telefill_ground.models.batch import Batch
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import export
from telefill_ground.training.dataset import Dataset
from telefill_ground.training.examples import Questions
from telefill_ground.training.texture_branch import with_texture_on_demand
from telefill_ground.training.validation import validate

Notes: TypeAlias = dict[str, str | float]


def exported(trainee: Trainee, batch: Batch, dataset: Dataset, architecture: str, notes: Notes) -> Model:
    """The network in ONNX Runtime, in use on every channel."""
    graph = trainee.graph.cpu()
    untested = Validation(bridged=Outcome(method="model"), live=Outcome(method="model"))
    manifest = Manifest(
        architecture=architecture,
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
    model = Model(Bundle(manifest, with_texture_on_demand(export.export(graph, batch))))
    export.check(graph, model, batch)
    return model


def validated(model: Model, dataset: Dataset, questions: Questions, *, fallback: bool) -> Bundle:
    filler = Filler(dataset.schema, Config(), dataset.rate_hz, model)
    validation = validate(filler, questions, fallback=fallback)
    if filler.health.failed_rows:
        raise TelefillError(
            f"the model failed on {filler.health.failed_rows} rows; look for absurd values in the logs"
        )
    return Bundle(msgspec.structs.replace(model.manifest, validation=validation), model.bundle.graph)
