"""The floor for bench/edge.py: paho alone, answering each tick with two rows of the same size.

Usage: relay.py PORT [RATE_HZ]. Without a rate it forwards raw messages unread.
"""

import json
import socket
import sys

import paho.mqtt.client as mqtt

port, rate_hz = int(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else None
next_tick = {}


def relay(client, _, message):
    vehicle, fields = message.topic.split("/")[1], json.loads(message.payload)
    tick = round(fields.pop("timestamp") * rate_hz)
    row = {name + end: value for name, value in fields.items() for end in ("", "_filled", "_std")}
    for each in range(next_tick.get(vehicle, tick), tick + 1):
        payload = json.dumps({"timestamp": each / rate_hz, **row})
        client.publish(f"drone/{vehicle}/live", payload)
        client.publish(f"drone/{vehicle}/dense", payload)
    next_tick[vehicle] = tick + 1


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_socket_open = lambda _c, _u, connection: connection.setsockopt(
    socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
)
client.on_connect = lambda client, *_: client.subscribe(f"drone/+/{'sensors' if rate_hz else 'raw'}/#")
client.on_subscribe = lambda client, *_: client.publish("telefill/bench/status", '{"online": 1}')
client.on_message = relay if rate_hz else lambda client, _, message: client.publish("out", message.payload)
client.connect("127.0.0.1", port)
client.loop_forever()
