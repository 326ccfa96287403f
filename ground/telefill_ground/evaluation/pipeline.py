"""The steps of an evaluation, in order."""

from importlib import metadata

import msgspec
import numpy as np

from telefill.arrays import Floats
from telefill.config import Config
from telefill.model import Model
from telefill.regimes import RegimeModel
from telefill_ground.evaluation import link, verdict
from telefill_ground.evaluation.fingerprints import is_recognisable
from telefill_ground.evaluation.gaps import Gaps
from telefill_ground.evaluation.regimes import NO_REGIMES, Regimes, find_regimes
from telefill_ground.evaluation.results import Errors, Evaluation, ModelResult, QuantityResult
from telefill_ground.evaluation.scoring import summarised
from telefill_ground.evaluation.study import Study
from telefill_ground.evaluation.wording import counted, duration, listed, number, percent

# Beyond this factor between the logs' pace and that of its training, a model is out of its depth.
LARGEST_CHANGE_OF_PACE = 2.0


def evaluate(
    study: Study,
    config: Config,
    model: Model | None,
    model_name: str,
    *,
    curve: bool,
    regime_model: RegimeModel | None = None,
) -> Evaluation:
    """`config` and `model` are those that the user gave."""
    regimes = find_regimes(study, regime_model) if regime_model else NO_REGIMES
    full_rate = link.full_rate_mb_per_hour(study)
    sampled, errors = link.measure(study)
    gaps = Gaps(study, regimes)
    quantities = [
        QuantityResult(
            name=subject.quantity.name,
            kind=subject.kind,
            unit=subject.unit,
            tolerance=subject.tolerance,
            in_model=bool(model and subject.column < len(model.manifest.channels)),
            readings=int(np.count_nonzero(~np.isnan(gaps.truth[:, subject.column]))),
            sampled_worst=None if np.isnan(error).all() else float(np.nanmax(error)),
            sampled_by_regime=_by_regime(error, regimes),
            standings=verdict.standings(trials),
            coverage=verdict.coverage(trials),
            trials=trials,
        )
        for subject, error, trials in zip(study.subjects, errors.T, gaps.trials(), strict=True)
    ]
    default, described = study.filler.default, None
    if model:
        described = ModelResult(
            name=model_name,
            checksum=model.bundle.checksum,
            knows_its_flights=model.manifest.fingerprints is not msgspec.UNSET,
            judged=study.filler.model is not None,
        )
    points, curve_share = link.curve(study, sampled) if curve else ([], 0.0)
    readings = sum(flight.readings for flight in study.flights if flight.counted)
    share_measured = sum(stretch.readings for stretch in study.stretches) / readings
    return Evaluation(
        telefill=metadata.version("telefill"),
        verdict=verdict.decide(
            sampled,
            full_rate,
            quantities,
            described,
            suggested=study.tolerances_suggested,
            by_default=bool(default),
        ),
        notes=[*(_model_notes(study, model) if model else []), *_notes(study, config, share_measured)],
        model=described,
        default_model=default.bundle.checksum if default else None,
        flights=study.flights,
        tolerances_suggested=study.tolerances_suggested,
        format=study.config.sampler.format,
        max_silence_s=study.config.max_silence_s,
        share_measured=share_measured,
        full_rate_mb_per_hour=full_rate,
        link=sampled,
        curve=points,
        curve_share=curve_share,
        quantities=quantities,
        regimes=regimes.shares(),
    )


def _by_regime(errors: Floats, regimes: Regimes) -> dict[str, Errors]:
    rows = np.flatnonzero(~np.isnan(errors))
    return {label: summarised(errors[rows[part]]) for label, part in regimes.split(rows).items()}


def _model_notes(study: Study, model: Model) -> list[str]:
    notes, fingerprints = [], model.manifest.fingerprints
    if fingerprints is msgspec.UNSET:
        notes.append(
            "The model's bundle has no fingerprints, so telefill cannot tell whether it was trained on "
            "these flights. Train it again to add them."
        )
    elif "without_fingerprints" in model.manifest.training:
        notes.append(
            "The model was fine-tuned from one with no fingerprints, so telefill cannot tell whether that "
            "was trained on these flights."
        )
    elif plain := sum(not is_recognisable(each) for each in fingerprints):
        notes.append(
            f"telefill cannot recognise {plain} of the model's flights, as too little varies in them."
        )
    if seen := [flight.name for flight in study.flights if not flight.counted]:
        notes.append(
            f"Kept out of every figure, as the model was trained or validated on them: {listed(seen)}."
        )
    if study.filler.health.failed_rows:
        notes.append("The model failed on some rows, which were interpolated instead.")
    numeric, known = (
        [each for each in study.subjects if each.kind != "discrete"],
        len(model.manifest.channels),
    )
    if others := [each.quantity.name for each in numeric if each.column >= known]:
        filled = "left to the default model" if study.filler.default else "interpolated"
        notes.append(f"Not in the model, so {filled} and no part of its verdict: {listed(others)}.")
    trained = [each.interval_s for each in numeric if each.column < known]
    step_s = float(np.median(trained)) if trained else model.manifest.step_s
    if abs(np.log(step_s / model.manifest.step_s)) > np.log(LARGEST_CHANGE_OF_PACE):
        notes.append(
            f"These logs have a reading every {duration(step_s)}, and the model was trained on one every "
            f"{duration(model.manifest.step_s)}."
        )
    return notes


def _notes(study: Study, config: Config, share_measured: float) -> list[str]:
    notes = []
    if study.tolerances_suggested:
        notes.append(
            "No config gives tolerances, so they were suggested from the logs, with max_silence_s = "
            f"{number(study.config.max_silence_s)}. Set your own with --config."
        )
    elif exact := [
        each.quantity.name for each in study.subjects if not each.tolerance and each.kind != "discrete"
    ]:
        notes.append(f"Sent exactly, for want of a tolerance: {listed(exact)}.")
    if share_measured < 1:
        notes.append(
            f"The logs are long, so the figures come from {counted(len(study.stretches), 'excerpt')} spread "
            f"evenly over them: {duration(study.duration_s)}, or {percent(share_measured)} of the readings."
        )
    if config.sampler.bytes_per_s:
        notes.append("The config's byte budget is not applied, as it would widen the tolerances.")
    if study.config.stream_delay_s() < 2 * study.config.max_silence_s:
        notes.append(
            "The sampler's errors need the default delay; the config's delay_s is too short for them."
        )
    return notes + study.notes
