"""Pushing models to the real `telefill run`, on a real broker."""

import json
import resource
import select
import socket
import threading
from contextlib import contextmanager
from importlib import metadata

import pytest

from field import MODEL, QUICKLY, assert_promises_kept, flying, graph_times, variant, wait_for_rows
from helpers import HOST, after, daemon, edge, stop_edge, telefill_command, wait_until
from telefill.bundle import load_bundle

GIVEN = load_bundle(MODEL).checksum


@pytest.fixture
def key(tmp_path):
    assert telefill_command("keygen", "-o", tmp_path / "key") == 0
    return tmp_path / "key"


@pytest.fixture
def trusting(key, tmp_path):
    return "--trust", f"{key}.pub", "--state-dir", tmp_path / "state"


@pytest.fixture
def new(tmp_path):
    """The checksum of new.tfm."""
    return variant(tmp_path / "new.tfm", "new")


@pytest.fixture
def order(broker, key, tmp_path):
    def give(model=None, *options):
        command = ("push", tmp_path / model) if model else ("rollback",)
        return telefill_command(*command, "--broker", broker.url, "--key", key, "--node", "test", *options)

    return give


def test_a_swap_misses_no_tick_outlasts_a_restart_and_rolls_back(
    broker, listener, trusting, new, order, capsys
):
    with edge(broker, listener, *QUICKLY, *trusting) as process, flying(broker) as fleet:
        wait_for_rows(listener)
        assert order("new.tfm") == 0
        wait_for_rows(listener)
        stop_edge(process, listener)
    assert_promises_kept(listener, fleet)
    assert f"test: runs {new}, in place of {GIVEN}" in capsys.readouterr().out

    with edge(broker, listener, *QUICKLY, *trusting) as process:
        assert telefill_command("status", "--broker", broker.url) == 0
        assert capsys.readouterr().out.splitlines()[1].split()[:6] == [
            "test",
            "online",
            "run",
            metadata.version("telefill"),
            new,
            GIVEN,
        ]
        assert (order(None, "--from", "another"), order(None, "--from", new), order()) == (0, 0, 1)
        assert f"has no earlier model; it runs {GIVEN}" in capsys.readouterr().out
        stop_edge(process, listener)
    with edge(broker, listener, *QUICKLY, *trusting):
        assert (listener.status["model"], listener.status["previous_model"]) == (GIVEN, None)


@pytest.mark.parametrize(("given", "before"), [((), "default"), (("--model", "none"), None)])
def test_a_node_with_no_model_takes_one_and_returns_to_what_it_had(
    broker, listener, trusting, new, order, given, before
):
    options = ("--rate", 10, "--delay", 0.5, *given, *trusting)
    with edge(broker, listener, *options) as process, flying(broker) as fleet:
        listener.send("first", {"timestamp": 1, "mode": "auto", "heading": 3.0})  # so that its columns differ
        for model, name in (("new.tfm", new), (None, before)):
            wait_for_rows(listener)
            assert order(model) == 0
            wait_until(lambda wanted=name: listener.status["model"] == wanted)
        assert listener.status["filling_with"] == ("model" if before else "interpolation")
        wait_for_rows(listener)
        stop_edge(process, listener)
    assert_promises_kept(listener, fleet)


def test_a_name_stands_for_all_its_shards_even_one_that_is_down(
    broker, listener, trusting, new, order, capsys
):
    arguments = ("run", "--broker", broker.url, "--shard", "1/2", *QUICKLY, *trusting)
    with daemon(listener, "telefill/test-1of2/status", *arguments):
        assert order("new.tfm", "--timeout", 3) == 1
        output = capsys.readouterr()
        assert (f"test-1of2: runs {new}" in output.out, "1 of 2 nodes: test-2of2" in output.err) == (
            True,
            True,
        )


def test_status_tells_a_nodes_last_word_from_news_of_it(broker, listener, capsys):
    for node, command, link in (("a", "run", 1), ("b-record", "record", 0), ("c", "run", None)):
        status = {
            "node": node,
            "command": command,
            "online": 1,
            "problem": "full\x1b[2J" * (node == "b-record"),
        }
        listener.client.publish(f"telefill/{node}/status", json.dumps(status), retain=True)
        listener.client.publish(
            f"telefill/{node[0]}/link", json.dumps(link), 1, retain=True
        ).wait_for_publish(5)
    assert telefill_command("status", "--broker", broker.url, "--seconds", 0.5) == 0
    _, *nodes, note = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in nodes] == ["online", "no", "unconfirmed"]
    assert note == "b-record: problem: full?[2J"


def test_a_node_with_no_trusted_key_takes_no_push(broker, listener, new, order, capsys):
    with edge(broker, listener, *QUICKLY):
        assert order("new.tfm") == 1
    assert "--trust key.pub" in capsys.readouterr().out


def test_unsigned_replayed_and_failing_pushes_are_refused(
    broker, listener, trusting, new, order, tmp_path, capsys
):
    variant(tmp_path / "nan.tfm", "nan", graph_times(float("nan")))
    (tmp_path / "cut.tfm").write_bytes(MODEL.read_bytes()[:-100])
    (tmp_path / "huge.tfm").write_bytes(bytes(17 * 2**20))
    assert telefill_command("keygen", "-o", tmp_path / "stranger") == 0
    with edge(broker, listener, *QUICKLY, *trusting) as process, flying(broker) as fleet:
        assert (order("new.tfm"), order()) == (0, 0)
        for message in list(listener.heard["telefill/test/inbox"]):
            if message["type"] != "order" or len(message["order"]) > 400:
                listener.client.publish("telefill/test/inbox", json.dumps(message))
        wait_until(lambda: "old order" in str(listener.status["last_refused_push"]))

        for arguments, reason in {
            ("new.tfm", "--key", tmp_path / "stranger"): "not signed by a key that this node trusts",
            ("nan.tfm",): "failed its trial run",
            ("cut.tfm",): "damaged",
            ("huge.tfm",): "over the limit of 16 MB",
        }.items():
            assert order(*arguments) == 1
            assert reason in "".join(capsys.readouterr())
        wait_for_rows(listener)
        stop_edge(process, listener)
    assert_promises_kept(listener, fleet)
    assert (listener.status["model"], listener.counter("model_swaps")) == (GIVEN, 2)


def test_a_full_disk_refuses_the_push_until_there_is_room(
    broker, listener, trusting, new, order, tmp_path, capsys
):
    with edge(broker, listener, *QUICKLY, *trusting) as process, flying(broker) as fleet:
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
        assert order("new.tfm") == 1
        assert "cannot store it" in capsys.readouterr().out
        wait_for_rows(listener)
        assert not [path for path in (tmp_path / "state").rglob("*") if path.is_file()]
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        assert order("new.tfm") == 0
        stop_edge(process, listener)
    assert_promises_kept(listener, fleet)


@pytest.mark.parametrize("at_sync", [1, 3, 4], ids=["model half stored", "state half stored", "all stored"])
def test_a_kill_in_the_middle_of_a_swap(broker, listener, trusting, new, order, tmp_path, at_sync):
    dying = after(
        "import itertools, os; real, calls = os.fsync, itertools.count(1)\n"
        f"os.fsync = lambda file: os.kill(os.getpid(), 9) if next(calls) == {at_sync} else real(file)"
    )
    with flying(broker) as fleet:
        with edge(broker, listener, *QUICKLY, *trusting, command=dying) as process:
            wait_for_rows(listener)
            outcome = []
            pushing = threading.Thread(target=lambda: outcome.append(order("new.tfm")))
            pushing.start()
            assert process.wait(20) == -9
        wait_until(lambda: not listener.status["online"])
        with edge(broker, listener, *QUICKLY, *trusting) as process:
            assert next(each for each in listener.heard["telefill/test/status"])["model"] == (
                new if at_sync == 4 else GIVEN
            )
            pushing.join()
            wait_for_rows(listener)
            stop_edge(process, listener)
    assert (outcome, listener.status["model"], listener.status["previous_model"]) == ([0], new, GIVEN)
    assert_promises_kept(listener, fleet, every_tick=False)
    assert {path.name for path in (tmp_path / "state/node-test").iterdir()} == {"state.json", f"{new}.tfm"}


@contextmanager
def dropping_link(port, every_bytes):
    """A port that leads to the broker, and hangs up after so many bytes from it."""

    def carry(server):
        while not stopped.is_set():
            if select.select([server], [], [], 0.05)[0]:
                with server.accept()[0] as near, socket.create_connection((HOST, port)) as far:
                    left = every_bytes
                    while left > 0 and not stopped.is_set():
                        for source in select.select([near, far], [], [], 0.05)[0]:
                            data = source.recv(min(left, 4096) or 1)
                            (far if source is near else near).sendall(data)
                            left -= len(data) * (source is far) if data else left

    stopped = threading.Event()
    with socket.create_server((HOST, 0)) as server:
        (thread := threading.Thread(target=carry, args=[server])).start()
        try:
            yield server.getsockname()[1]
        finally:
            stopped.set()
            thread.join()


def test_chunks_survive_a_link_that_keeps_dropping(broker, listener, trusting, new, order):
    with dropping_link(broker.port, MODEL.stat().st_size // 2) as port:
        arguments = ("run", "--broker", f"mqtt://{HOST}:{port}", *QUICKLY, *trusting)
        with daemon(listener, "telefill/test/status", *arguments) as process:
            assert order("new.tfm") == 0
            stop_edge(process, listener)
    assert listener.status["model"] == new
    assert listener.counter("reconnects") >= 2
