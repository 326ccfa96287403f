"""The autopilot bridge: on a simulated clock where it can be, then over real ports and a real broker."""

import json
import math
import os
import select
import socket
import subprocess
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("pymavlink", reason="needs the mavlink extra")

from autopilot import TYPES, USUAL_HZ, StandIn, dialect, flying, frame, heartbeat, tlog_records
from helpers import HOST, NAN, REFERENCE, TELEFILL, edge, telefill_command, wait_until
from telefill import Channel, Config, Stream, TelefillError, guess
from telefill.channels import Schema
from telefill.mavlink import CHANNELS, MESSAGE_TYPES
from telefill.mavlink.translator import MAX_NAMED_VALUES
from telefill_edge.mavlink import frames, ports
from telefill_edge.mavlink.relay import Options, Relay

PLACE = {"lat": 474_000_000, "lon": -85_000_001, "alt": 500_250}
NO_CELLS = [65535] * 10
NO_BATTERY = {"current_battery": -1, "battery_remaining": -1}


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


def obeying(**options):
    stand_in = StandIn(**options)
    rig = Rig(stand_in, obey=True)
    rig.run(4)
    return rig, stand_in


def attitude(boot_ms, **options):
    return frame("ATTITUDE", time_boot_ms=boot_ms, **options)


def named(name, value=1.0, kind="NAMED_VALUE_FLOAT", boot_ms=100_000):
    return frame(kind, time_boot_ms=boot_ms, name=name, value=value)


# Names and units

IMU = {"accel_x": 0, "accel_y": 0, "accel_z": -9.80665, "gyro_x": 0.25, "gyro_y": 0, "gyro_z": 0}
STILL = {"height": 0, "vx": 0, "vy": 0, "vz": 0}
TURNED = {"roll": 0, "pitch": 0, "heading": 270}


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        (
            "GLOBAL_POSITION_INT",
            PLACE | {"relative_alt": 1500, "vx": 120, "vz": -30, "hdg": 35999},
            {"lat": 47.4, "lon": -8.5000001, "alt": 500.25, "heading": 359.99}
            | {"height": 1.5, "vx": 1.2, "vy": 0, "vz": -0.3},
        ),
        ("GLOBAL_POSITION_INT", {"alt": 850, "hdg": 65535}, STILL),
        ("GLOBAL_POSITION_INT", {"lat": 2**31 - 1, "lon": 2**31 - 1, "hdg": 65535}, STILL),
        (
            "GPS_RAW_INT",
            PLACE | {"fix_type": 3, "vel": 200, "cog": 9000, "satellites_visible": 12},
            {"lat": 47.4, "lon": -8.5000001, "alt": 500.25, "vx": 0, "vy": 2, "gps_fix": 3, "gps_sats": 12},
        ),
        (
            "GPS_RAW_INT",
            PLACE | {"fix_type": 2, "vel": 65535, "satellites_visible": 255},
            {"lat": 47.4, "lon": -8.5000001, "gps_fix": 2},
        ),
        ("GPS_RAW_INT", {"fix_type": 3, "cog": 65535}, {"gps_fix": 3, "gps_sats": 0}),
        ("GPS_RAW_INT", PLACE | {"fix_type": 1}, {"gps_fix": 1, "gps_sats": 0}),
        (
            "LOCAL_POSITION_NED",
            {"x": 1, "y": NAN, "z": -3, "vx": 0.5, "vz": math.inf},
            {"position_x": 1, "position_z": -3, "vx": 0.5, "vy": 0},
        ),
        ("ATTITUDE", {"roll": math.pi / 4, "yaw": -math.pi / 2}, TURNED | {"roll": 45}),
        ("ATTITUDE", {"roll": NAN, "pitch": math.inf, "yaw": -1e-10}, {"heading": 0}),
        ("ATTITUDE_QUATERNION", {"q1": -(0.5**0.5), "q4": 0.5**0.5}, TURNED),
        ("ATTITUDE_QUATERNION", {"q1": 3**0.5, "q3": 1}, {"roll": 0, "pitch": 60, "heading": 0}),
        ("ATTITUDE_QUATERNION", {}, {}),
        ("VFR_HUD", {"airspeed": 12.5}, {"airspeed": 12.5}),
        ("SCALED_IMU", {"zacc": -1000, "xgyro": 250}, IMU),
        ("SCALED_IMU", {}, {}),
        ("RAW_IMU", {"zacc": -1000, "xgyro": 250}, IMU),
        ("RAW_IMU", {"zacc": -1000, "id": 1}, {}),
        ("HIGHRES_IMU", {"zacc": -9.80665, "xgyro": 0.25, "abs_pressure": 990, "fields_updated": 63}, IMU),
        ("HIGHRES_IMU", {"abs_pressure": 990, "fields_updated": 512}, {"pressure": 99_000}),
        ("SCALED_PRESSURE", {"press_abs": 1013.25}, {"pressure": 101_325}),
        ("SCALED_PRESSURE2", {"press_abs": 2000}, {"pressure2": 200_000}),
        ("SCALED_PRESSURE", {}, {}),
        (
            "SYS_STATUS",
            {"voltage_battery": 16_800, "current_battery": 1250, "battery_remaining": 80},
            {"voltage": 16.8, "current": 12.5, "battery_remaining": 80},
        ),
        ("SYS_STATUS", NO_BATTERY | {"voltage_battery": 65535}, {}),
        ("SYS_STATUS", NO_BATTERY, {}),
        ("BATTERY_STATUS", NO_BATTERY | {"voltages": NO_CELLS}, {}),
        ("BATTERY_STATUS", NO_BATTERY | {"voltages": [65534, 9466, *NO_CELLS[2:]]}, {"voltage": 75}),
        (
            "BATTERY_STATUS",
            NO_BATTERY | {"voltages": [4000] * 10, "voltages_ext": [4000, 0, 0, 0]},
            {"voltage": 44},
        ),
        ("BATTERY_STATUS", {"id": 1, "voltages": [4000] * 10}, {}),
        ("NAMED_VALUE_FLOAT", {"name": b"pH", "value": 1.1e-9}, {"named_pH": 1.1e-9}),
        ("NAMED_VALUE_FLOAT", {"name": b"pH", "value": NAN}, {}),
        ("NAMED_VALUE_INT", {"name": b"count", "value": 2**31 - 1}, {"named_count": 2**31 - 1}),
    ],
)
def test_a_message_gives_ordinary_units_and_no_unknowns(kind, fields, expected):
    stamp = {"time_boot_ms": 100_000} if "time_boot_ms" in TYPES[kind].fieldnames else {}
    rig = started()
    values = rig.feed(frame(kind, **fields, **stamp))
    assert values == pytest.approx(expected and expected | {"timestamp": 100}, rel=1e-7, abs=1e-12)
    assert values.get("lon") == expected.get("lon")
    for topic, sample in rig.published:
        sensors = {
            CHANNELS.get(name, Channel(sensor="named")).sensor for name in sample.keys() - {"timestamp"}
        }
        assert [f"drone/mav1/sensors/{sensor}" for sensor in sensors] == [topic]


def test_guessing_arrives_at_the_same_description():
    turning = np.arange(0.0, 720, 5)
    data = {"heading": turning % 360, "roll": (turning + 180) % 360 - 180}
    blank = dict.fromkeys([*CHANNELS, "named_Lights1", "named_x", "named_voltage"], Channel())
    guessed, from_names = (guess.complete(blank, each).channels for each in (data, {}))
    for name, channel in guessed.items():
        described = CHANNELS.get(name, Channel(sensor="named", kind="linear"))
        assert channel.sensor == from_names[name].sensor == described.sensor, name
        assert channel.kind == described.kind, name
        assert channel.kind != "angle" or channel.unit == described.unit, name


def test_the_manual_lists_every_channel_and_message():
    page = (Path(__file__).parents[1] / "docs" / "mavlink.md").read_text(encoding="utf-8")
    assert [name for name in CHANNELS if f"`{name}`" not in page] == []
    assert [kind for kind in MESSAGE_TYPES if kind not in page] == []


def test_raw_imu_is_unscaled_outside_ardupilot():
    rig = started()
    assert rig.feed(heartbeat(autopilot=12), frame("RAW_IMU", time_usec=10**8, zacc=-2048)) == {}


def test_a_second_source_is_used_only_while_the_first_is_absent():
    rig = started()
    second = frame("SYS_STATUS", voltage_battery=2000, current_battery=200)
    first = frame("BATTERY_STATUS", voltages=[1000, *NO_CELLS[1:]], **NO_BATTERY)
    assert [rig.feed(each).get("voltage") for each in (second, first, second, first)] == [2, 1, None, 1]
    assert rig.feed(second)["current"] == 2
    assert [rig.feed(second, after_s=2).get("voltage") for _ in range(16)] == [None] * 14 + [2, 2]


def test_the_config_names_sensors_and_topics(caplog):
    channels = {"lat": Channel(sensor="a/b"), "vx": Channel(unit="mph"), "named_pH": Channel(sensor="sonde")}
    rig = started(config=Config(channels=channels), vehicle="boat", raw=True)
    rig.feed(frame("GLOBAL_POSITION_INT", time_boot_ms=100_000, hdg=65535, **PLACE), named(b"pH"))
    assert {topic: list(sample)[1:] for topic, sample in rig.published} == {
        "drone/boat/raw/a_b": ["lat", "lon", "alt", "height"],
        "drone/boat/raw/velocity": ["vx", "vy", "vz"],
        "drone/boat/raw/sonde": ["named_pH"],
    }
    assert "channels.vx.unit is 'mph'" in caplog.text


@given(st.lists(st.binary(max_size=10), max_size=20))
def test_no_name_can_collide_or_leave_its_topic(names):
    rig = started()
    hostile = [b"timestamp", b"alt", b"a", b"a_std", b"a_filled", b"a_std_", b"a/#+", b"a___", b"", b"\xff\n"]
    rig.feed(*(named(name, number) for number, name in enumerate(hostile + names)))
    senders = defaultdict(set)
    for topic, sample in rig.published:
        (name,) = sample.keys() - {"timestamp"}
        assert (topic, sample["timestamp"]) == ("drone/mav1/sensors/named", 100)
        senders[name].add((hostile + names)[int(sample[name])].split(b"\0")[0].decode("ascii", "replace"))
    assert len(senders) >= 7
    assert all(len(each) == 1 for each in senders.values())
    assert len(Schema({**CHANNELS, **dict.fromkeys(senders, Channel())})) == len(CHANNELS) + len(senders)


def test_named_values_are_limited_in_number():
    rig = started()
    assert len(rig.feed(*(named(b"n%d" % number) for number in range(500)))) == 1 + MAX_NAMED_VALUES
    assert rig.relay.counters()["refused_names"] == 500 - MAX_NAMED_VALUES
    assert rig.feed(named(b"n0", 7))["named_n0"] == 7


# Senders and frames


def test_only_autopilots_are_bridged_each_as_its_own_vehicle():
    rig = Rig()
    others = [(1, 154, 26, 3), (255, 190, 6, 8), (1, 100, 30, 8), (9, 1, 18, 8), (0, 1, 2, 3), (3, 0, 2, 3)]
    for system, component, kind, autopilot in [*others, (1, 1, 2, 3), (2, 7, 1, 12), *others, (1, 2, 2, 3)]:
        sender = {"system": system, "component": component}
        rig.feed(heartbeat(type=kind, autopilot=autopilot, **sender), attitude(1000 * system, **sender))
    assert [(topic.split("/")[1], sample["timestamp"]) for topic, sample in rig.published] == [
        ("mav1", 1),
        ("mav2", 2),
    ]


def test_component_1_replaces_another_that_claims_to_be_the_autopilot():
    rig = Rig()
    rig.feed(heartbeat(component=154), heartbeat(), heartbeat(component=154))
    assert (rig.feed(attitude(5000, component=154)), rig.feed(attitude(7000))["timestamp"]) == ({}, 7)


@pytest.mark.parametrize(
    ("options", "vehicle", "system"),
    [({"vehicle": "d"}, "d", 1), ({"system": 2}, "mav2", 2), ({"vehicle": "d", "system": 2}, "d", 2)],
)
def test_one_vehicle_of_several(options, vehicle, system):
    rig = Rig(**options)
    rig.feed(*(heartbeat(system=each) + attitude(1000 * each, system=each) for each in (1, 2, 3)))
    assert [(topic.split("/")[1], sample["timestamp"]) for topic, sample in rig.published] == [
        (vehicle, system)
    ]


def test_a_signed_frame_and_true_mavlink_1_are_read():
    from pymavlink.dialects.v10 import common as version_1

    signer = dialect.MAVLink(None, 1, 1)
    signer.signing.secret_key, signer.signing.sign_outgoing = bytes(32), True
    signed = signer.vfr_hud_encode(3, 0, 0, 0, 0, 0).pack(signer)
    old = version_1.MAVLink(None, 1, 1)
    short = old.battery_status_encode(0, 0, 0, 0, [4000] * 10, -1, 0, 0, -1).pack(old)
    assert started().feed(signed, short) == {"timestamp": 100, "airspeed": 3, "voltage": 40}


@given(st.lists(st.tuples(st.binary(max_size=30), st.integers(1, 20)), max_size=8), st.integers(1, 99))
def test_damage_costs_no_good_frame_however_the_bytes_are_cut(damage, chunk):
    data = b""
    for number, (noise, cut) in enumerate(damage):
        data += noise + attitude(1, roll=1.1, yaw=1.1)[:cut] + frame("AHRS") + attitude(100_000 + number)
    data += bytes(300)
    rig = started()
    for start in range(0, len(data), chunk):
        rig.feed(data[start : start + chunk], peer=("a",))
        rig.feed(b"\xfd\x09", peer=("b",))
    stamps = [round(sample["timestamp"] * 1e3) - 100_000 for _, sample in rig.published]
    assert stamps == list(range(len(damage)))
    assert rig.relay.counters()["skipped_bytes"] > 0


def test_unfinished_frames_of_many_senders_take_bounded_memory():
    reader = frames.Reader(["ATTITUDE"])
    for peer in range(2000):
        assert list(reader.messages(attitude(1)[:-1], (peer,))) == []
    assert len(reader._unfinished) == frames.MAX_PEERS
    assert len(list(reader.messages(attitude(1)[-1:], (1999,)))) == 1


@given(st.lists(st.tuples(st.sampled_from(MESSAGE_TYPES), st.randoms(use_true_random=True)), max_size=60))
def test_any_payload_gives_finite_samples_that_the_stream_takes(messages):
    rig, stream = started(obey=True), Stream(rate_hz=5)
    sender = dialect.MAVLink(None, 1, 1)
    for kind, random in [("VFR_HUD", None), *messages]:
        shape = TYPES[kind]
        size = shape.unpacker.size
        payload = bytes(
            random.choice([0, 255, 127, 128, random.randrange(256)]) if random else 0 for _ in range(size)
        )
        rig.feed(dialect.MAVLink_message(shape.id, kind)._pack(sender, shape.crc_extra, payload), after_s=0.1)
        rig.relay.speak(rig.now_s)
    assert rig.published
    for _, sample in rig.published:
        assert all(math.isfinite(value) for value in sample.values())
        stream.push("v", sample, 0)
    assert rig.written == []


# The clock

BATTERY = frame("SYS_STATUS", voltage_battery=16_000)


def gps(time_usec):
    return frame("GPS_RAW_INT", time_usec=time_usec)


def test_a_message_without_a_time_gets_the_autopilots():
    rig = Rig()
    assert rig.feed(heartbeat(), BATTERY) == {}
    assert rig.relay.counters()["unstamped"] == 1
    rig.feed(attitude(50_000))
    assert rig.feed(BATTERY, after_s=0.25)["timestamp"] == 50.25
    assert rig.feed(attitude(50_100), BATTERY)["timestamp"] == 50.25
    assert rig.feed(BATTERY, after_s=20) == {}


def test_unix_and_boot_microseconds_land_on_one_clock():
    rig, unix_us = started(), 1_800_000_000 * 10**6
    assert rig.feed(gps(99_800_000))["timestamp"] == 99.8
    assert rig.feed(gps(unix_us))["timestamp"] == 100
    rig.feed(frame("SYSTEM_TIME", time_boot_ms=101_000, time_unix_usec=unix_us))
    assert rig.feed(gps(unix_us - 250_000))["timestamp"] == 100.75
    assert rig.status()["unix_offset_s"] == 1_800_000_000 - 101


def test_stuck_and_foreign_stamps_move_no_clock():
    rig = started()
    for odd in (gps(0), gps(5_000_000), named(b"a", boot_ms=0), named(b"a", boot_ms=10**9), attitude(3)):
        assert rig.feed(odd)["timestamp"] == 100
    assert rig.feed(frame("SCALED_PRESSURE", time_boot_ms=99_000, press_abs=1))["timestamp"] == 99
    assert rig.status()["reboots"] == 0


def test_a_sender_of_nothing_but_fixes_has_a_clock():
    assert Rig().feed(heartbeat(), gps(7_000_000), BATTERY)["timestamp"] == 7


def test_32_bit_stamps_wrap_without_a_step():
    rig = started(2**32 - 500)
    assert rig.feed(attitude(500), after_s=1)["timestamp"] == (2**32 + 500) / 1e3
    assert rig.feed(attitude(2**32 - 1))["timestamp"] == (2**32 - 1) / 1e3
    assert rig.status()["reboots"] == 0
    rig = started(9_000_000)
    assert rig.feed(frame("RAW_IMU", time_usec=9_000_000_123 % 2**32, zacc=1))["timestamp"] == 9000.000123


@pytest.mark.parametrize("uptime_ms", [90_000, 2**31 + 10**8])
def test_a_reboot_restarts_the_clock_and_reordering_does_not(uptime_ms):
    rig = started(uptime_ms)
    rig.feed(attitude(uptime_ms), attitude(uptime_ms - 500))
    assert rig.status()["reboots"] == 0
    assert rig.feed(attitude(1200), BATTERY)["timestamp"] == 1.2
    rig.feed(frame("SYSTEM_TIME", time_boot_ms=1300))
    assert rig.status()["reboots"] == 1


# Advice


def test_without_obey_nothing_is_sent():
    rig = Rig(stand_in := StandIn())
    rig.run(4)
    rig.advise(attitude=1)
    rig.run(4)
    rig.leave()
    assert rig.published
    assert stand_in.heard == []


def test_a_heartbeat_is_not_a_ground_stations():
    rig = Rig(stand_in := StandIn(), heartbeat=True)
    rig.run(3.5)
    assert [(each.get_type(), each.type, each.autopilot) for each in stand_in.heard] == [
        ("HEARTBEAT", 0, 8)
    ] * 3


@pytest.mark.parametrize("version", [1, 2])
def test_advice_is_applied_once_and_undone_when_it_expires(version):
    rig, stand_in = obeying(version=version)
    rig.advise(10, attitude=2, position=1, velocity=20, battery=0.5, unheard_of=3)
    rig.run(9)
    assert stand_in.rates_hz == {"HEARTBEAT": 1, "ATTITUDE": 2, "GLOBAL_POSITION_INT": 20, "SYS_STATUS": 0.5}
    assert rig.status()["asked_hz"]["ATTITUDE"] == rig.status()["rates_hz"]["ATTITUDE"] == 2
    rig.run(20)
    assert (stand_in.rates_hz, rig.status()["asked_hz"]) == (USUAL_HZ, {})
    rig.leave()
    assert [
        (each.command, each.target_component, each.param3, each.param7, frames.is_version_1(each))
        for each in stand_in.heard
    ] == [(511, 1, 0, 0, version == 1)] * 6


def test_a_message_with_an_unadvised_sensor_keeps_its_usual_rate():
    rig, stand_in = obeying()
    rig.advise(position=1, attitude=10.5)
    rig.run(5)
    assert stand_in.heard == []


def test_each_vehicle_follows_its_own_advice_within_the_limits():
    rig = Rig(first := StandIn(), second := StandIn(system=2), obey=True, max_rate_hz=25)
    rig.run(4)
    rig.advise(vehicle="mav2", attitude=1000, battery=0.001)
    rig.advise(vehicle="elsewhere", attitude=1)
    with pytest.raises(TelefillError, match="not rate advice"):
        rig.advise(vehicle="mav2", attitude=0)
    rig.run(2)
    assert (first.heard, second.rates_hz) == ([], USUAL_HZ | {"ATTITUDE": 25, "SYS_STATUS": 0.1})


def test_a_slowed_message_keeps_its_channels():
    rig, stand_in = obeying(usual_hz=USUAL_HZ | {"BATTERY_STATUS": 2})
    rig.advise(battery=0.001)
    rig.published.clear()
    rig.run(70)
    assert {sample["voltage"] for _, sample in rig.published if "voltage" in sample} == {16.7}
    assert (stand_in.rates_hz["BATTERY_STATUS"], len(stand_in.heard)) == (0.1, 1)


def test_a_message_that_takes_turns_between_batteries_is_left_alone():
    rig, stand_in = obeying(usual_hz=USUAL_HZ | {"BATTERY_STATUS": 2})
    rig.feed(frame("BATTERY_STATUS", id=1))
    rig.advise(battery=1)
    rig.run(3)
    assert stand_in.heard == []


def test_the_rate_restored_is_the_one_last_in_force_even_on_a_lossy_link():
    rig, stand_in = obeying()
    stand_in.rates_hz["ATTITUDE"] = 4
    random = np.random.default_rng(0)
    rig.run(8, arrives=lambda: random.random() > 0.2)
    rig.advise(attitude=20)
    rig.run(3)
    assert stand_in.rates_hz["ATTITUDE"] == 20
    stand_in.lose_commands = 2
    rig.leave()
    assert stand_in.rates_hz["ATTITUDE"] == 4


def test_restoring_again_and_again_does_not_wear_the_rate_down():
    rig, stand_in = obeying()
    rig.advise(2, attitude=25)
    rig.run(1)
    stand_in.delivered_share = 0.5
    for _ in range(4):
        rig.advise(2, attitude=25)
        rig.run(8)
    assert stand_in.rates_hz["ATTITUDE"] == 10


@pytest.mark.parametrize("silent_s", [0, 200])
def test_it_asks_again_after_a_reboot(silent_s):
    rig, stand_in = obeying()
    rig.advise(battery=0.1)
    rig.run(2)
    stand_in.usual_hz = USUAL_HZ | {"SYS_STATUS": 0.2}  # too slow for measuring to be what notices
    stand_in.reboot(rig.now_s)
    rig.now_s += silent_s
    rig.run(0.5)
    assert stand_in.rates_hz["SYS_STATUS"] == 0.1


@pytest.mark.parametrize("reset_hz", [4, 0])
def test_it_asks_again_when_a_ground_station_resets_the_rate(reset_hz):
    rig, stand_in = obeying()
    rig.advise(attitude=20)
    for _ in range(3):
        rig.run(4)
        assert stand_in.rates_hz["ATTITUDE"] == 20
        stand_in.rates_hz["ATTITUDE"] = reset_hz
    assert len(stand_in.heard) == 3


def test_a_lost_command_is_repeated_and_another_senders_ack_is_not_ours():
    rig, stand_in = obeying()
    stand_in.lose_commands = 1
    rig.advise(battery=0.1)
    stand_in.rates_hz["SYS_STATUS"] = 0.2
    rig.run(0.1)
    rig.feed(
        frame("COMMAND_ACK", command=511, target_system=255), frame("COMMAND_ACK", command=400), peer=(0,)
    )
    rig.run(1.5)
    assert (stand_in.rates_hz["SYS_STATUS"], len(stand_in.heard)) == (0.1, 2)


def test_a_rate_that_arrives_needs_no_acknowledgement():
    rig, stand_in = obeying()
    stand_in.acknowledges = False
    rig.advise(attitude=25)
    rig.run(10)
    assert (stand_in.rates_hz["ATTITUDE"], len(stand_in.heard)) == (25, 1)


@pytest.mark.parametrize("fault", [{"lose_commands": 99}, {"fastest_hz": 0}, {"delivered_share": 0.5}])
def test_an_autopilot_that_does_not_comply_is_asked_less_and_less(fault):
    rig, stand_in = obeying()
    rig.advise(attitude=25)
    vars(stand_in).update(fault)
    rig.run(90)
    assert 3 <= len(stand_in.heard) <= 7
    rig.leave()
    assert stand_in.rates_hz == USUAL_HZ


def test_a_denied_rate_means_the_usual_one_and_not_the_last(caplog):
    rig, stand_in = obeying()
    stand_in.fastest_hz = 20
    for rate_hz in (1, 40):
        rig.advise(attitude=rate_hz)
        rig.run(3)
    assert (stand_in.rates_hz["ATTITUDE"], rig.relay.counters()["denied"]) == (10, 1)
    assert "refused ATTITUDE at 40 Hz" in caplog.text


@given(st.randoms(use_true_random=True))
def test_restless_advice_neither_floods_the_link_nor_outlasts_the_bridge(random):
    rig, stand_in = obeying()
    for _ in range(40):
        sensors = random.sample(["attitude", "position", "velocity", "battery"], random.randint(2, 4))
        rig.advise(**{sensor: random.choice([0.1, 1, 3, 25]) for sensor in sensors})
        stand_in.lose_commands = random.random() < 0.2
        rig.run(0.1)
    assert 0 < len(stand_in.heard) <= 3 * 4
    rig.relay.leave()
    while not rig.relay.has_left:
        rig.run(0.1)
    assert stand_in.rates_hz == USUAL_HZ


# Ports


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("udp:14550", "udp:127.0.0.1:14550"),
        ("udpin://:14550", "udpin:127.0.0.1:14550"),
        ("udpout:localhost:1", "udpout:localhost:1"),
        ("tcp:[::1]:5760", "tcp:[::1]:5760"),
        ("/dev/serial/by-path/usb-0:1:1.0", "/dev/serial/by-path/usb-0:1:1.0"),
    ],
)
def test_addresses(text, name):
    assert ports.port_for(text, 57600).name == name


@pytest.mark.parametrize(
    "text",
    ["udp:", "udp:0", "tcp:host", "tcp:host:99999", "udp:a..b:1", "udp:[:1", "ws:host:1", "ttyUSB0", ""],
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(TelefillError, match="udpout:HOST:PORT"):
        ports.port_for(text, 57600)


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def test_a_file_a_taken_port_and_a_bad_name_are_one_line_each(broker, tmp_path, capsys):
    program = tmp_path / "sitl.elf"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        taken.bind((HOST, 0))
        address = f"udp:{taken.getsockname()[1]}"
        for arguments, problem in [
            ([program], "is not a connection"),
            ([address], "already in use"),
            ([address, "--vehicle", "a/b"], "cannot be part of a topic"),
        ]:
            assert telefill_command("mavlink", *arguments, "--broker", broker.url) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert problem in line
    assert not (tmp_path / "ran").exists()


def read_from(port):
    return b"".join(data for data, _ in port.read())


def assert_exchanges_then_notices_the_end(port, descriptor):
    os.write(descriptor, b"\xfd\r\n\x03\x11")
    assert wait_until(lambda: read_from(port)) == b"\xfd\r\n\x03\x11"
    assert (read_from(port), port.problem) == (b"", None)
    port.write(b"\n\xfe", None)
    assert os.read(descriptor, 9) == b"\n\xfe"
    os.close(descriptor)
    wait_until(lambda: read_from(port) or port.problem)
    assert port.descriptors == []  # or the loop would spin on it
    port.write(b"lost", None)


def test_a_serial_device_goes_away_and_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(ports, "RETRY_S", 0.01)
    device = tmp_path / "ttyACM0"
    port = ports.Serial(str(device), 57600)
    assert (read_from(port), port.problem) == (b"", "No such file or directory")
    for _ in range(2):
        far, near = os.openpty()
        device.symlink_to(os.ttyname(near))
        wait_until(lambda: read_from(port) or port.descriptors)
        os.close(near)
        with pytest.raises(TelefillError, match="another program is using it"):
            read_from(ports.port_for(str(device), 57600))
        device.unlink()
        assert_exchanges_then_notices_the_end(port, far)


def test_a_tcp_peer_goes_away_returns_and_falls_silent(monkeypatch, capsys):
    monkeypatch.setattr(ports, "RETRY_S", 0.01)
    with socket.socket() as server:
        server.bind((HOST, 0))
        port = ports.port_for(f"tcp:{HOST}:{server.getsockname()[1]}", 0)
        assert (read_from(port), port.problem) == (b"", "Connection refused")
        server.listen()
        for _ in range(2):
            wait_until(lambda: read_from(port) or port.descriptors)
            assert_exchanges_then_notices_the_end(port, server.accept()[0].detach())
        port.dead_after_s = 0.05
        wait_until(lambda: read_from(port) or "nothing heard" in port.problem)
    assert capsys.readouterr().out == ""


# Real logs


@pytest.mark.parametrize(
    ("name", "reboots", "place", "named_values"),
    [
        ("small.tlog", 0, (48.386, -124.631), 8),
        ("2018-09-17 16-44-06.tlog", 1, (49.257, -123.243), 0),
        ("Sample TLog File 1.tlog", 0, (45.121, -74.218), 0),
    ],
)
def test_a_real_log_played_over_udp(name, reboots, place, named_values):
    path = REFERENCE / "data" / "logs" / "mavlink" / name
    if not path.is_file():
        pytest.skip(f"the real logs are not in {path.parent}")
    records, rig, number = tlog_records(path), Rig(), free_udp_port()
    with closing(ports.port_for(f"udp:{number}", 0)) as port, socket.socket(type=socket.SOCK_DGRAM) as sender:
        read_from(port)
        for rig.now_s, message in records:
            sender.sendto(message.get_msgbuf(), (HOST, number))
            select.select(port.descriptors, [], [], 5)
            for data, peer in port.read():
                rig.feed(data, peer=peer)

    series = defaultdict(list)
    for topic, sample in rig.published:
        assert topic.startswith("drone/mav1/sensors/")
        for channel in sample.keys() - {"timestamp"}:
            series[channel].append((sample["timestamp"], sample[channel]))
    columns = {channel: np.array(pairs, float).T for channel, pairs in series.items()}
    own = [
        message for _, message in records if (message.get_srcSystem(), message.get_srcComponent()) == (1, 1)
    ]
    own = own[[message.get_type() for message in own].index("HEARTBEAT") :]
    attitudes = [
        (each.time_boot_ms / 1e3, math.degrees(each.roll)) for each in own if each.get_type() == "ATTITUDE"
    ]
    np.testing.assert_allclose(series["roll"], attitudes, rtol=0, atol=1e-6)
    assert len(series["pressure"]) == Counter(each.get_type() for each in own)["SCALED_PRESSURE"]

    fixes = dict(reversed(series["gps_fix"]))  # the first of each stamp, as a stream takes it
    assert [fixes[time_s] for time_s, _ in series["gps_fix"]] == [fix for _, fix in series["gps_fix"]]
    assert rig.status()["reboots"] == reboots
    for channel, (times_s, _) in columns.items():
        assert (np.diff(times_s) < -0.5).sum() <= reboots, channel
    assert np.abs(columns["lat"][1] - place[0]).max() < 0.02
    assert np.abs(columns["lon"][1] - place[1]).max() < 0.02
    assert np.median(columns["accel_z"][1]) == pytest.approx(-9.8, abs=0.7)
    assert np.median(columns["pressure"][1]) == pytest.approx(101_000, abs=1500)
    assert all(12 < volts < 18 for _, volts in series["voltage"])
    assert sum(channel.startswith("named_") for channel in columns) == named_values

    stream = Stream(config=Config(rate_hz=5, max_gap_s=20))  # a radio's silence is then no new segment
    for _, sample in rig.published[:12_000]:
        stream.push("v", sample, 0)
    assert (stream.counters.clock_steps, stream.counters.stray_stamps) == (reboots, 0)
    assert stream.channels.schema.channels["heading"].unit == "deg"


# The real process


@contextmanager
def bridge(broker, address, *options):
    command = [*TELEFILL, "mavlink", address, "--broker", broker.url, "--node", "test", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def bridge_status(listener):
    return (listener.heard["telefill/test-mavlink/status"] or [{}])[-1]


def test_from_autopilot_to_dense_rows_with_advice_and_back_on_sigterm(broker, listener):
    number, stand_in = free_udp_port(), StandIn()
    advice = json.dumps({"valid_s": 600, "rates_hz": {"attitude": 2}})
    with (
        bridge(broker, f"udp:{number}", "--vehicle", "d1", "--obey") as process,
        edge(broker, listener, "--rate", 10, "--delay", 0.5),
        flying(stand_in, send_to=number),
    ):
        wait_until(lambda: bridge_status(listener).get("autopilots"))
        listener.client.publish("drone/d1/rate", b"nonsense")
        listener.client.publish("drone/d1/rate", advice)
        wait_until(lambda: stand_in.rates_hz["ATTITUDE"] == 2)
        row = wait_until(lambda: [row for row in listener.heard["drone/d1/dense"] if "voltage" in row])[-1]
        assert (row["lat"], row["heading"], row["voltage"]) == pytest.approx((47.4, 270, 16.8))
        assert 100 <= row["timestamp"] < 200

        stand_in.reboot(0)
        wait_until(lambda: stand_in.rates_hz["ATTITUDE"] == 2)
        process.terminate()
        assert (process.wait(20), process.stdout.read()) == (0, b"")
    assert stand_in.rates_hz == USUAL_HZ
    assert {(each.get_type(), each.command) for each in stand_in.heard} == {("COMMAND_LONG", 511)}
    wait_until(lambda: bridge_status(listener)["online"] == 0)
    assert bridge_status(listener)["autopilots"]["d1"]["reboots"] == 1
    assert "not rate advice" in bridge_status(listener)["last_bad_payload"]


def test_udpout_calls_until_the_autopilot_is_there(broker, listener):
    number = free_udp_port()
    listener.client.subscribe("drone/+/sensors/#")
    with bridge(broker, f"udpout:{HOST}:{number}"):
        wait_until(lambda: bridge_status(listener).get("port_problem"))
        with flying(StandIn(system=7, version=1), listen_on=number) as stand_in:
            assert wait_until(lambda: listener.heard["drone/mav7/sensors/position"])[0]["alt"] == 500
    assert (bool(stand_in.heard), stand_in.commands) == (True, [])
