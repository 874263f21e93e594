"""The dispatcher's watches and engine on a client in memory. No test knows how they are wired."""

from support.memory_cluster import NAMESPACE

from reconciler.core.engine import Engine
from reconciler.dispatcher import clock
from reconciler.dispatcher.cluster.watches import Watches
from reconciler.wire import ControllerSpec, Done, WatchSpec


async def watch_widgets(client, tasks, ran):
    """Start an `events` controller of widgets. Each run calls `ran(object)`, and succeeds."""
    engine = Engine(workers=1)
    engine.scheduler.shard(0).slots = 100

    def step():
        engine.advance(clock.now())
        while (runs := engine.step()) or engine.next_step_at() <= clock.now():
            for _, run in runs:
                ran(run.entry.decode())
                engine.runs.finish(Done(run.id, "success"))
        watches.follow_cache()

    watches = Watches(engine, client, tasks, step, lambda: None)
    await watches.start()
    engine.wiring.set_namespaces(frozenset([NAMESPACE]))
    primary = WatchSpec(kind="widgets", route="self")
    engine.declare([ControllerSpec(name="widgets", mode="events", primary=primary)])
    watches.bind_kinds()
    step()
