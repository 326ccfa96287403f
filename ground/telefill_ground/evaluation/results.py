"""What an evaluation found. Encoded as it stands, this is the JSON report (see docs/evaluating.md)."""

from typing import Literal

from msgspec import Struct

from telefill.bundle import Use
from telefill.config import Format

REPORT_VERSION = 1

Situation = Literal["dense", "live", "outage", "delayed"]
Worth = Literal["yes", "no", "unknown"]


class Errors(Struct, frozen=True, kw_only=True):
    """In the quantity's unit of error. For a discrete one, a wrong value counts 1."""

    mean: float
    p95: float
    worst: float


class RegimeTrial(Struct, frozen=True, kw_only=True):
    """The part of a trial that lies in one regime."""

    scored: int
    errors: dict[str, Errors]
    best: str


class Trial(Struct, frozen=True, kw_only=True):
    """One quantity, with readings hidden in one way."""

    situation: Situation
    gap_s: float
    delay_s: float
    scored: int
    left_out: int  # hidden readings too far from any sample to be filled
    errors: dict[str, Errors]  # of telefill, hold, linear and pchip, on the same readings
    best: str  # telefill, the plain method that beats it, or "tie"
    coverage: float | None  # the share of true values in the 90% band
    regimes: dict[str, RegimeTrial]  # those with enough readings


class Standing(Struct, frozen=True, kw_only=True):
    """telefill beside the best plain method, over all gap lengths."""

    rival: str
    ratio: float  # of their mean errors


class QuantityResult(Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    unit: str
    tolerance: float  # 0 if it is sent exactly
    in_model: bool
    readings: int
    sampled_worst: float | None  # behind the sampler
    sampled_by_regime: dict[str, Errors]
    standings: dict[Situation, Standing]
    coverage: float | None
    trials: list[Trial]


class LinkResult(Struct, frozen=True, kw_only=True):
    """The sampler at `scale` times the tolerances. Errors are in the unscaled ones."""

    scale: float
    mb_per_hour: float
    share_sent: float
    mean_error: float
    worst_error: float
    worst_quantity: str | None
    unrestored: int  # readings that came back empty, or changed although they have no tolerance


class FlightResult(Struct, frozen=True, kw_only=True):
    name: str
    duration_s: float
    readings: int
    used_for: Use | None  # by the model, as far as its bundle tells
    counted: bool


class ModelResult(Struct, frozen=True, kw_only=True):
    name: str
    checksum: str
    knows_its_flights: bool
    judged: bool


class Verdict(Struct, frozen=True, kw_only=True):
    saving: str
    error: str
    model_is_worth_it: Worth
    model: str
    model_detail: str
    uncertainty: str


class Evaluation(Struct, frozen=True, kw_only=True):
    version: int = REPORT_VERSION
    telefill: str
    verdict: Verdict
    notes: list[str]
    model: ModelResult | None
    default_model: str | None  # its checksum, if it filled any channel
    flights: list[FlightResult]
    tolerances_suggested: bool
    format: Format
    max_silence_s: float
    share_measured: float  # of the counted flights' readings
    full_rate_mb_per_hour: float
    link: LinkResult
    curve: list[LinkResult]
    curve_share: float  # of what was measured
    quantities: list[QuantityResult]
    regimes: dict[str, float]  # each one's share of the rows; empty without a regime model
