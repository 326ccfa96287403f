"""From figures to plain answers: what is saved, and whether the model is worth having."""

from collections.abc import Sequence

import numpy as np

from telefill import plain
from telefill_ground.evaluation.gaps import OURS, TIE
from telefill_ground.evaluation.results import (
    LinkResult,
    ModelResult,
    QuantityResult,
    Situation,
    Standing,
    Trial,
    Verdict,
    Worth,
)
from telefill_ground.evaluation.wording import counted, listed, method_name, number, percent

SITUATIONS: tuple[Situation, ...] = ("dense", "live", "outage")
# A model must be trained, pushed and kept up to date, which a smaller gain does not repay.
WORTHWHILE_GAIN = 0.05
PROMISED_COVERAGE = 0.85
# One channel that a method fills almost exactly must not decide for all.
LARGEST_RATIO = 10.0
_PLACES = {"dense": "in the dense stream", "live": "live", "outage": "while a sensor is out"}


def standings(trials: Sequence[Trial]) -> dict[Situation, Standing]:
    """Each gap length counts alike. The rival is chosen in hindsight, which favours it."""
    found = {}
    for situation in SITUATIONS:
        errors = [each.errors for each in trials if each.situation == situation]
        if errors := [each for each in errors if max(method.mean for method in each.values()) > 1e-12]:
            ratios = {
                rival: _typical([(each[OURS].mean + 1e-12) / (each[rival].mean + 1e-12) for each in errors])
                for rival in plain.PLAIN_METHODS
            }
            # Ratios are bounded, so several may be equal.
            rival = max(ratios, key=lambda name: (ratios[name], -sum(each[name].mean for each in errors)))
            found[situation] = Standing(rival=rival, ratio=ratios[rival])
    return found


def coverage(trials: Sequence[Trial]) -> float | None:
    shares = [each.coverage for each in trials if each.coverage is not None]
    return float(np.mean(shares)) if shares else None


def spell_standing(standing: Standing | None) -> str:
    if standing is None:
        return "-"
    rival = method_name(standing.rival)
    if abs(standing.ratio - 1) <= TIE:
        return f"same as {rival}"
    if standing.ratio < 1:
        return f"{'over ' * (standing.ratio < 1.001 / LARGEST_RATIO)}{1 - standing.ratio:.0%} below {rival}"
    return f"{rival} wins by {1 - 1 / standing.ratio:.0%}"


def decide(
    link: LinkResult,
    full_rate_mb_per_hour: float,
    quantities: Sequence[QuantityResult],
    model: ModelResult | None,
    *,
    suggested: bool,
    by_default: bool,
) -> Verdict:
    worth, answer, detail = _model(quantities, model, by_default)
    return Verdict(
        saving=f"At {'suggested' if suggested else 'your'} tolerances, {number(link.mb_per_hour)} MB an hour "
        f"instead of {number(full_rate_mb_per_hour)}.",
        error=_error(link, full_rate_mb_per_hour),
        model_is_worth_it=worth,
        model=answer,
        model_detail=detail,
        uncertainty=_uncertainty(quantities),
    )


def _typical(ratios: Sequence[float]) -> float:
    return float(np.exp(np.log(np.clip(ratios, 1 / LARGEST_RATIO, LARGEST_RATIO)).mean()))


def _change(ratio: float) -> str:
    return (
        "the same"
        if abs(1 - ratio) <= 0.005
        else f"{abs(1 - ratio):.0%} {'lower' if ratio < 1 else 'higher'}"
    )


def _error(link: LinkResult, full_rate_mb_per_hour: float) -> str:
    gain = full_rate_mb_per_hour / max(link.mb_per_hour, 1e-12)
    saving = f"{number(gain, 2)} times fewer bytes than" if gain > 1.05 else "no saving over"
    text = f"That is {saving} full-rate JSON, with {percent(link.share_sent)} of the readings sent."
    if link.worst_quantity:
        text += f" The worst error was {link.worst_error:.2f} of its tolerance, in {link.worst_quantity}."
    if link.unrestored:
        text += f" {counted(link.unrestored, 'reading')} did not come back."
    return text


def _beside_plain(quantities: Sequence[QuantityResult]) -> tuple[dict[Situation, float], str]:
    """The typical ratios to the best plain method and a sentence on them, if there are readings enough."""
    moving = [each for each in quantities if each.kind != "discrete"]
    ratios = {
        situation: _typical(found)
        for situation in SITUATIONS
        if (found := [each.standings[situation].ratio for each in moving if situation in each.standings])
    }
    if not {"dense", "live"} <= ratios.keys():
        return {}, ""
    figures = [f"{_change(ratio)} {_PLACES[situation]}" for situation, ratio in ratios.items()]
    detail = f"Beside each channel's best of hold, linear and PCHIP, its mean error is {', '.join(figures)}."
    if lost := [each.name for each in moving if any(s.ratio > 1 + TIE for s in each.standings.values())]:
        detail += f" A plain method wins somewhere for {listed(lost)}."
    return ratios, detail


def _model(
    quantities: Sequence[QuantityResult], model: ModelResult | None, by_default: bool
) -> tuple[Worth, str, str]:
    if not model:
        filled = "the default one fills the gaps" if by_default else "gaps are interpolated"
        figures = _beside_plain(quantities)[1] if by_default else ""
        return (
            "unknown",
            f"No model was given, so {filled}.",
            f"{figures} The saving needs none. To see what a trained one would add, train it on other "
            "flights and evaluate again with it.".lstrip(),
        )
    if not model.judged:
        return (
            "unknown",
            "The model cannot be judged: it has seen every one of these flights.",
            f"All figures are therefore of {'the default model' if by_default else 'interpolation'} alone; "
            "the saving needs no model. Evaluate it on flights that it was not trained on.",
        )
    ratios, detail = _beside_plain([each for each in quantities if each.in_model])
    if not ratios:
        return "unknown", "The model cannot be judged on so few changing readings.", "Give it longer logs."

    detail += " The saving in bytes needs no model."
    if not model.knows_its_flights:
        detail += " If it was trained on these flights, which its bundle cannot tell, this flatters it."
    gains = [situation for situation, ratio in ratios.items() if ratio <= 1 - WORTHWHILE_GAIN]
    if not gains or _typical([ratios["dense"], ratios["live"]]) > 1 + TIE:
        return "no", "The model is not worth having: interpolation does about as well, or better.", detail
    only = (
        ""
        if {"dense", "live"} <= set(gains)
        else ", but only " + " and ".join(_PLACES[each] for each in gains)
    )
    return "yes", f"The model is worth having{only}.", detail


def _uncertainty(quantities: Sequence[QuantityResult]) -> str:
    shares = {each.name: each.coverage for each in quantities if each.coverage is not None}
    if not shares:
        return "There are too few numeric readings to check the 90% band."
    text = f"The 90% band held {percent(float(np.mean(list(shares.values()))))} of the hidden readings"
    if low := [f"{name} ({percent(share)})" for name, share in shares.items() if share < PROMISED_COVERAGE]:
        return f"{text}. It is too narrow for {listed(low)}."
    return f"{text}, and at least {percent(min(shares.values()))} in every channel."
