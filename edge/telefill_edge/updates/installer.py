"""Changing a stream's model. Loading, trying and storing happen on another thread, while rows go on."""

import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from telefill.archive import Received
from telefill.bundle import Bundle, load_bundle
from telefill.errors import TelefillError
from telefill.model import Model
from telefill.pushing.messages import MAX_UNPACKED_BYTES
from telefill.stream import Stream
from telefill_edge.updates.store import State, Store
from telefill_edge.updates.trial import Trial

log = logging.getLogger(__name__)


class Installer:
    def __init__(self, stream: Stream, store: Store, load: Callable[[Bundle], Model]) -> None:
        self.state = State(given=store.given, current=store.given)
        self.problem: str | None = None
        self._stream, self._store, self._load = stream, store, load
        self._given = stream.models
        self._worker = ThreadPoolExecutor(1)
        self._work: Future[tuple[Model | None, State]] | None = None
        self._come_back()

    @property
    def busy(self) -> bool:
        return self._work is not None

    @property
    def unmodelled(self) -> list[str]:
        schema, model = self._stream.channels.schema, self._stream.model
        return [name for name in schema.names if name not in model.manifest.channels] if model else []

    def install(self, content: bytes) -> None:
        self._work = self._worker.submit(self._install, content, Trial(self._stream))

    def roll_back(self, checksum: str) -> None:
        if checksum != self.state.previous:
            raise TelefillError("it has no earlier model to return to")
        self._work = self._worker.submit(self._roll_back, checksum)

    def finish(self) -> bool:
        """Whether the model has just been swapped. Raises TelefillError if the change came to nothing."""
        if not (self._work and self._work.done()):
            return False
        work, self._work = self._work, None
        try:
            model, state = work.result()
            self._stream.use(model or self._given)
        except Exception as error:  # whatever a model does, the one that runs must carry on
            self._worker.submit(self._settle, self.state)
            reason = f"cannot store it: {error.strerror}" if isinstance(error, OSError) else str(error)
            raise TelefillError(reason or type(error).__name__) from error
        self.state, self.problem = state, None
        self._worker.submit(self._store.tidy, state)
        return True

    def _install(self, content: bytes, trial: Trial) -> tuple[Model, State]:
        bundle = load_bundle(Received("the bundle", content), max_bytes=MAX_UNPACKED_BYTES)
        # A newer ground station's manifest may hold more than is read here, and so go by another checksum.
        checksum, was = bundle.checksum, self.state
        trial.run(model := self._load(bundle))
        self._store.write(checksum, content)
        state = State(
            given=self._store.given,
            current=checksum,
            previous=was.previous if checksum == was.current else was.current,
        )
        self._store.write_state(state)
        return model, state

    def _roll_back(self, checksum: str) -> tuple[Model | None, State]:
        # Nothing is kept to roll back to: a second rollback must not bring back the model that was fled.
        model, state = self._stored(checksum), State(given=self._store.given, current=checksum)
        self._store.write_state(state)
        return model, state

    def _stored(self, checksum: str) -> Model | None:
        bundle = self._store.read(checksum)
        return self._load(bundle) if bundle else None

    def _settle(self, state: State) -> None:
        """Make the disk say `state`, if it does not."""
        with contextlib.suppress(OSError, TelefillError):
            if self._store.read_state() not in (None, state):
                self._store.write_state(state)
            self._store.tidy(state)

    def _come_back(self) -> None:
        """To the model last in use; failing that, to the one before it; failing that, to --model."""
        try:
            stored = self._store.read_state() or self.state
        except TelefillError as error:
            self._note(str(error))
            return
        if stored.given != self._store.given:  # another --model is a later word than the last push
            pushed = None if stored.current in (stored.given, self._store.given) else stored.current
            stored = State(given=self._store.given, current=self._store.given, previous=pushed)
        for current, previous in ((stored.current, stored.previous), (stored.previous, None)):
            try:
                if current and current != self._store.given:
                    self._stream.use(self._stored(current) or self._given)
            except TelefillError as error:
                self._note(f"cannot come back to model {current}: {error}")
            else:
                self.state = State(
                    given=self._store.given, current=current or self._store.given, previous=previous
                )
                break
        if not self.problem:  # the trouble may pass, or be the config's, so nothing is given up
            self._worker.submit(self._settle, self.state)

    def _note(self, problem: str) -> None:
        self.problem = problem
        log.warning("%s", problem)
