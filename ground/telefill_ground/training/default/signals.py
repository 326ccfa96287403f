"""Simulated signals of every sort that a vehicle might log. Times are in steps, and values at any scale."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from telefill.arrays import Floats

# Sources run this long before a signal starts, so that their filters have settled.
RUN_IN = 200


def simulated(rng: Generator, length: int) -> tuple[Floats, Floats]:
    """The times and values of one channel: a process, as some sensor would report it."""
    sources = [_driven, _moves, _walk, _periodic]
    signal = sources[rng.choice(4, p=[0.48, 0.38, 0.1, 0.04])](rng, length + RUN_IN)[RUN_IN:]
    if rng.random() < 0.3:
        second = _driven(rng, length + RUN_IN)[RUN_IN:]
        signal += second * _pace(signal) / _pace(second) * spanning(rng, 0.03, 2)
    time = np.arange(length, dtype=float)
    if rng.random() < 0.3:
        jitter = rng.uniform(-1, 1, length) * spanning(rng, 0.01, 0.45)
        # The sensor may really be read unevenly, or only stamped so.
        signal += np.gradient(signal) * jitter * (rng.random() < 0.6)
        time += jitter
    return time, sensed(rng, signal)


def sensed(rng: Generator, signal: Floats) -> Floats:
    """With some of a sensor's faults: saturation, noise, spikes, a slow update and coarse steps."""
    length, pace = len(signal), _pace(signal)
    if rng.random() < 0.12:
        signal = signal.clip(*np.quantile(signal, [rng.uniform(0, 0.6), min(rng.uniform(0.7, 1.3), 1)]))
    if rng.random() < 0.55:
        noise = _shocks(rng, length)
        noise = _lagged(noise, spanning(rng, 0.3, 3)) if rng.random() < 0.4 else noise
        signal = signal + noise * pace / _pace(noise) * spanning(rng, 0.03, 30)
    if rng.random() < 0.06:
        spikes = rng.standard_t(3, length) * (rng.random(length) < spanning(rng, 0.003, 0.05))
        signal = signal + spikes * pace * spanning(rng, 3, 50)
    pace = _pace(signal)
    if rng.random() < 0.22:
        period = rng.integers(2, 8) if rng.random() < 0.5 else spanning(rng, 1.05, 15)
        wander = rng.normal(0, spanning(rng, 0.01, 0.5), length).cumsum() * (rng.random() < 0.5)
        update = (np.arange(length) + wander + rng.uniform(0, period)) // period
        signal = signal[np.maximum.accumulate(np.arange(length) * (np.diff(update, prepend=0) != 0))]
    if rng.random() < 0.5:
        quantum = pace * spanning(rng, 0.05, 20)
        signal = np.rint(signal / quantum + rng.uniform(-0.5, 0.5)) * quantum
    return signal


def spanning(rng: Generator, low: float, high: float) -> float:
    """Log-uniform."""
    return float(low * (high / low) ** rng.random())


def _pace(signal: Floats) -> float:
    return float(np.abs(np.diff(signal)).mean()) + 1e-12


def _lagged(signal: Floats, steps: float) -> Floats:
    kept = np.exp(-1 / steps)
    lagged: Floats = lfilter([1 - kept], [1, -kept], signal)
    return lagged


def _ringing(rng: Generator, signal: Floats) -> Floats:
    """Through a spring, from heavily damped to nearly free."""
    turn = 2 * np.pi / spanning(rng, 2.5, 200)
    kept = np.exp(-turn * spanning(rng, 0.05, 1.2))
    poles = [1, -2 * kept * np.cos(turn), kept**2]
    rung: Floats = lfilter([sum(poles)], poles, signal)
    return rung


def _shocks(rng: Generator, length: int) -> Floats:
    """Independent draws: normal or heavy-tailed, and steady or in bursts."""
    shocks = rng.standard_t(rng.uniform(2, 6), length) if rng.random() < 0.3 else rng.normal(size=length)
    if rng.random() < 0.5:
        loudness = _lagged(rng.normal(size=length), spanning(rng, 5, 100))
        shocks *= np.exp(loudness / loudness.std() * rng.uniform(0.3, 1.5))
    return shocks


def _driven(rng: Generator, length: int) -> Floats:
    """Noise through up to four lags or springs: from white noise and random walks to very smooth."""
    signal = _shocks(rng, length)
    for _ in range(rng.choice(5, p=[0.04, 0.3, 0.33, 0.23, 0.1])):
        signal = _ringing(rng, signal) if rng.random() < 0.2 else _lagged(signal, spanning(rng, 0.5, 300))
    if rng.random() < 0.15:
        signal = signal + np.arange(length) * _pace(signal) * rng.normal(0, 2)
    return signal


def _walk(rng: Generator, length: int) -> Floats:
    """A random walk, whose past says nothing of where it goes; or gusts, which die down again."""
    walk = _shocks(rng, length).cumsum()
    return walk if rng.random() < 0.6 else np.maximum(walk - _lagged(walk, spanning(rng, 10, 100)), 0)


def _moves(rng: Generator, length: int) -> Floats:
    """A stick or a setpoint, or what follows from it: a tilt, a speed, a position."""
    count = length // 2
    durations = 1 + rng.gamma(shape := spanning(rng, 0.7, 6), spanning(rng, 4, 120) / shape, count)
    levels = rng.normal(size=count) if rng.random() < 0.7 else rng.choice([-1.0, 1.0], count)
    if rng.random() < 0.6:  # it returns to rest
        levels[::2] = 0
        durations[::2] *= spanning(rng, 0.5, 6)
    starts = durations.cumsum() - durations[0] * rng.random()
    ramps = np.minimum(spanning(rng, 0.2, 20) * rng.uniform(0.5, 1.5, count - 1), 0.99 * durations[1:])
    corners = np.stack([starts[:-1], starts[:-1] + ramps], 1).ravel()
    signal: Floats = np.interp(np.arange(length), corners, np.stack([levels[:-1], levels[1:]], 1).ravel())
    if rng.random() < 0.3:  # a hand trembles only while it pushes
        signal *= 1 + _lagged(rng.normal(size=length), spanning(rng, 1, 10)) * spanning(rng, 0.05, 1)
    for _ in range(rng.choice(3, p=[0.4, 0.35, 0.25])):
        signal = _ringing(rng, signal) if rng.random() < 0.2 else _lagged(signal, spanning(rng, 0.5, 15))
    if rng.random() < 0.15:  # the response to a change, such as the tilt that a new speed needs
        signal = signal - _lagged(signal, spanning(rng, 2, 30)) * rng.uniform(0.5, 1)
    return signal.cumsum() if rng.random() < 0.3 else signal


def _periodic(rng: Generator, length: int) -> Floats:
    """Sines, with overtones up to a saw's, whose pitch may wander."""
    wander = _lagged(rng.normal(size=length), 50) * spanning(rng, 0.01, 2)
    phase = ((1 + wander) * 2 * np.pi / spanning(rng, 4, 300)).cumsum() + rng.uniform(0, 7)
    overtones = np.arange(1, rng.choice([2, 2, 3, 8]))[:, None]
    signal: Floats = (np.sin(overtones * phase) / overtones ** rng.uniform(1, 3)).sum(0)
    return signal
