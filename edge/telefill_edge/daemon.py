"""What every long-running command shares: a status, a last will, refusals, and a clean stop."""

import gc
import logging
import math
import signal
import socket
import time
from abc import ABC, abstractmethod
from importlib import metadata

from telefill import wire
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.topics import NODE, check_name
from telefill_edge import systemd
from telefill_edge.link import Broker, Link, Subscription

STATUS_VERSION = 1
HEARTBEAT_S = 1.0  # of the metrics and of the watchdog
LONGEST_WAIT_S = 0.25  # how long a stop request can go unnoticed
FLUSH_TIMEOUT_S = 3.0
LOG_REFUSALS_EVERY_S = 10.0
LARGEST_REUSED_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


def node_name(config: Config, suffix: str = "") -> str:
    """The suffix keeps apart the statuses of several commands on one host, and in one config."""
    return check_name("node", (config.mqtt.node or socket.gethostname()) + suffix)


class Daemon(ABC):
    """`link` carries the status. A subclass does its work in `step`, on the one thread."""

    def __init__(
        self, broker: Broker, config: Config, subscription: Subscription | None, node_suffix: str = ""
    ) -> None:
        self.node = node_name(config, node_suffix)
        self._status_topic = config.topics.status.replace(NODE, self.node)
        self._identity = {
            "version": STATUS_VERSION,
            "node": self.node,
            "command": node_suffix.lstrip("-") or "run",
        }
        self._status_every_s, self._next_status_s = config.mqtt.status_every_s, -math.inf
        self._software = metadata.version("telefill")
        self._started_s = time.monotonic()
        self._last_refusal: str | None = None
        self._logged_s = -math.inf
        self._stopping = False
        self._subscription = subscription
        will = wire.encode(self._identity | {"online": 0})
        self.link = Link(
            broker, config.mqtt, subscription, will=(self._status_topic, will), reports_problems=True
        )

    @abstractmethod
    def step(self, longest_wait_s: float) -> None:
        """Poll `link`, waiting no longer than this, and do whatever is due."""

    @abstractmethod
    def finish(self) -> None:
        """Publish what is still held, and undo what must not outlast the process."""

    @abstractmethod
    def status(self) -> dict[str, object]:
        """The keys that this command adds to the status."""

    def run(self, metrics_address: tuple[str, int] | None = None) -> None:
        """Work until SIGTERM or Ctrl-C."""
        metrics = None
        if metrics_address:
            from telefill_edge.metrics import Metrics  # an HTTP server costs memory that most never use

            metrics = Metrics(*metrics_address)
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(self, "_stopping", True))
        link, connections, next_beat_s = self.link, 0, -math.inf
        # What is loaded by now stays, and a full collection would pause for 10 ms and more to learn that.
        gc.freeze()
        # Once it has freed a block this large, glibc stops handing back the memory of each batch's arrays,
        # which would have to be faulted in again for the next (see M_MMAP_THRESHOLD in mallopt(3)).
        bytes(LARGEST_REUSED_BYTES)
        # Not only once connected: a broker that is down is no reason to restart this.
        systemd.notify("READY=1")
        try:
            while not self._stopping:
                self.step(min(self._next_status_s - time.monotonic(), LONGEST_WAIT_S))
                now_s = time.monotonic()
                if link.connections != connections:
                    connections = link.connections
                    self.announce()
                    filters = ", ".join(self._subscription.filters) if self._subscription else ""
                    log.info("ready%s on %s", filters and f": listening to {filters}", link.broker)
                status = None
                if now_s >= self._next_status_s:
                    status = self._status(online=True)
                    link.publish_first(self._status_topic, wire.encode(status), retain=True)
                    self._next_status_s = now_s + self._status_every_s
                if now_s >= next_beat_s:
                    next_beat_s = now_s + HEARTBEAT_S
                    systemd.notify("WATCHDOG=1")
                    if metrics:
                        metrics.status = (status or self._status(online=True)) | {
                            "connected": int(link.ready)
                        }
        finally:
            systemd.notify("STOPPING=1")
            self.finish()
        # A clean goodbye cancels the will, so it is said only once the status is known to be out.
        if link.ready and link.drain(FLUSH_TIMEOUT_S):
            link.publish_first(self._status_topic, wire.encode(self._status(online=False)), retain=True)
            if link.drain(FLUSH_TIMEOUT_S):
                link.close()
        link.report_undelivered()

    def announce(self) -> None:
        """Publish the status without waiting for its turn."""
        self._next_status_s = -math.inf

    def refuse(self, topic: str, error: TelefillError) -> None:
        """Say in the status, and now and then in the log, why a message was dropped."""
        self._last_refusal = f"{topic[:200]!r}: {error}"
        if (now_s := time.monotonic()) - self._logged_s >= LOG_REFUSALS_EVERY_S:
            self._logged_s = now_s
            log.warning("dropped a message on %s", self._last_refusal)

    def _status(self, *, online: bool) -> dict[str, object]:
        common = self._identity | {
            "online": int(online),
            "telefill": self._software,
            "uptime_s": round(time.monotonic() - self._started_s, 1),
            "last_bad_payload": self._last_refusal,
        }
        return common | self.status()
