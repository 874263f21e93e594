"""The real pool, review workers, inbox and engine, with fakes for the processes and the sockets."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.core.instructions import StartRun, StopRun
from reconciler.declared import ControllerSpec, OperatorSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.dispatcher import TICK
from reconciler.dispatcher.inbox import Inbox
from reconciler.dispatcher.pool.containment import Containment
from reconciler.dispatcher.pool.keeper import KeeperTools
from reconciler.dispatcher.pool.pool import Pool
from reconciler.dispatcher.pool.processes import ProcessUsage
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.webhooks.reviewers import Reviewers

TIMEOUT = 50
SHUTDOWN_TIMEOUT = 20
MEMORY_LIMIT = 100 * 2**20
KEYS = ControllerSpec(name="keys", mode="aggregate", timeout=TIMEOUT)


class FakeProcess:
    """It boots and exits as a worker does, but ends a run only when a test says so."""

    def __init__(self, rig, name):
        self.id, self.name, self.born_at = len(rig.launched) + 1, name, clock.now()
        self.heard, self.runs = [], {}
        self.ignores = rig.ignores  # The types of the messages on which it does not act.
        self.code, self.memory, self.stacks = None, 0, ""
        self.output, self.last_words = Mock(), SimpleNamespace(take=lambda: self.stacks, asleep=())
        self._rig = rig
        self.say(wire.Declared(rig.operator, [], []))

    def say(self, message):
        if self.code is None:
            self._rig.loop.call_soon(self._rig.deliver, self.id, message)

    def hear(self, message):
        self.heard.append(type(message))
        match message:
            case _ if isinstance(message, self.ignores):
                pass
            case wire.Start():
                error = self._rig.boot_error
                self.say(wire.BootFailed(error) if error else wire.Ready())
            case wire.Run(controller="keys", key="all"):  # An aggregate runs this at its start.
                self.say(wire.Done(message.id, "success"))
            case wire.Run():
                self.runs[message.key or message.id] = message
            case wire.Cancel(run):
                self.say(wire.Cancelled(run, "its stack"))
            case wire.Stop(run):
                self.say(wire.Done(run, "success"))
            case wire.Exit():
                self.die(0)

    def finish(self, key, outcome="success"):
        self.say(wire.Done(self.runs.pop(key).id, outcome))

    def die(self, code=1):
        if self.code is None:
            self.code = code
            self._rig.loop.call_soon(self.died)

    def kill(self):
        self.die(-9)

    def exit_code(self):
        return self.code

    def usage(self):
        return ProcessUsage(0, self.memory)

    def dump_stacks(self):
        self.stacks = "all stacks"


class PoolRig:
    """It stands in for the dispatcher, for its `Processes` and for its `Channel`."""

    def __init__(self, time, controllers=(KEYS,), workers=1):
        self.operator = OperatorSpec(name="test", controllers=controllers, converted=("a.b",))
        self.boot_error, self.ignores = None, ()  # For the processes that are yet to start.
        self.launched, self.crashes = [], []
        self._time = time
        time.run(self._start(workers))
        time.advance(1)

    async def _start(self, workers):
        self.loop, tasks = asyncio.get_running_loop(), Tasks(self.crashes.append)
        self.loop.set_exception_handler(lambda loop, context: self.crashes.append(context))
        times = dict.fromkeys(("resync_period", "timeout", "cache_sync_timeout"), 0)
        limits = {"shutdown_timeout": SHUTDOWN_TIMEOUT, "max_worker_memory": MEMORY_LIMIT}
        settings = Settings(
            target="app", workers=workers, threads=3, log_level=0, **times, **limits
        )
        tools = KeeperTools(settings, self, self, tasks, lambda: None)
        self.engine = Engine(workers=workers)
        containment = Containment(self.engine, self, Mock(), Mock(), sequential=False)
        self.pool = Pool(tools, self.engine, containment, self._prepare, self.step)
        self._inbox = Inbox(self.engine, self, self.pool, containment, Mock())
        self.reviewers = self._inbox.reviewers = Reviewers(tools)
        await self.pool.take_over(await self.pool.import_operator())
        tasks.start(self._tick())

    async def _prepare(self, declared, earlier):
        return lambda size: self.engine.declare(declared.operator.controllers, "ns", clock.now())

    async def _tick(self):
        while True:
            await asyncio.sleep(TICK)
            self.pool.check(clock.now())
            self.reviewers.check(clock.now())
            self.step()

    def step(self):
        for instruction in self.engine.step(clock.now()):
            if isinstance(instruction, StartRun):
                self.pool.start_run(instruction)
            elif isinstance(instruction, StopRun):
                self.pool.stop_run(instruction.run)

    def deliver(self, worker, message):
        self._inbox.received(worker, [message])
        self.step()

    def named(self, name):
        return [one for one in self.launched if one.name == name]

    def running(self, key):
        """Wait until a living process runs the key, and return that process."""
        [process] = self._time.until(
            lambda: [one for one in self.launched if one.code is None and key in one.runs]
        )
        return process

    def run(self, key):
        self.engine.enqueue("keys", key, clock.now())
        return self.running(key)

    def review(self, seconds=10):
        """Returns the task that waits for the answer."""
        task = self.loop.create_task(self.reviewers.review("/convert", b"", seconds))
        self._time.advance(0.01)
        return task

    def launch(self, name):
        self.launched.append(FakeProcess(self, name))
        return self.launched[-1]

    def on_death(self, process, died):
        process.died = died

    async def remove(self, process):
        await asyncio.sleep(0.02)

    def post(self, worker, message):
        self.launched[worker - 1].hear(message)

    send = post
    flush = exempt_from_lease = staticmethod(lambda *arguments: None)
