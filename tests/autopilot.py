"""A stand-in autopilot that honours SET_MESSAGE_INTERVAL, and the real logs' records."""

import math
import select
import socket
import threading
import time
from contextlib import contextmanager

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as dialect

from helpers import HOST

TYPES = {message.msgname: message for message in dialect.mavlink_map.values()}
USUAL_HZ = {"HEARTBEAT": 1, "ATTITUDE": 10, "GLOBAL_POSITION_INT": 5, "SYS_STATUS": 2}
READINGS = {
    "HEARTBEAT": {"type": 2, "autopilot": 3},
    "ATTITUDE": {"roll": 0.1, "yaw": -math.pi / 2},
    "GLOBAL_POSITION_INT": {"lat": 474_000_000, "lon": 85_000_000, "alt": 500_000},
    "SYS_STATUS": {"voltage_battery": 16_800},
    "BATTERY_STATUS": {"voltages": [16_700] + [65535] * 9},
}


def frame(kind, system=1, component=1, version=2, **fields):
    """Fields that are not given are zero."""
    message = TYPES[kind]
    lengths = dict(zip(message.ordered_fieldnames, message.array_lengths, strict=True))
    zeros = {name: b"" if name == "name" else [0] * size if size else 0 for name, size in lengths.items()}
    sender = dialect.MAVLink(None, system, component)
    return bytes(message(**zeros | fields).pack(sender, force_mavlink1=version == 1))


def heartbeat(**options):
    return frame("HEARTBEAT", **READINGS["HEARTBEAT"] | options)


def tlog_records(path):
    """Each record's time and message, bad frames included."""
    log = mavutil.mavlogfile(str(path))
    log.mav, log.first_byte = dialect.MAVLink(None), False
    log.mav.robust_parsing = True
    records = [(message._timestamp, message) for message in iter(log.recv_msg, None)]
    log.close()
    return records


class StandIn:
    """Like old PX4, it stops a stream that is set to 0."""

    def __init__(self, system=1, version=2, usual_hz=USUAL_HZ):
        self.sender = {"system": system, "version": version}
        self.usual_hz = usual_hz
        self.heard = []
        self.lose_commands = 0
        self.acknowledges = True
        self.fastest_hz = math.inf  # any faster is denied
        self.delivered_share = 1  # as PX4 scales rates down to fit a link
        self._parser = dialect.MAVLink(None)
        self.reboot(-100)

    @property
    def commands(self):
        return [message for message in self.heard if message.get_type() != "HEARTBEAT"]

    def reboot(self, now_s):
        self.rates_hz, self._booted_s, self._sent_s = dict(self.usual_hz), now_s, {}

    def frames(self, now_s):
        for kind, rate_hz in list(self.rates_hz.items()):
            interval_s = 1 / (rate_hz * self.delivered_share) if rate_hz else math.inf
            due_s = self._sent_s.get(kind, -math.inf) + interval_s
            if rate_hz and now_s >= due_s - 1e-6:
                # Stamps keep to the schedule, however late a busy machine runs this.
                self._sent_s[kind] = sent_s = due_s if now_s - due_s < 1 else now_s
                timed = "time_boot_ms" in TYPES[kind].fieldnames
                stamp = {"time_boot_ms": round((sent_s - self._booted_s) * 1e3)} if timed else {}
                yield frame(kind, **self.sender, **READINGS[kind], **stamp)

    def answer(self, data):
        for message in self._parser.parse_buffer(data) or ():
            self.heard.append(message)
            if message.get_type() != "COMMAND_LONG" or message.target_system != self.sender["system"]:
                continue
            if self.lose_commands:
                self.lose_commands -= 1
                continue
            kind = dialect.mavlink_map[message.param1].msgname
            rate_hz = round(1e6 / message.param2, 3) if message.param2 > 0 else 0
            if accepted := rate_hz <= self.fastest_hz:
                self.rates_hz[kind] = rate_hz
                self._sent_s.pop(kind, None)
            if self.acknowledges:
                target = {
                    "target_system": message.get_srcSystem(),
                    "target_component": message.get_srcComponent(),
                }
                yield frame("COMMAND_ACK", **self.sender, command=511, result=0 if accepted else 2, **target)


@contextmanager
def flying(stand_in, *, send_to=None, listen_on=0):
    """Runs it on loopback UDP. With nowhere to send, it waits to be spoken to."""
    landed = threading.Event()

    def fly(peer):
        started_s = time.monotonic()
        while not landed.is_set():
            replies = []
            if select.select([connection], [], [], 0.005)[0]:
                data, peer = connection.recvfrom(4096)
                replies = list(stand_in.answer(data))
            for each in [*replies, *stand_in.frames(time.monotonic() - started_s)] if peer else ():
                connection.sendto(each, peer)

    with socket.socket(type=socket.SOCK_DGRAM) as connection:
        connection.bind((HOST, listen_on))
        thread = threading.Thread(target=fly, args=[send_to and (HOST, send_to)])
        thread.start()
        try:
            yield stand_in
        finally:
            landed.set()
            thread.join()
