"""Messages that are read and written in bulk arrive as paho alone would have them."""

import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt import client as mqtt

from telefill.config import Mqtt
from telefill_edge.client import Client
from telefill_edge.link import Broker, Link, Subscription
from telefill_ground.demo.broker import HOST

PROTOCOLS = st.sampled_from([mqtt.MQTTv311, mqtt.MQTTv5])
# Around each size at which a packet's length takes another byte.
SIZES = st.integers(0, 140) | st.integers(16_360, 16_390)
MESSAGES = st.lists(
    st.tuples(st.text("aé/ ", min_size=1, max_size=6), SIZES.map(bytes)), min_size=1, max_size=5
)


def written(protocol, write):
    client, packets = Client("c", protocol, None), []
    client._sock_send = lambda data: packets.append(bytes(data)) or len(data)
    with socket.socket() as client._sock:
        write(client)
    return b"".join(packets)


def parsed(protocol, data, cuts, parse):
    heard = []
    client = Client("c", protocol, lambda *message: heard.append(message))
    client._sock, far = socket.socketpair()
    with client._sock, far:
        client._sock.setblocking(False)
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            far.sendall(data[start:end])
            while client.socket() and (client.unparsed_bytes or client.fetch()):
                try:
                    parse(client)
                except Exception:
                    return heard
            if not client.socket():
                break
    return heard


@given(PROTOCOLS, MESSAGES)
def test_messages_written_together_are_pahos_own_bytes(protocol, messages):
    apart = written(protocol, lambda client: [client.publish(*each) for each in messages])
    assert written(protocol, lambda client: client.publish_together(messages)) == apart


@given(PROTOCOLS, MESSAGES, st.lists(st.integers(0, 300), max_size=4).map(sorted))
def test_messages_are_read_wherever_the_bytes_are_cut(protocol, messages, cuts):
    sent = [(topic, payload, len(payload) % 3 == 0) for topic, payload in messages]
    data = written(protocol, lambda client: [client.publish(t, p, retain=r) for t, p, r in sent])
    assert parsed(protocol, data, cuts, Client.parse) == sent


@given(PROTOCOLS, st.binary(max_size=12) | st.lists(st.sampled_from(b"\0\1\2\5\x30\x80a")).map(bytes))
def test_a_damaged_packet_yields_no_message_that_paho_would_refuse(protocol, tail):
    data = b"\x30\x05\0\1a\0b\x30" + tail
    assert parsed(protocol, data, [], Client.parse) == parsed(protocol, data, [], Client.loop_read)


@pytest.mark.parametrize("settings", [Mqtt(), Mqtt(qos=1)], ids=["qos 0", "qos 1"])
def test_a_burst_arrives_in_order_and_each_has_its_lag(broker, settings):
    heard, sent = [], [(f"t/{number}", bytes(number)) for number in range(300)]
    link = Link(Broker(HOST, broker.port), settings, Subscription(["t/#"], lambda *each: heard.append(each)))
    link.wait_until_ready()
    link.publish_all((*each, time.monotonic() - 100) for each in sent)
    link.gather(time.monotonic() + 0.05, 0.01)
    assert link.poll_until(lambda: len(heard) == len(sent), 20)
    assert heard == sent
    assert (len(link.lags_s), min(link.lags_s) >= 100) == (len(sent), True)
    link.close()
