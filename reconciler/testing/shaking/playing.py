"""One play of a story, with one fault or none."""

import contextlib
import inspect
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from reconciler.errors import SetupError
from reconciler.local.client import Client, access_of
from reconciler.testing.shaking.scene import Objects, Scene
from reconciler.testing.shaking.stage import Stage
from reconciler.testing.shaking.subject import ShakenOperator
from reconciler.text import some
from reconciler.wire import trials
from reconciler.wire.trials import JournalLine, Names, Orders, WriteFault, WriteId

Story = Callable[[Client], Any]

MOST_HURRIES = 5
LONGEST_OUTAGE = 3  # Seconds. A step that takes longer is probably waiting for the operator.
_ENDED = object()


class Fault(NamedTuple):
    """With no write, the operator is down during the step."""

    step: int
    kind: WriteFault | None = None
    write: WriteId | None = None

    @property
    def name(self) -> str:
        return self.kind or "down"

    @property
    def id(self) -> str:
        return ":".join(map(str, [self.name, *(self.write or [self.step])]))


class Rest(NamedTuple):
    """How things stood once a step had settled."""

    objects: Objects
    failing: list[tuple[str, str, str]]  # Each is a controller, a key and its error.


class Unsettled(Exception):
    pass


@dataclass
class Play:
    namespace: str
    rests: list[Rest] = field(default_factory=list)  # One for each step. The deletion is the last.
    journal: list[JournalLine] = field(default_factory=list)
    written: list[JournalLine] = field(default_factory=list)  # The story's writes too.
    outside: list[JournalLine] = field(default_factory=list)
    slowest_step: float = 0
    error: BaseException | None = None  # It has ended the play before the next rest.


class Player:
    def __init__(self, stage: Stage, story: Story, names: Names, fault: Fault | None) -> None:
        self._stage, self._story, self._fault = stage, story, fault
        self._folder = folder = stage.new_folder()
        (folder / trials.JOURNAL).touch()
        self._scene = scene = Scene(stage.plane.client, folder, stage.secrets)
        orders = Orders(access_of(stage.plane.client).server, scene.namespace, names)
        if fault:
            orders.fault, orders.write = fault.kind, fault.write
        (folder / trials.ORDERS).write_bytes(msgspec.json.encode(orders))
        self._operator = ShakenOperator(stage, folder, scene.namespace)
        self._play = Play(scene.namespace)

    def play(self) -> Play:
        play, scene = self._play, self._scene
        try:
            self._play_steps()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # That of pytest.fail is no Exception.
            play.error = error
        finally:
            self._operator.close()
            play.journal, play.written, play.outside = (
                scene.journal(),
                scene.written(),
                scene.outside(),
            )
            scene.clear()
        return play

    def _play_steps(self) -> None:
        scene = self._scene
        self._begin_step()
        if self._fault != Fault(1):
            self._operator.start()
            self._come_to_rest()  # So that it sees the first step as changes, and not as a list.
        steps, has_ended = _steps_of(self._story, scene.kube), False
        while not has_ended:
            writes = len(scene.kube.written)
            with self._outage():
                has_ended = next(steps, _ENDED) is _ENDED
            # What follows the last `yield` may be only assertions.
            if not has_ended or len(scene.kube.written) > writes or not self._play.rests:
                self._end_step()
        with self._outage():
            scene.delete_what_the_story_made()
        self._end_step()

    def _begin_step(self) -> None:
        draft = self._folder / f"{trials.STEP}.new"
        draft.write_text(str(len(self._play.rests) + 1))
        draft.replace(self._folder / trials.STEP)

    def _end_step(self) -> None:
        self._operator.start()
        started = time.monotonic()
        self._play.rests.append(self._come_to_rest())
        self._play.slowest_step = max(self._play.slowest_step, time.monotonic() - started)
        self._begin_step()

    @contextlib.contextmanager
    def _outage(self) -> Iterator[None]:
        if self._fault != Fault(len(self._play.rests) + 1):
            yield
            return
        self._operator.kill()
        timer = threading.Timer(LONGEST_OUTAGE, self._operator.start)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _come_to_rest(self) -> Rest:
        """A retry or a `Requeue` is not waited for, but made due, until that changes nothing."""
        deadline = time.monotonic() + self._stage.patience
        rest = self._settle(deadline)
        for _ in range(MOST_HURRIES):
            if self._operator.ask("hurry") == 0:
                break
            earlier, rest = rest, self._settle(deadline)
            if rest == earlier:
                break
        return rest

    def _settle(self, deadline: float) -> Rest:
        """The objects must be the same before and after the operator has seen every change."""
        scene, operator = self._scene, self._operator
        before: Objects | None = None
        while True:
            if not (left := operator.unsettled()):
                objects, failing = scene.objects(), operator.ask("failing")
                left = scene.help_along(objects, self._stage.ready_workloads)
                if not left and objects == before and failing is not None:
                    return Rest(objects, sorted(map(tuple, failing)))
                left, before = left or _changing(before or {}, objects), objects
            else:
                time.sleep(0.05)
            if time.monotonic() > deadline:
                raise Unsettled(
                    f"It has not settled in {self._stage.patience:.0f} s: {some(left)}."
                )


def _steps_of(story: Story, kube: Client) -> Iterator[Any]:
    result = story(kube)
    if inspect.isgenerator(result):
        yield from result


def _changing(before: Objects, after: Objects) -> list[str]:
    changed = (at for at in before | after if before.get(at) != after.get(at))
    return [f"{at.resource} {at.name} keeps changing" for at in changed]


def describe_error(error: BaseException, story: Story) -> str:
    if isinstance(error, Unsettled | SetupError):
        return str(error)
    source = getattr(getattr(story, "__code__", None), "co_filename", None)
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename == source]
    where = f" at {os.path.relpath(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    first_line = str(error).partition("\n")[0]
    return f"The story failed{where}: {type(error).__name__}: {first_line}".removesuffix(": ")
