"""Which flights a model trains on, and which are set aside to judge it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from telefill.bundle import Use
from telefill.errors import TelefillError
from telefill.samples import Track

FEWEST_VALIDATION_ROWS = 50
VALIDATION_SHARE, LARGEST_VALIDATION_SHARE = 0.15, 0.3
VALIDATION_FLIGHTS = 3  # where there are enough: a single one says little about the next
BLOCKS, VALIDATION_BLOCKS = 10, (2, 7)
GOLDEN_RATIO = 0.618034


class Shares(NamedTuple):
    training: list[Track]
    validation: list[Track]
    uses: list[Use]  # by flight; one that is cut into blocks counts as trained on
    set_aside: str  # in words


def share_out(flights: Sequence[list[Track]], earlier_uses: Sequence[Use | None]) -> Shares:
    """A flight keeps the use that an earlier model made of it, so none judges a model that learned it."""
    new = [number for number, use in enumerate(earlier_uses) if use is None]
    if not new and "validation" not in earlier_uses:
        raise TelefillError(
            "the model has trained on every one of these flights, so none can judge it; add new flights"
        )
    chosen = [new[each] for each in _chosen([flights[number] for number in new])] if new else []
    uses: list[Use] = [
        use or ("validation" if number in chosen else "training") for number, use in enumerate(earlier_uses)
    ]
    tracks: dict[Use, list[Track]] = {"training": [], "validation": []}
    for number in (*chosen, *(each for each in range(len(flights)) if each not in chosen)):
        for track in flights[number]:
            if chosen or number not in new:
                tracks[uses[number]].append(track)
                continue
            blocks = zip(*(np.array_split(part, BLOCKS) for part in track[:2]), strict=True)
            for place, block in enumerate(blocks):
                tracks["validation" if place in VALIDATION_BLOCKS else "training"].append(Track(*block))
    if not tracks["training"]:
        raise TelefillError("these are the flights that the model was validated on; add new flights")

    words = [f"{uses.count('validation')} of {len(flights)} flights"] if "validation" in uses else []
    if new and not chosen:
        words.append(f"{len(VALIDATION_BLOCKS)} of {BLOCKS} time blocks")
    return Shares(tracks["training"], tracks["validation"], uses, " and ".join(words))


def count_rows(tracks: Sequence[Track]) -> int:
    return sum(len(track.time_us) for track in tracks)


def _chosen(flights: Sequence[list[Track]]) -> list[int]:
    """The flights to set aside whole, or none if there are too few."""
    sizes = np.array([count_rows(tracks) for tracks in flights])
    shares = sizes / sizes.sum()
    # Golden-ratio steps spread the choice over the list, which is often in order of date or vehicle.
    order = np.argsort((np.arange(1, len(flights) + 1) * GOLDEN_RATIO) % 1)
    largest = max(LARGEST_VALIDATION_SHARE, shares.min())
    chosen: list[int] = []
    for flight in order.tolist():
        taken = shares[chosen].sum()
        wanted = taken < VALIDATION_SHARE or len(chosen) < min(VALIDATION_FLIGHTS, len(flights) // 3)
        if wanted and taken + shares[flight] <= largest:
            chosen.append(flight)
    return chosen if len(chosen) < len(flights) and sizes[chosen].sum() >= FEWEST_VALIDATION_ROWS else []
