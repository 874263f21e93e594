"""The dispatcher's watches and engine on a client in memory. No test knows how they are wired."""

from types import SimpleNamespace

from support.memory_cluster import NAMESPACE

from reconciler.core.engine import Engine
from reconciler.core.instructions import LogLine, StartRun
from reconciler.declared import ControllerSpec, WatchSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.turns import Turns
from reconciler.routes import ToItself, ToNothing
from reconciler.wire import Done


async def watch_widgets(client, tasks, ran, copies=1):
    """Start an `events` controller of widgets. Each run calls `ran(object)`, and succeeds.

    Further `copies` of the watch differ in a selector that the server ignores. Returns the cluster.
    """
    engine = Engine(workers=1)
    engine.set_slots(0, 100)

    def step():
        while (instructions := engine.step(clock.now())) or engine.next_step_at() <= clock.now():
            for instruction in instructions:
                if isinstance(instruction, StartRun):
                    ran(instruction.message.entry.decode())
                    engine.finish(Done(instruction.message.id, "success"), clock.now())
                elif not isinstance(instruction, LogLine):
                    cluster.watches.carry_out(instruction)

    login = SimpleNamespace(new_client=lambda: client)
    cluster = Cluster(login, engine, tasks, Turns(), step, lambda: None, "test")
    await cluster.discover()
    engine.set_namespaces([NAMESPACE])
    primary = WatchSpec(kind="widgets", route=ToItself())
    others = [
        WatchSpec(kind="widgets", route=ToNothing(), fields=f"n!={n}") for n in range(1, copies)
    ]
    spec = ControllerSpec(name="widgets", mode="events", primary=primary, watches=tuple(others))
    engine.declare([spec], NAMESPACE, clock.now())
    cluster.bind_kinds()
    step()
    return cluster
