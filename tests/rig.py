"""The autopilot bridge without its sockets."""

import json

from autopilot import frame, heartbeat
from telefill import Config
from telefill_edge.mavlink.relay import Options, Relay


class Rig:
    """A relay and its stand-in autopilots, on a simulated clock."""

    def __init__(self, *stand_ins, config=None, **options):
        self.stand_ins, self.now_s, self.published, self.written = stand_ins, 0.0, [], []
        self.relay = Relay(
            config or Config(),
            Options(**{"max_rate_hz": 50, "source_system": 252} | options),
            lambda topic, payload: self.published.append((topic, json.loads(payload))),
            lambda data, peer: self.written.append((data, peer)),
        )

    def feed(self, *data, after_s=0.0, peer=None):
        """The samples that this publishes, merged."""
        self.now_s += after_s
        before = len(self.published)
        self.relay.receive(b"".join(data), peer, self.now_s)
        return {name: value for _, sample in self.published[before:] for name, value in sample.items()}

    def run(self, seconds, arrives=lambda: True):
        for _ in range(round(seconds / 0.02)):
            self.now_s += 0.02
            self.relay.speak(self.now_s)
            written, self.written = self.written, []
            for number, stand_in in enumerate(self.stand_ins):
                replies = [
                    each for data, peer in written if peer == (number,) for each in stand_in.answer(data)
                ]
                for each in [*replies, *stand_in.frames(self.now_s)]:
                    if arrives():
                        self.feed(each, peer=(number,))

    def advise(self, valid_s=1000, vehicle="mav1", **rates_hz):
        self.relay.advise(
            vehicle, json.dumps({"valid_s": valid_s, "rates_hz": rates_hz}).encode(), self.now_s
        )

    def leave(self):
        self.relay.leave()
        self.run(6)
        assert self.relay.has_left

    def status(self, system=1):
        return self.relay.autopilots[system].status(self.now_s)


def started(boot_ms=100_000, **options):
    rig = Rig(**options)
    rig.feed(heartbeat(), frame("SYSTEM_TIME", time_boot_ms=boot_ms))
    return rig
