"""A ground station's MAVLink log: each frame after its time of arrival, read as the bridge would."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from pymavlink.dialects.v20 import all as dialect

from telefill.arrays import US_PER_S, Floats, Ints
from telefill.channels import TIME_KEY
from telefill.errors import TelefillError
from telefill.mavlink import MESSAGE_TYPES, Translator, is_autopilot
from telefill.mavlink.framing import CRC_BYTES, V1_HEADER_BYTES, frame_at, next_marker
from telefill.mavlink.messages import READERS, USUAL_COMPONENT
from telefill_ground.logs.recorders import framing
from telefill_ground.logs.recorders.recording import Bytes, Recording, Wanted
from telefill_ground.logs.recorders.rows import Rows, flattened

Sender: TypeAlias = tuple[int, int]  # system and component

_STAMP = np.dtype(">u8")
_KINDS: Mapping[int, str] = {number: message.msgname for number, message in dialect.mavlink_map.items()}


def load(data: Bytes, wanted: Wanted) -> Recording:
    frames, skipped = _find_frames(data)
    if not len(frames):
        raise TelefillError("holds no MAVLink frames; check that it is a ground station's telemetry log")
    decode = dialect.MAVLink(None).decode
    heartbeats = {
        (system, component): decode(bytearray(data[start:end])).to_dict()
        for start, end, _, system, component in frames[
            frames[:, 2] == dialect.MAVLINK_MSG_ID_HEARTBEAT
        ].tolist()
    }
    autopilot, notes = _choose_autopilot(frames, heartbeats)
    chosen = {kind for kind in _KINDS.values() if wanted(kind)}
    needed = np.isin(
        frames[:, 2], [number for number, kind in _KINDS.items() if kind in {*chosen, *MESSAGE_TYPES}]
    )
    arrivals_s = _arrivals_s(framing.gather(data, frames[:, 0] - _STAMP.itemsize, _STAMP) / US_PER_S)

    translator = Translator()
    if autopilot in heartbeats:  # so that what came before the first one is understood too
        translator.translate("HEARTBEAT", heartbeats[autopilot], 0.0)
    samples: dict[str, Rows] = defaultdict(Rows)
    others: dict[tuple[str, str], Rows] = defaultdict(Rows)
    restarts: list[int] = []
    for frame, now_s in zip(frames[needed], arrivals_s[needed].tolist(), strict=True):
        start, end, number, system, component = frame.tolist()
        kind, is_own = _KINDS[number], (system, component) == autopilot
        if not is_own and kind not in chosen:
            continue
        message = decode(bytearray(data[start:end]))
        fields = message.to_dict()
        if translated := is_own and kind in MESSAGE_TYPES:
            values = {
                name: value
                for _, sample in translator.translate(kind, fields, now_s)
                for name, value in sample.items()
            }
            if translator.clock.reboots > len(restarts):
                restarts.append(start)
            if values:
                samples[kind].add(start, values.pop(TIME_KEY), values)
        if kind in chosen:
            time_s = translator.sent_s if translated else translator.clock.estimate_s(now_s)
            instance = _instance(message, None if is_own else (system, component))
            del fields["mavpackettype"]
            others[kind, instance].add(start, np.nan if time_s is None else time_s, flattened(fields))

    if translator.unstamped > len(MESSAGE_TYPES):  # nearly every log starts with a few
        notes.append(
            f"left out {translator.unstamped:,} messages that came while the autopilot's time was unknown"
        )
    return Recording(
        topics=[rows.topic(kind, instance) for (kind, instance), rows in others.items()],
        # Under one name, as the translator has already chosen each channel's source.
        defaults=[rows.topic("autopilot") for rows in samples.values()],
        skipped_bytes=skipped,
        notes=notes,
        restarts=restarts,
    )


def _find_frames(data: Bytes) -> tuple[Ints, int]:
    """A row of start, end, message number, system and component for each frame, and the bytes in none.

    pymavlink's own search loses its place among the stamps after a damaged frame.
    """
    found, size, whole_bytes = array("q"), len(data), 0
    start = _STAMP.itemsize
    while size - start >= V1_HEADER_BYTES + CRC_BYTES:
        if (frame := frame_at(data, start)) and frame[0] <= size:
            end, number, sender = frame
            found.extend((start, end, number, *sender))
            whole_bytes += _STAMP.itemsize + end - start
            start = end + _STAMP.itemsize
        else:
            start = next_marker(data, start)
    return np.frombuffer(found, np.int64).reshape(-1, 5), size - whole_bytes


def _choose_autopilot(frames: Ints, heartbeats: Mapping[Sender, Any]) -> tuple[Sender, list[str]]:
    """The one that sent the most telemetry, or without a heartbeat whoever did."""
    telemetry = np.isin(frames[:, 2], [number for number, kind in _KINDS.items() if kind in READERS])
    counts = Counter(zip(frames[telemetry, 3].tolist(), frames[telemetry, 4].tolist(), strict=True))
    autopilots = [sender for sender, heartbeat in heartbeats.items() if is_autopilot(heartbeat)]
    candidates = [sender for sender in autopilots if sender in counts] or [*counts] or [(0, 0)]
    chosen = max(candidates, key=lambda sender: (sender[1] == USUAL_COMPONENT, counts[sender]))
    if others := sorted({system for system, _ in autopilots} - {chosen[0]}):
        return chosen, [f"read MAVLink system {chosen[0]}, and not {', '.join(map(str, others))}"]
    return chosen, []


def _arrivals_s(stamps_s: Floats) -> Floats:
    """A clock that never goes back. No checksum covers these stamps, so a lone wild one is passed over."""
    steady_s = stamps_s.copy()
    steady_s[1:-1] = np.median([stamps_s[:-2], stamps_s[1:-1], stamps_s[2:]], axis=0)
    return np.diff(steady_s, prepend=steady_s[0]).clip(0).cumsum()


def _instance(message: Any, other_sender: Sender | None) -> str:
    own = getattr(message, message.instance_field) if getattr(message, "instance_field", None) else None
    return ":".join(map(str, [*(other_sender or ()), *([own] if own else [])]))
