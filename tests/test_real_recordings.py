"""Real logs of autopilots and robots, beside their libraries."""

import math

import numpy as np
import polars as pl
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from numpy.testing import assert_allclose, assert_array_equal
from pymavlink import DFReader, mavutil
from pyulog import ULog
from scipy.spatial.transform import Rotation

from helpers import REFERENCE, telefill_command
from recordings import samples, values
from telefill_ground.logs import read_log

LOGS = REFERENCE / "data" / "logs"
needs_logs = pytest.mark.skipif(not LOGS.is_dir(), reason="the real logs are not beside the repository")


@needs_logs
@pytest.mark.parametrize(
    ("name", "duration_s"),
    [
        ("px4/mission1.ulg", 43),
        ("px4/sample.ulg", 69),
        ("ardupilot/log171.bin", 243),
        ("ardupilot/sample01.bin", 146),
        ("ardupilot/small.BIN", 24),
        ("ardupilot/robert_lefebvre_octo_PM.log", 164),  # its GPS starts some 9 s late
        ("ardupilot/underpowered.log", 473),  # 43 s of them disarmed
        ("mavlink/2018-09-17 16-44-06.tlog", 839),  # two boots
        ("mavlink/Sample TLog File 1.tlog", 1025),
        ("mavlink/small.tlog", 264),
        ("ros2/going_in_circles1_0.mcap", 75),
    ],
)
def test_a_real_log_fills_with_no_config(name, duration_s, tmp_path):
    assert not telefill_command("fill", LOGS / name, "--rate", 5, "-o", tmp_path / "out.csv")
    steps_s = np.diff(pl.read_csv(tmp_path / "out.csv", columns=["time"])["time"])
    assert steps_s[steps_s > 0].sum() == pytest.approx(duration_s, abs=1)


@needs_logs
def test_a_real_ulog_agrees_with_pyulog():
    path = LOGS / "px4" / "mission1.ulg"
    log, original = read_log(path, fields=("sensor_gyro[1].x", "vehicle_attitude.q")), ULog(str(path))
    for channel, topic, instance, field in [
        ("lat", "vehicle_global_position", 0, "lat"),
        ("vz", "vehicle_local_position", 0, "vz"),
        ("accel_z", "sensor_combined", 0, "accelerometer_m_s2[2]"),
        ("voltage", "battery_status", 0, "voltage_v"),
        ("sensor_gyro[1].x", "sensor_gyro", 1, "x"),
        ("vehicle_attitude.q[3]", "vehicle_attitude", 0, "q[3]"),
    ]:
        data = original.get_dataset(topic, instance).data
        assert_array_equal(samples(log, channel), [data["timestamp"] / 1e6, data[field]])
    local = original.get_dataset("vehicle_local_position").data
    time_s, heading = samples(log, "heading")
    errors = np.interp(local["timestamp"] / 1e6, time_s, heading) - np.degrees(local["heading"]) % 360
    assert np.median(np.abs(errors)) < 0.2


@needs_logs
@pytest.mark.parametrize("name", ["small.BIN", "sample01.bin"])
def test_every_field_of_a_real_dataflash_log_agrees_with_pymavlink(name):
    kinds = {"small.BIN": ["ATT", "IMU", "BARO", "XKF1", "BAT"], "sample01.bin": ["GPS", "BAT", "RFND"]}[name]
    log, expected = read_log(LOGS / "ardupilot" / name, fields=tuple(kinds)), {}
    original = DFReader.DFReader_binary(str(LOGS / "ardupilot" / name))
    while message := original.recv_match(type=kinds):
        instance = getattr(message, message.fmt.instance_field or "", 0)
        topic = message.get_type() + (f"[{instance}]" if instance else "")
        for field in message.get_fieldnames()[1:] if not instance else ():
            expected.setdefault(f"{topic}.{field}", []).append(
                (message.TimeUS / 1e6, getattr(message, field))
            )
    original.close()
    for field, pairs in expected.items():
        assert_allclose(samples(log, field), np.transpose(pairs), rtol=1e-12, err_msg=field)
    assert values(log, "voltage") == values(log, "BAT.Volt")


@needs_logs
def test_a_real_tlog_agrees_with_pymavlink():
    path, expected = LOGS / "mavlink" / "small.tlog", []
    original = mavutil.mavlink_connection(str(path))
    while message := original.recv_match(type="ATTITUDE"):
        expected.append((message.time_boot_ms / 1e3, math.degrees(message.pitch)))
    original.close()
    assert_allclose(samples(read_log(path), "pitch"), np.transpose(expected), rtol=0, atol=1e-6)


@needs_logs
def test_a_real_bag_agrees_with_its_library_and_keeps_an_aircrafts_axes():
    path = LOGS / "ros2" / "going_in_circles1_0.mcap"
    with path.open("rb") as file:
        messages = make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages(["/imu"])
        imus = [each.decoded_message.imu for each in messages]
    rotations = Rotation.from_quat([[getattr(imu.orientation, axis) for axis in "xyzw"] for imu in imus])
    yaw, pitch, roll = rotations.as_euler("ZYX", degrees=True).T
    log = read_log(path)
    assert_allclose(
        [values(log, name) for name in ("heading", "pitch", "roll")], [yaw % 360, pitch, roll], atol=1e-5
    )
    assert values(log, "accel_z") == [imu.linear_acceleration.z for imu in imus]
    assert len(values(log, "lat")) == 74
    assert "z down" in log.notes[0]
