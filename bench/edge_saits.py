"""A peer for bench/edge.py, in the peers' environment: PyPOTS's SAITS behind a paho loop, batched.

Usage: edge_saits.py PORT RATE_HZ. One window serves both of a tick's rows: `live` is its last step and
`dense` lies at its middle. The weights are untrained, which costs the same.
"""

import json
import socket
import sys
import time

import numpy as np
import paho.mqtt.client as mqtt
import torch
from pypots.imputation import SAITS

STEPS, CHANNELS, LAYERS, WIDTH, HEADS, HEAD_WIDTH = 48, 20, 2, 64, 4, 16
DELAY_TICKS, KEPT_TICKS = 22, 128
BATCH_EVERY_S = 0.05

port, rate_hz = int(sys.argv[1]), float(sys.argv[2])
torch.set_num_threads(1)
network = SAITS(STEPS, CHANNELS, LAYERS, WIDTH, HEADS, HEAD_WIDTH, HEAD_WIDTH, WIDTH, device="cpu").model
network.eval()
vehicles, names = {}, []


class Vehicle:
    def __init__(self, tick):
        self.values = np.full((KEPT_TICKS, CHANNELS), np.nan)  # a ring, by tick
        self.next_tick = self.newest = tick
        self.start_s = time.monotonic() - tick / rate_hz

    def store(self, tick, values):
        self.clear_until(tick)
        self.values[tick % KEPT_TICKS] = values

    def clear_until(self, tick):
        while self.newest < tick:
            self.newest += 1
            self.values[self.newest % KEPT_TICKS] = np.nan

    def window(self, last):
        self.clear_until(last)
        return self.values[np.arange(last - STEPS + 1, last + 1) % KEPT_TICKS]


def receive(_client, _data, message):
    name, fields = message.topic.split("/")[1], json.loads(message.payload)
    tick = round(fields.pop("timestamp") * rate_hz)
    names[:] = fields
    if name not in vehicles:
        vehicles[name] = Vehicle(tick)
    vehicles[name].store(tick, list(fields.values()))


def publish_due(now_s):
    windows, rows = [], []
    for name, vehicle in vehicles.items():
        if vehicle.start_s + (tick := vehicle.next_tick) / rate_hz <= now_s:
            vehicle.next_tick += 1
            windows.append(vehicle.window(tick))
            for stream, back in (("live", 0), ("dense", DELAY_TICKS)):
                rows.append((f"drone/{name}/{stream}", tick - back, len(windows) - 1, STEPS - 1 - back))
    if not windows:
        return
    seen = ~np.isnan(given := np.array(windows))
    mean = np.nansum(given, 1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    inputs = {"X": np.nan_to_num(given - mean), "missing_mask": seen}
    with torch.inference_mode():
        found = network({key: torch.from_numpy(each).float() for key, each in inputs.items()})
    filled = np.where(seen, given, found["imputation"].numpy() + mean)
    for topic, tick, window, place in rows:
        row = {"timestamp": tick / rate_hz}
        cells = zip(names, filled[window, place].tolist(), seen[window, place].tolist(), strict=True)
        for name, value, measured in cells:
            row[name], row[name + "_filled"] = value, 1 - measured
        client.publish(topic, json.dumps(row))


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_socket_open = lambda _c, _u, connection: connection.setsockopt(
    socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
)
client.on_connect = lambda client, *_: client.subscribe("drone/+/sensors/#")
client.on_subscribe = lambda client, *_: client.publish("telefill/bench/status", '{"online": 1}')
client.on_message = receive
client.connect("127.0.0.1", port)
while True:
    next_batch_s = time.monotonic() + BATCH_EVERY_S
    while (wait_s := next_batch_s - time.monotonic()) > 0:
        client.loop(wait_s)
    publish_due(time.monotonic())
