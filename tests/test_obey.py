"""The autopilot bridge passing rate advice on, on a simulated clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("pymavlink", reason="needs the mavlink extra")

from autopilot import USUAL_HZ, StandIn, frame
from rig import Rig
from telefill import TelefillError
from telefill_edge.mavlink import frames


def obeying(**options):
    stand_in = StandIn(**options)
    rig = Rig(stand_in, obey=True)
    rig.run(4)
    return rig, stand_in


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
