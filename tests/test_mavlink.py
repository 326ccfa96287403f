"""What the autopilot bridge makes of frames: names, units, senders and the clock."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("pymavlink", reason="needs the mavlink extra")

from autopilot import TYPES, dialect, frame, heartbeat
from helpers import NAN
from rig import Rig, started
from telefill import Channel, Config, Stream, guess
from telefill.channels import Schema
from telefill.mavlink import CHANNELS, MESSAGE_TYPES
from telefill.mavlink.translator import MAX_NAMED_VALUES
from telefill_edge.mavlink import frames

PLACE = {"lat": 474_000_000, "lon": -85_000_001, "alt": 500_250}
NO_CELLS = [65535] * 10
NO_BATTERY = {"current_battery": -1, "battery_remaining": -1}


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
