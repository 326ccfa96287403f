"""The autopilot bridge over real ports and a real broker."""

import json
import math
import os
import select
import socket
import subprocess
from collections import Counter, defaultdict
from contextlib import closing, contextmanager

import numpy as np
import pytest

pytest.importorskip("pymavlink", reason="needs the mavlink extra")

from autopilot import USUAL_HZ, StandIn, flying, tlog_records
from helpers import HOST, REFERENCE, TELEFILL, edge, telefill_command, wait_until
from rig import Rig
from telefill import Config, Stream, TelefillError
from telefill_edge.mavlink import ports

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
