"""Logs of autopilots and robots that are built here, whole and damaged."""

import math
import subprocess
import sys

import numpy as np
import pytest
from mcap.writer import CompressionType
from numpy.testing import assert_allclose, assert_array_equal
from pymavlink.dialects.v20 import all as mavlink

from helpers import telefill_command
from recordings import (
    attitude,
    bag,
    dataflash,
    firsts,
    heartbeat,
    json_bag,
    samples,
    text_log,
    tlog,
    ulog,
    values,
)
from telefill import offline
from telefill.errors import TelefillError
from telefill.mavlink import CHANNELS
from telefill_ground.logs import read_log
from telefill_ground.logs.recorders import reader_for, reading


@pytest.fixture
def read(tmp_path):
    """Under a new name each time, and with no ending unless one is given, so that content must tell."""
    paths = (tmp_path / str(number) for number in range(10**6))

    def read(data, *fields, ending=""):
        path = next(paths).with_suffix(ending)
        path.write_bytes(data)
        return read_log(path, fields=fields)

    return read


BAROMETER = {"BARO": ("Qf", "TimeUS,Press")}


def pressure_log(kind, times_s):
    """Pressures that count up from 90,001 Pa."""
    rows = [(time_s, 90_001 + row) for row, time_s in enumerate(times_s)]
    if kind == "ulog":
        formats = {"vehicle_air_data": "float baro_pressure_pa"}
        return ulog(formats, [("vehicle_air_data", 0, *row) for row in rows])
    if kind in ("bin", "text"):
        write = dataflash if kind == "bin" else text_log
        return write(BAROMETER, [("BARO", round(time_s * 1e6), pascals) for time_s, pascals in rows])
    if kind == "tlog":
        messages = [mavlink.MAVLink_scaled_pressure_message(round(t * 1e3), p / 100, 0, 1) for t, p in rows]
        return tlog([(0, 1, 1, heartbeat()), *((row / 10, 1, 1, each) for row, each in enumerate(messages))])
    if kind == "json":
        messages = [(time_s, "/row", {"timestamp": time_s, "pressure": pascals}) for time_s, pascals in rows]
        return json_bag(messages, use_chunking=False)
    messages = [(t, "/baro", "sensor_msgs/FluidPressure", {"fluid_pressure": p}) for t, p in rows]
    return bag(messages, compression=CompressionType[kind.upper()], chunk_size=1000)


KINDS = ["ulog", "bin", "text", "tlog", "json", "none", "zstd", "lz4"]
TIMES_S = (100 + np.arange(400) / 10).tolist()


def rounded_pressures(log):
    return np.round(samples(log, "pressure")[1]).astype(int).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_format_is_known_by_its_content_and_prints_nothing(kind, read, capfd):
    log = read(pressure_log(kind, TIMES_S), ending=".DAT")
    assert_allclose(log.table.time_s, TIMES_S)
    assert rounded_pressures(log) == list(range(90_001, 90_401))
    assert log.notes == ()
    assert kind == "json" or log.channels == {"pressure": CHANNELS["pressure"]}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", KINDS)
def test_a_reboot_makes_two_segments_in_recorded_order(kind, read):
    times_s = [*TIMES_S[:100], *(np.arange(1200) / 10 + 3).tolist()]
    table = read(pressure_log(kind, times_s)).table
    assert_allclose(table.time_s, times_s)
    filled = offline.fill(table.time_s, table.columns, rate_hz=10)
    assert_allclose(filled.columns["pressure"], 90_001 + np.arange(1300), atol=0.02)


@pytest.mark.parametrize("kind", ["ulog", "bin", "text", "tlog", "zstd"])
def test_files_that_were_joined_are_all_read(kind, read):
    log = read(pressure_log(kind, TIMES_S[:50]) + pressure_log(kind, [5, 5.1, 5.2, 5.3]))
    assert_allclose(log.table.time_s, [*TIMES_S[:50], 5, 5.1, 5.2, 5.3])


@pytest.mark.parametrize("kind", KINDS)
def test_zeros_after_the_end_lose_nothing_and_are_counted(kind, read):
    log = read(pressure_log(kind, TIMES_S) + bytes(256))
    assert len(log.table.time_s) == len(TIMES_S)
    assert log.notes == ("skipped 256 bytes that are damaged or cut short",)


@pytest.mark.parametrize("zeros", [0, 256])
@pytest.mark.parametrize("kind", ["ulog", "bin", "text", "tlog"])
def test_a_cut_record_loses_only_itself(kind, zeros, read):
    for lost in range(3, 9):
        log = read(pressure_log(kind, TIMES_S[:20])[:-lost] + bytes(zeros))
        assert rounded_pressures(log) == list(range(90_001, 90_020))
        assert "skipped" in log.notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_anywhere_keeps_what_came_before(kind, read):
    data = pressure_log(kind, TIMES_S)
    counts = []
    for end in np.sort(np.random.default_rng(0).integers(len(data) // 4, len(data), 12)):
        found = rounded_pressures(read(data[:end]))
        assert found == list(range(90_001, 90_001 + len(found)))
        counts.append(len(found))
    assert counts == sorted(counts)
    assert counts[-1] > 300


def test_a_chunk_that_is_cut_keeps_its_whole_messages(read):
    messages = [(t, "/row", {"timestamp": t, "depth": t}) for t in TIMES_S]
    data = json_bag(messages, compression=CompressionType.NONE)
    assert values(read(data[: data.index(b'{"timestamp": 130.0')]), "depth") == TIMES_S[:300]


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_stretch_loses_only_itself(kind, read):
    data, rng = pressure_log(kind, TIMES_S), np.random.default_rng(1)
    for trial in range(12):
        start, length = rng.integers(len(data) // 4, len(data) * 3 // 4), rng.integers(60, 120)
        junk = [rng.bytes(length), bytes(int(length)), b"\xff" * length][trial % 3]
        log = read(data[:start] + junk + data[start + length :])
        time_s, pascals = samples(log, "pressure")
        assert len(time_s) >= 360
        assert time_s[-1] == pytest.approx(TIMES_S[-1])
        assert_allclose(pascals, 90_001 + (time_s - 100) * 10, atol=0.02)
        assert len(time_s) == len(TIMES_S) or "skipped" in log.notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_gives_a_table_or_one_line(kind, read, capfd):
    original, rng = np.frombuffer(pressure_log(kind, TIMES_S[:12]), np.uint8), np.random.default_rng(2)
    for trial in range(40):
        data = original.copy()
        data[rng.integers(len(data), size=1 + trial % 5)] = rng.integers(256, size=1 + trial % 5)
        try:
            log = read(data[: None if trial % 4 else rng.integers(len(data))].tobytes(), *["*"] * (trial % 2))
        except TelefillError as error:
            assert "\n" not in str(error)
        else:
            assert np.isfinite(log.table.time_s).all()
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("ending", [".ulg", ".BIN", ".tlog", ".mcap"])
@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 4])
def test_a_file_that_is_not_what_its_ending_says_gets_one_line(data, ending, read):
    with pytest.raises(TelefillError, match=r"; (check|copy)"):
        read(data, ending=ending)


@pytest.mark.parametrize("name", ["a.log", "a.txt", "a.bin"])
def test_a_table_is_left_to_the_table_readers(name, tmp_path):
    (tmp_path / name).write_text("time,FMT\n0,1\n1,2\n")
    assert reader_for(tmp_path / name) is None


@pytest.mark.parametrize(("limit", "message"), [("MAX_FILE_BYTES", "GiB"), ("MAX_CELLS", "cells")])
def test_limits_are_named(limit, message, read, monkeypatch):
    monkeypatch.setattr(reading, limit, 100)
    with pytest.raises(TelefillError, match=f"over the limit of .* {message}"):
        read(pressure_log("bin", TIMES_S))


def test_a_library_is_imported_only_for_its_format():
    check = (
        "import sys, telefill_ground.logs; sys.exit(bool({'pyulog', 'pymavlink', 'mcap'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


TWO_SENSORS = {**BAROMETER, "ARSP": ("Qf", "TimeUS,Airspeed")}


def test_a_sensor_that_lags_is_no_clock_step(read):
    records = [
        record
        for time_s in TIMES_S
        for record in (("BARO", round(time_s * 1e6), 9e4), ("ARSP", round((time_s - 5.05) * 1e6), 12))
    ]
    log = read(dataflash(TWO_SENSORS, records))
    assert (np.diff(log.table.time_s) > 0).all()
    assert_allclose(samples(log, "airspeed")[0], np.array(TIMES_S) - 5.05)


def test_a_sensor_that_starts_after_a_reboot_belongs_to_the_second_boot(read):
    before = [("BARO", round(time_s * 1e6), 9e4) for time_s in TIMES_S[:9]]
    after = [(kind, round(time_s * 1e6), 1) for time_s in (1, 1.5, 2, 2.5) for kind in ("ARSP", "BARO")]
    assert_allclose(read(dataflash(TWO_SENSORS, before + after)).table.time_s, [*TIMES_S[:9], 1, 1.5, 2, 2.5])


@pytest.mark.parametrize("wrong_s", [0, 5e6, 1e12])
def test_one_absurd_stamp_is_skipped(wrong_s, read):
    log = read(pressure_log("bin", [*TIMES_S[:9], wrong_s, *TIMES_S[9:20]]))
    assert_allclose(log.table.time_s, TIMES_S[:20])
    assert "skipped 1 record" in log.notes[0]


@pytest.mark.parametrize(("stamp", "per_s"), [("TimeUS", 10**6), ("TimeMS", 1000)])
def test_a_counter_that_wraps_is_unwrapped_for_every_sensor(stamp, per_s, read):
    formats = {"BARO": ("If", f"{stamp},Press"), "ARSP": ("If", f"{stamp},Airspeed")}
    counts = (2**32 + np.arange(-20, 20) * per_s // 10).tolist()
    lags = {"BARO": 0, "ARSP": per_s // 4}
    log = read(
        dataflash(formats, [(kind, (count - lags[kind]) % 2**32, 1) for count in counts for kind in lags])
    )
    assert_array_equal(samples(log, "pressure")[0], np.array(counts) / per_s)
    assert np.ptp(log.table.time_s) == pytest.approx(4.15)


PX4_GPS = "uint8_t fix_type;uint8_t satellites_used"


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ("int32_t lat;int32_t lon;int32_t alt", (474_000_000, 85_000_000, 430_500)),
        ("double latitude_deg;double longitude_deg;double altitude_msl_m", (47.4, 8.5, 430.5)),
    ],
)
def test_px4_gps_of_old_and_new_firmware_counts_only_with_a_fix(fields, place, read):
    records = [("sensor_gps", 0, 1 + fix, *place, fix, 255 if fix < 2 else 9) for fix in range(4)]
    log = read(ulog({"sensor_gps": f"{fields};{PX4_GPS}"}, records))
    assert (values(log, "lat"), values(log, "lon"), values(log, "alt")) == ([47.4] * 2, [8.5] * 2, [430.5])
    assert (values(log, "gps_fix"), values(log, "gps_sats")) == ([0, 1, 2, 3], [9, 9])


def test_px4_markers_instances_home_and_stale_first_messages(read):
    formats = {
        "battery_status": "float voltage_v;float current_a;float remaining",
        "sensor_baro": "float pressure",
        "home_position": "float z",
        "vehicle_local_position": "float x;float y;float z;bool xy_valid;bool z_valid",
    }
    records = [
        ("sensor_baro", 0, 20, 959.5),
        ("vehicle_local_position", 0, 500, 0, 0, -3, False, True),
        ("home_position", 0, 30, 2),
        ("battery_status", 1, 500, 24, 3, 0.9),
        ("battery_status", 0, 500.1, 16, -1, -1),
        ("battery_status", 0, 500.2, 15, 4, 0.5),
        ("sensor_baro", 0, 500.2, 95_900),
        ("vehicle_local_position", 0, 500.3, 7, 8, -4, True, True),
    ]
    log = read(ulog(formats, records, began_s=500))
    assert (log.table.time_s[0], log.table.time_s[-1]) == (500, 500.3)
    assert [values(log, name) for name in ("voltage", "current", "battery_remaining")] == [
        [16, 15],
        [4],
        [50],
    ]
    assert [values(log, name) for name in ("pressure", "height", "position_x")] == [
        [95_950, 95_900],
        [5, 6],
        [7],
    ]


NEW_ARDUPILOT = {
    "GPS": ("QBBBLLeff", "TimeUS,I,Status,NSats,Lat,Lng,Alt,Spd,GCrs"),
    "BAT": ("QBffB", "TimeUS,Inst,Volt,Curr,RemPct"),
    "PIDR": ("Qff", "TimeUS,I,P"),
    "MSG": ("QZ", "TimeUS,Message"),
}
NEW_RECORDS = [
    ("GPS", 1_000_000, 0, 1, 2, 474_000_000, 85_000_000, 100, 0, 0),
    ("GPS", 1_100_000, 1, 3, 20, 480_000_000, 90_000_000, 200, 0, 0),
    ("GPS", 1_200_000, 0, 3, 9, 474_000_001, 85_000_000, 43_050, 2, 90),
    ("BAT", 1_200_000, 1, 24, 1, 80),
    ("BAT", 1_200_000, 0, 16, 2, 255),
    ("PIDR", 1_300_000, 0.25, 0.5),
    ("MSG", 1_400_000, b"Armed, at last"),
]


def test_ardupilot_reads_the_first_of_each_sensor(read):
    log = read(dataflash(NEW_ARDUPILOT, NEW_RECORDS))
    assert (values(log, "lat"), values(log, "gps_sats"), values(log, "voltage")) == (
        [47.4000001],
        [2, 9],
        [16],
    )
    assert firsts(log, "alt vx vy current") == [430.5, 0, 2, 2]
    assert "battery_remaining" not in log.table.columns


def test_fields_are_chosen_by_name_glob_or_message_in_any_case(read):
    log = read(dataflash(NEW_ARDUPILOT, NEW_RECORDS), "gps[1].L*", "BAT[0].Volt", "PIDR", "MSG.Message")
    assert {name: values(log, name) for name in log.table.columns.keys() - CHANNELS.keys()} == {
        "GPS[1].Lat": [48],
        "GPS[1].Lng": [9],
        "BAT.Volt": [16],
        "PIDR.I": [0.25],
        "PIDR.P": [0.5],
        "MSG.Message": ["Armed, at last"],
    }
    assert log.channels["GPS[1].Lat"].sensor == "GPS[1]"
    assert "MSG.Message" in read(dataflash(NEW_ARDUPILOT, NEW_RECORDS), "*message").table.columns


def test_a_wrong_field_gets_the_nearest_and_all_can_be_listed(read):
    data = dataflash(NEW_ARDUPILOT, NEW_RECORDS)
    with pytest.raises(TelefillError, match=r"--field list.*did you mean 'PIDR\.P'"):
        read(data, "PIRD.P")
    assert "PIDR (1 records): I P" in read(data, "list").notes
    with pytest.raises(TelefillError, match="choose with --field among PIDR"):
        read(dataflash(NEW_ARDUPILOT, NEW_RECORDS[5:6]))


def test_old_ardupilot_has_hundredths_and_its_gps_is_stamped_by_another_field(read):
    formats = {"GPS": ("BIBLLI", "Status,TimeMS,NSats,Lat,Lng,T"), "CURR": ("Ihh", "TimeMS,Volt,Curr")}
    log = read(text_log(formats, [("GPS", 3, 603971600, 9, 47.4, 8.5, 9000), ("CURR", 9100, 1549, 1464)]))
    assert log.table.time_s.tolist() == [9, 9.1]
    assert firsts(log, "lat voltage current") == [47.4, 15.49, 14.64]


def test_messages_without_stamps_fall_between_gps_times_even_as_the_week_ends(read):
    formats = {"GPS": ("BIBLL", "Status,Time,NSats,Lat,Lng"), "ATT": ("ccC", "Roll,Pitch,Yaw")}
    fixes = [("GPS", 3, time_ms, 9, 47.4, 8.5) for time_ms in (604_799_700, 604_799_900, 100)]
    log = read(text_log(formats, [row for fix in fixes for row in (fix, ("ATT", 1, 2, 3))]))
    assert_allclose(samples(log, "roll")[0] - 604_800, [-0.2, 0, 0.2], atol=1e-6)
    with pytest.raises(TelefillError, match="no stamps"):
        read(text_log(formats, [("ATT", 1, 2, 3)] * 5))


def test_a_tlog_gives_only_the_autopilot_unless_asked(read):
    records = [(0, 1, 154, heartbeat(26, 8)), (0, 255, 190, heartbeat(6, 8)), (0, 2, 1, heartbeat())]
    for step in range(5):
        records += [(step / 10, 1, 154, attitude(700 + step / 10, 1))] * 2
        records += [(step / 10, 1, 1, attitude(9 + step / 10, 0.5)), (step / 10, 1, 1, heartbeat())]
    log = read(tlog([*records, (0.5, 2, 1, attitude(80, -1))]), "ATTITUDE[1:154].roll")
    assert values(log, "roll") == pytest.approx([math.degrees(0.5)] * 5)
    assert set(values(log, "ATTITUDE[1:154].roll")) == {1}
    assert 8.9 < log.table.time_s.min() < log.table.time_s.max() < 9.5
    assert log.notes == ("read MAVLink system 1, and not 2",)


def test_a_tlog_needs_no_heartbeat_and_no_steady_ground_clock(read):
    times_s = 2**32 / 1e3 + np.arange(-5, 5) / 10
    arrivals_s = [0, 0.1, 9e7, 0.3, 0.4, 0.5, -3600, -3599.9, -3599.8, -3599.7]
    log = read(
        tlog([(at, 1, 1, attitude(time_s, 1)) for at, time_s in zip(arrivals_s, times_s, strict=True)])
    )
    assert_allclose(log.table.time_s, times_s, rtol=0, atol=1e-6)


def test_named_values_of_one_stamp_share_a_row(read):
    named = [mavlink.MAVLink_named_value_float_message(8900, name, 1) for name in (b"a", b"b")]
    log = read(tlog([(0, 1, 1, message) for message in (heartbeat(), attitude(9, 0), *named)]))
    assert samples(log, "named_a")[0] == samples(log, "named_b")[0] == 8.9


def xyz(x, y, z):
    return {"x": x, "y": y, "z": z}


def turned(axis, degrees):
    return {axis: math.sin(math.radians(degrees / 2)), "w": math.cos(math.radians(degrees / 2))}


def test_ros_axes_and_units_become_those_of_the_bridge(read):
    imu = {
        "orientation": turned("y", 10),
        "angular_velocity": xyz(1, 2, 3),
        "linear_acceleration": xyz(1, 2, 9),
    }
    pose = {"position": xyz(1, 2, 3), "orientation": turned("z", 90)}
    odometry = {"pose": {"pose": pose}, "twist": {"twist": {"linear": xyz(5, 1, 2)}}}
    battery = {"voltage": 16, "current": -3, "percentage": 0.5, "cell_voltage": [4.0, 4.0]}
    log = read(
        bag(
            [
                (1, "/imu", "sensor_msgs/Imu", imu),
                (1, "/odom", "nav_msgs/Odometry", odometry),
                (1, "/battery", "sensor_msgs/BatteryState", battery),
                (2, "/battery", "sensor_msgs/BatteryState", battery | {"cell_voltage": [3.0]}),
                (
                    1,
                    "/fix",
                    "sensor_msgs/NavSatFix",
                    {"status": {"status": -1}, "latitude": 1, "longitude": 1},
                ),
                (2, "/fix", "sensor_msgs/NavSatFix", {"latitude": 47.4, "longitude": 8.5}),
                (2, "/hull", "boat/Hull", {"barometer": {"fluid_pressure": 9e4}}),
            ]
        ),
        "/battery.cell_voltage",
    )
    assert firsts(log, "roll pitch heading") == [0, -10, 90]  # nose down, facing east
    assert firsts(log, "accel_x accel_y accel_z gyro_x gyro_y gyro_z") == [1, -2, -9, 1, -2, -3]
    assert firsts(log, "position_x position_y position_z vx vy vz") == [2, 1, -3, 5, -1, -2]
    assert firsts(log, "voltage current battery_remaining lat pressure") == [16, 3, 50, 47.4, 9e4]
    assert (values(log, "battery.cell_voltage[0]"), values(log, "battery.cell_voltage[1]")) == ([4, 3], [4])


def test_ros_takes_one_topic_of_a_type_at_its_own_stamps_and_no_setpoints(read):
    def pressure(topic, time_s, pascals):
        header = {"stamp": {"sec": time_s, "nanosec": 0}}
        return time_s + 0.3, topic, "sensor_msgs/FluidPressure", {"header": header, "fluid_pressure": pascals}

    records = [pressure("/spare", 100, 8e4), *(pressure("/baro", time_s, 9e4) for time_s in (100, 101, 102))]
    records += [pressure("/imu/diff_pressure", time_s, 20) for time_s in range(100, 105)]
    log = read(bag([*records, (101, "/goal_pose", "geometry_msgs/PoseStamped", {})]))
    assert (log.table.time_s.tolist(), values(log, "pressure")) == ([100, 101, 102], [9e4] * 3)
    assert list(log.table.columns) == ["pressure"]


def test_px4_messages_in_a_bag_are_read_as_in_its_own_log(read):
    log = read(bag([(1, "/fmu/out/air", "px4_msgs/VehicleAirData", {"baro_pressure_pa": 9e4})]))
    assert values(log, "pressure") == [9e4]


def test_a_bag_with_nothing_standard_gives_its_numbers(read):
    log = read(bag([(1, "/sonde", "boat/Sonde", {"oxygen": 7.5, "probe": "a", "picture": bytes(99)})]))
    assert {name: values(log, name) for name in log.table.columns} == {"sonde.oxygen": [7.5]}


def test_json_messages_may_differ_nest_and_hold_nan(read):
    records = [
        (1, "/a", {"timestamp": 7.0, "x": 1, "mode": "hold", "wind": {"uv": [2, 3]}}),
        (2, "/a", {"timestamp": 8.0, "x": math.nan, "mode": None, "y": 5}),
        (2, "/a", [1, 2]),
        (3, "/b", {"timestamp": 9.0, "y": 6}),
    ]
    log = read(json_bag(records))
    assert log.table.time_s.tolist() == [7, 8, 9]
    expected = {"x": [1], "mode": ["hold"], "wind.uv[0]": [2], "wind.uv[1]": [3], "a.y": [5], "b.y": [6]}
    assert {name: values(log, name) for name in log.table.columns} == expected


def test_an_mcap_that_fill_wrote_reads_back_as_what_was_measured(tmp_path):
    (tmp_path / "in.csv").write_text("time,x\n0,1\n1,\n2,3\n")
    assert not telefill_command("fill", tmp_path / "in.csv", "-o", tmp_path / "out.mcap")
    log = read_log(tmp_path / "out.mcap")
    assert list(log.table.columns) == ["x"]
    assert_array_equal(samples(log, "x"), [[0, 2], [1, 3]])
