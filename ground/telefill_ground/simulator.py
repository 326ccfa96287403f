"""Simulated quadcopter flights between random waypoints, in wind, with noisy sensors.

Thrust along the body's axis and drag give the acceleration, and everything else is integrated from
it, so position, velocity, attitude, IMU and battery agree with one another.
"""

import numpy as np

from telefill.arrays import Floats
from telefill.channels import Channel, KindName
from telefill.config import Config
from telefill.kinds import METRES_PER_DEGREE
from telefill.table import Column, Table

RATE_HZ = 10
_STEPS_PER_SAMPLE = 4
_STEP_S = 1 / (RATE_HZ * _STEPS_PER_SAMPLE)
_GRAVITY = np.array([0, 0, 9.81])  # north, east, down
_DRAG_PER_S = 0.25
_ATTITUDE_RAD_PER_S, _HEADING_RAD_PER_S = 6.0, 1.5  # natural frequencies
_HOME = (47.3977, 8.5456)

# Sensor, kind, unit and the deviation of the noise (in metres for a position).
_CHANNELS: dict[str, tuple[str, KindName, str, float]] = {
    "lat": ("position", "latitude", "deg", 0.01),
    "lon": ("position", "longitude", "deg", 0.01),
    "alt": ("position", "linear", "m", 0.01),
    **dict.fromkeys(["vx", "vy", "vz"], ("velocity", "linear", "m/s", 0.02)),
    **dict.fromkeys(["roll", "pitch"], ("attitude", "linear", "deg", 0.1)),
    "heading": ("attitude", "angle", "deg", 0.1),
    **dict.fromkeys(["gyro_x", "gyro_y", "gyro_z"], ("imu", "linear", "rad/s", 0.01)),
    **dict.fromkeys(["accel_x", "accel_y", "accel_z"], ("imu", "linear", "m/s2", 0.1)),
    "voltage": ("battery", "linear", "V", 0.005),
    "current": ("battery", "linear", "A", 0.1),
}
_TOLERANCES = {"position": 0.3, "velocity": 0.2, "attitude": 2.0, "voltage": 0.05, "current": 1.0}
_TOLERANCES |= {name: 0.1 if "gyro" in name else 0.5 for name in _CHANNELS if _CHANNELS[name][0] == "imu"}
CONFIG = Config(
    rate_hz=RATE_HZ,
    channels={
        name: Channel(
            sensor=sensor, kind=kind, unit=unit, tolerance=_TOLERANCES.get(sensor) or _TOLERANCES[name]
        )
        for name, (sensor, kind, unit, _) in _CHANNELS.items()
    }
    | {"mode": Channel(sensor="autopilot", kind="discrete")},
)


def simulate(flights: int, seconds: float, seed: int = 0) -> list[Table]:
    rng = np.random.default_rng(seed)
    fleet = _Quadcopters(flights, rng)
    rows = round(seconds * RATE_HZ)
    samples, moving = np.empty((rows, flights, len(_CHANNELS))), np.empty((rows, flights), bool)
    for row in range(rows):
        for _ in range(_STEPS_PER_SAMPLE):
            fleet.step()
        samples[row], moving[row] = fleet.readings(), ~fleet.arrived
    samples += rng.normal(size=samples.shape) * [noise for *_, noise in _CHANNELS.values()]
    return [_table(samples[:, flight], moving[:, flight]) for flight in range(flights)]


def _table(samples: Floats, moving: Column) -> Table:
    columns: dict[str, Column] = dict(zip(_CHANNELS, samples.T.round(4), strict=True))
    columns["lat"] = _HOME[0] + columns["lat"] / METRES_PER_DEGREE
    columns["lon"] = _HOME[1] + columns["lon"] / (METRES_PER_DEGREE * np.cos(np.radians(_HOME[0])))
    columns["heading"] = columns["heading"] % 360
    columns["mode"] = np.where(moving, "cruise", "hover").astype(object)
    return Table(np.arange(len(samples)) / RATE_HZ, columns)


class _Quadcopters:
    """Arrays are [flights] or [flights, 3], in metres, seconds and radians."""

    def __init__(self, flights: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.position, self.velocity, self.gust = np.zeros((3, flights, 3))
        self.angles, self.angle_rates, self.force = np.zeros((3, flights, 3))  # roll, pitch, heading
        self.wind = rng.normal(size=(flights, 3)) * [2, 2, 0]
        self.goal = np.tile([0.0, 0.0, -10.0], (flights, 1))
        self.thrust = np.full(flights, _GRAVITY[2])
        self.speed, self.hover_s, self.used_ah, self.course = np.full(flights, 3.0), *np.zeros((3, flights))
        self.arrived = np.zeros(flights, bool)

    def step(self) -> None:
        wanted_angles, wanted_thrust = self._control()
        error = (wanted_angles - self.angles + np.pi) % (2 * np.pi) - np.pi
        frequency = np.array([_ATTITUDE_RAD_PER_S, _ATTITUDE_RAD_PER_S, _HEADING_RAD_PER_S])
        self.angle_rates += (
            frequency**2 * error.clip(-1.2, 1.2) - 1.5 * frequency * self.angle_rates
        ) * _STEP_S
        self.angles += self.angle_rates * _STEP_S
        self.thrust += (wanted_thrust - self.thrust) * _STEP_S / 0.15

        self.gust += (
            -self.gust * _STEP_S / 2 + self.rng.normal(size=self.gust.shape) * [1.2, 1.2, 0.6] * _STEP_S**0.5
        )
        drag = _DRAG_PER_S * (self.wind + self.gust - self.velocity)
        self.force = drag - self._body_to_world()[:, :, 2] * self.thrust[:, None]
        change = (self.force + _GRAVITY) * _STEP_S
        self.position += (self.velocity + change / 2) * _STEP_S
        self.velocity += change
        self.used_ah += self._current() * _STEP_S / 3600

    def readings(self) -> Floats:
        """[flights, channels]"""
        (roll, pitch, _), (roll_rate, pitch_rate, turn_rate) = self.angles.T, self.angle_rates.T
        gyro = (
            roll_rate - turn_rate * np.sin(pitch),
            pitch_rate * np.cos(roll) + turn_rate * np.sin(roll) * np.cos(pitch),
            turn_rate * np.cos(roll) * np.cos(pitch) - pitch_rate * np.sin(roll),
        )
        accel = (self.force[:, None] @ self._body_to_world())[:, 0]
        voltage = 16.8 - 0.5 * self.used_ah - 0.03 * self._current()
        parts = (
            self.position * [1, 1, -1],
            self.velocity,
            np.degrees(self.angles),
            *gyro,
            accel,
            voltage,
            self._current(),
        )
        return np.column_stack(parts)

    def _control(self) -> tuple[Floats, Floats]:
        """The attitude and thrust that lead to the waypoint. After a short hover there, the next is drawn."""
        to_goal = self.goal - self.position
        distance = np.linalg.norm(to_goal, axis=1)
        self.arrived |= distance < 2
        self.hover_s -= self.arrived * _STEP_S
        for flight in (self.arrived & (self.hover_s < 0)).nonzero()[0]:
            self.goal[flight] = self.rng.uniform([-25, -25, -25], [25, 25, -8])
            self.speed[flight], self.hover_s[flight] = self.rng.uniform([4, 0], [10, 2])
            self.arrived[flight] = False
        self.course = np.where(
            np.hypot(*to_goal[:, :2].T) > 4, np.arctan2(to_goal[:, 1], to_goal[:, 0]), self.course
        )

        velocity = to_goal * np.minimum(0.7, self.speed / np.maximum(distance, 1e-6))[:, None]
        push = (
            (1.8 * (velocity - self.velocity)).clip(-4, 4)
            + _DRAG_PER_S * (self.velocity - self.wind)
            - _GRAVITY
        )
        cos, sin = np.cos(self.angles[:, 2]), np.sin(self.angles[:, 2])
        forward, right = push[:, 0] * cos + push[:, 1] * sin, push[:, 1] * cos - push[:, 0] * sin
        thrust = np.linalg.norm(push, axis=1)
        return np.column_stack(
            [np.arcsin(right / thrust), np.arctan2(-forward, -push[:, 2]), self.course]
        ), thrust

    def _body_to_world(self) -> Floats:
        """[flights, 3, 3]"""
        (sr, sp, sh), (cr, cp, ch) = np.sin(self.angles.T), np.cos(self.angles.T)
        rows = [
            [cp * ch, sr * sp * ch - cr * sh, cr * sp * ch + sr * sh],
            [cp * sh, sr * sp * sh + cr * ch, cr * sp * sh - sr * ch],
            [-sp, sr * cp, cr * cp],
        ]
        return np.array(rows).transpose(2, 0, 1)

    def _current(self) -> Floats:
        current: Floats = 1 + 14 * (self.thrust / _GRAVITY[2]) ** 1.5
        return current
