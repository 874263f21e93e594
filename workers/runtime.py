"""The worker's main thread: it takes the dispatcher's messages and hands runs to a runner."""

import inspect
import sys
import sysconfig
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reconciler import wire
from reconciler.api.declaration import is_async
from reconciler.api.operator import Operator, registry_of
from reconciler.api.registry import Registry
from reconciler.run.work.base import Execution
from reconciler.run.work.choosing import handling_of
from reconciler.wire.work import Endless, Webhook

from . import lifespan
from .extras import Extras
from .host import WorkerHost
from .link import Link
from .threads import ThreadRunner

if TYPE_CHECKING:
    from .loop import LoopRunner


def serve(boot: wire.Boot, link: Link, operator: Operator) -> None:
    registry = registry_of(operator)
    extras = Extras(registry.name, boot.parent)
    spec, warnings = extras.declared(registry.spec()), registry.warnings() + extras.warnings
    link.send(wire.Declared(spec, registry.crds(), _source_files(), warnings))
    start = link.wait_for(wire.Start)
    if start is None:
        return
    if boot.interactive:
        _announce_breakpoints(link)
    extras.connected(start)
    runtime = _Runtime(WorkerHost(link, registry, start), registry, extras)
    with lifespan.running(registry.lifespan, runtime.loop) as runtime.host.state:
        link.send(wire.Ready())
        while runtime.handle(link.receive()):
            pass
    runtime.close()
    extras.flush()


class _Runtime:
    """Gives each run to the threads or to the event loop, by the kind of its function."""

    def __init__(self, host: WorkerHost, registry: Registry, extras: Extras) -> None:
        self.host = host
        self._wrappers = extras.wrappers
        self._threads = ThreadRunner(host)
        self._loop: LoopRunner | None = None
        self._registry = registry
        declared = registry.declarations.values()
        functions = [one.handler for one in declared] + [hook.handler for hook in registry.hooks]
        functions += [mapper for one in declared for _, mapper in one.mappers]
        # By identity, since a callable object need not be hashable.
        self._async_functions = {id(one) for one in functions if is_async(one)}

    def loop(self) -> "LoopRunner":
        if self._loop is None:
            from .loop import LoopRunner

            self._loop = LoopRunner(self.host)
        return self._loop

    def handle(self, messages: list[wire.ToWorker]) -> bool:
        """False once it is time to exit."""
        for_loop: list[Execution] = []
        for message in messages:
            if isinstance(message, wire.Run):
                execution = self._execution_of(message)
                for wrap in self._wrappers:
                    execution = wrap(execution)
                if id(execution.function) in self._async_functions:
                    for_loop.append(execution)
                else:
                    self._threads.submit(execution)
            elif isinstance(message, wire.Exit):
                return False
            else:
                for_loop = self._hand_to_loop(for_loop)  # What follows may be about these.
                self._obey(message)
        self._hand_to_loop(for_loop)
        return True

    def close(self) -> None:
        self.host.close()
        if self._loop:
            self._loop.close()

    def _execution_of(self, run: wire.Run) -> Execution:
        if isinstance(run.work, Webhook):
            return self._reviews(run)
        host = self.host.for_endless if isinstance(run.work, Endless) else self.host
        return handling_of(host, run)

    @cached_property
    def _reviews(self) -> Callable[[wire.Run], Execution]:
        """It is loaded on first use, since most workers never get a review."""
        from reconciler.run.work.reviews import Admitting, Converting

        host, registry = self.host, self._registry
        hooks, finalizers = {it.spec.path: it for it in registry.hooks}, registry.spec().finalizers
        stored = ((it.classes[it.stored].resource, it) for it in registry.versions().values())
        versions = {(resource.group, resource.kind): it for resource, it in stored}
        return lambda run: (
            Admitting(host, hooks[run.controller], finalizers, run)
            if run.controller in hooks
            else Converting(host, versions, run)
        )

    def _hand_to_loop(self, executions: list[Execution]) -> list[Execution]:
        if executions:
            self.loop().submit(executions)
        return []

    def _obey(self, message: wire.ToWorker) -> None:
        runners = (self._threads, self._loop) if self._loop else (self._threads,)
        match message:
            case wire.Answer():
                self.host.link.answered(message)
            case wire.Cancel(run):
                for runner in runners:
                    runner.cancel(run)
            case wire.Stop(run):
                for runner in runners:
                    runner.end(run)
            case wire.Stopping():
                for runner in runners:
                    runner.stop()
            case wire.NewAccess(access):
                self.host.client.use(access)
            case wire.MemberChanged(name, problem):
                self.host.member_changed(name, problem)
            case wire.KindsChanged():
                self.host.kinds.clear()
                self.host.missing_kinds.clear()


def _announce_breakpoints(link: Link) -> None:
    # Not by wrapping sys.breakpointhook: the debugger would then stop in our wrapper.
    def audit(event: str, arguments: Any) -> None:
        if event == "builtins.breakpoint":
            link.send(wire.Debugging())

    sys.addaudithook(audit)


def _source_files() -> list[str]:
    """The files that the operator imported, apart from Python's own and installed packages."""
    installed = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))
    loaded = sys.modules.copy()  # A thread that the operator started may be importing.
    ours = ("reconciler", "__main__")
    modules = [module for name, module in loaded.items() if name.split(".")[0] not in ours]
    files = {vars(module).get("__file__") for module in modules if inspect.ismodule(module)}
    return sorted(file for file in files if file and not file.startswith(installed))
