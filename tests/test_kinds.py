"""Each kind of channel is filled the way that its physics asks."""

import math

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from helpers import NAN, every
from telefill import Channel, Config, TelefillError, fill
from telefill.channels import Schema

QUATERNION = ("qw", "qx", "qy", "qz")


def filled(**columns):
    return fill(np.arange(len(next(iter(columns.values())))), columns).columns


def test_interpolation_is_pchip():
    rng = np.random.default_rng(0)
    time_s, values = np.cumsum(rng.uniform(0.1, 1, 200)).round(3), rng.normal(size=200).cumsum()
    kept = rng.random(200) < 0.4
    kept[[0, -1]] = True
    ours = fill(time_s, {"x": np.where(kept, values, NAN)}, model=None).columns["x"]
    np.testing.assert_allclose(ours, PchipInterpolator(time_s[kept], values[kept])(time_s), atol=1e-9)


@pytest.mark.parametrize(
    ("before", "after", "middle"),
    [
        (355, 15, 5),
        (345, 5, 355),
        (175, -165, -175),
        (-10, 20, 5),
        (710, 730, 720),
        (3.0, -2.9, 0.05 - math.pi),
        (6.0, 0.1, 3.05 + math.pi),
    ],
)
def test_an_angle_goes_the_short_way_and_stays_in_its_range(before, after, middle):
    assert filled(heading=[before, NAN, after])["heading"].tolist() == pytest.approx([before, middle, after])


def test_a_configured_unit_beats_the_guess():
    config = Config(channels={"x": Channel(kind="angle", unit="deg")})
    assert fill([0, 1, 2], {"x": [0.5, NAN, 5.5]}, config=config).columns["x"][1] == pytest.approx(3)


def test_a_track_crosses_the_antimeridian_to_the_millimetre():
    columns = filled(lat=[-16.50000001, NAN, -16.50000003], lon=[179.99999, NAN, -179.99997])
    assert columns["lat"][1] == pytest.approx(-16.50000002, abs=1e-11)
    assert columns["lon"][1] == pytest.approx(-179.99999, abs=1e-11)


def test_no_track_is_drawn_from_before_the_fix():
    columns = filled(lat=[0, 0, NAN, 47.4], lon=[0, 0, NAN, 8.5])
    assert (columns["lat"].tolist(), columns["lon"].tolist()) == ([0, 0, 47.4, 47.4], [0, 0, 8.5, 8.5])


@pytest.mark.parametrize("order", [QUATERNION, QUATERNION[1:] + QUATERNION[:1]])
def test_a_quaternion_and_its_negative_are_one_attitude(order):
    start, middle, end = Rotation.from_rotvec(np.outer([1.0, 1.2, 1.4], [0.6, 0, 0.8])).as_quat(
        scalar_first=True
    )
    given = {name: [start[place], NAN, -end[place]] for place, name in enumerate(QUATERNION)}
    columns = filled(**{name: given[name] for name in order})
    assert [columns[name][1] for name in QUATERNION] == pytest.approx(middle)


def test_errors_are_in_metres_and_degrees():
    channels = {
        "lat": Channel(kind="latitude"),
        "lon": Channel(kind="longitude"),
        "yaw": Channel(kind="angle"),
    }
    schema = Schema(channels | dict.fromkeys(QUATERNION, Channel(kind="quaternion")))
    turned = Rotation.from_euler("z", 3, degrees=True).as_quat(scalar_first=True)
    error = schema.error(
        np.array([[60 + 3 / 111_320, 8 / 111_320, 359, *-turned]]), np.array([[60.0, 0, 1, 1, 0, 0, 0]])
    )
    assert error[0].tolist() == pytest.approx([5, 5, 2, 3, 3, 3, 3], rel=1e-3)


def test_discrete_channels_are_held_and_never_known_early():
    columns = filled(mode=[None, "AUTO", None, None, "RTL"], sats=[7, NAN, NAN, 12, NAN])
    assert columns["mode"].tolist() == [None, "AUTO", "AUTO", "AUTO", "RTL"]
    assert columns["mode_filled"].tolist() == [-1, 0, 1, 1, 0]
    assert columns["sats"].tolist() == [7, 7, 7, 12, 12]


def test_a_true_step_does_not_ring():
    values = filled(x=[0, NAN, 0, NAN, 0, NAN, 50, NAN, 50, NAN, 50])["x"]
    assert values.tolist() == [0, 0, 0, 0, 0, pytest.approx(25, abs=10), 50, 50, 50, 50, 50]


def test_the_model_ignores_the_sign_of_a_quaternion(model, flight):
    sparse = every(flight, 4)
    signs = np.random.default_rng(0).choice([-1, 1], len(flight.time_s))
    flipped = sparse.columns | {name: sparse.columns[name] * signs for name in QUATERNION}
    first, second = (
        fill(flight.time_s, columns, model=model).columns for columns in (sparse.columns, flipped)
    )
    np.testing.assert_allclose(np.abs(sum(first[name] * second[name] for name in QUATERNION)), 1, atol=1e-9)
    np.testing.assert_allclose(first["gyro_z"], second["gyro_z"], atol=1e-5)


def test_three_channels_are_no_quaternion():
    with pytest.raises(TelefillError, match="four channels"):
        Schema(dict.fromkeys("abc", Channel(kind="quaternion")))
