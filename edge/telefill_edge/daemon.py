"""What every long-running command shares: a status, a last will, refusals, and a clean stop."""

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
from telefill_edge.link import Broker, Link, Subscription

STATUS_VERSION = 1
LONGEST_WAIT_S = 0.25  # how long a stop request can go unnoticed
FLUSH_TIMEOUT_S = 3.0
LOG_REFUSALS_EVERY_S = 10.0

log = logging.getLogger(__name__)


class Daemon(ABC):
    """`link` carries the status. A subclass does its work in `step`, on the one thread."""

    status_every_s = 1.0

    def __init__(
        self, broker: Broker, config: Config, subscription: Subscription | None, node_suffix: str = ""
    ) -> None:
        """The suffix keeps apart the statuses of several commands on one host, and in one config."""
        self.node = check_name("node", (config.mqtt.node or socket.gethostname()) + node_suffix)
        self._status_topic = config.topics.status.replace(NODE, self.node)
        self._software = metadata.version("telefill")
        self._started_s = time.monotonic()
        self._last_refusal: str | None = None
        self._logged_s = -math.inf
        self._stopping = False
        self._subscription = subscription
        will = wire.encode({"version": STATUS_VERSION, "node": self.node, "online": 0})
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

    def run(self) -> None:
        """Work until SIGTERM or Ctrl-C."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(self, "_stopping", True))
        link, connections, next_status_s = self.link, 0, -math.inf
        try:
            while not self._stopping:
                self.step(min(next_status_s - time.monotonic(), LONGEST_WAIT_S))
                now_s = time.monotonic()
                if link.connections != connections:
                    connections, next_status_s = link.connections, now_s
                    filters = ", ".join(self._subscription.filters) if self._subscription else ""
                    log.info("ready%s on %s", filters and f": listening to {filters}", link.broker)
                if now_s >= next_status_s:
                    next_status_s = now_s + self.status_every_s
                    self._publish_status(online=True)
        finally:
            self.finish()
        # A clean goodbye cancels the will, so it is said only once the status is known to be out.
        if link.ready and link.drain(FLUSH_TIMEOUT_S):
            self._publish_status(online=False)
            if link.drain(FLUSH_TIMEOUT_S):
                link.close()
        link.report_undelivered()

    def refuse(self, topic: str, error: TelefillError) -> None:
        """Say in the status, and now and then in the log, why a message was dropped."""
        self._last_refusal = f"{topic[:200]!r}: {error}"
        if (now_s := time.monotonic()) - self._logged_s >= LOG_REFUSALS_EVERY_S:
            self._logged_s = now_s
            log.warning("dropped a message on %s", self._last_refusal)

    def _publish_status(self, *, online: bool) -> None:
        common = {
            "version": STATUS_VERSION,
            "node": self.node,
            "online": int(online),
            "telefill": self._software,
            "uptime_s": round(time.monotonic() - self._started_s, 1),
            "last_bad_payload": self._last_refusal,
        }
        self.link.retain(self._status_topic, wire.encode(common | self.status()))
