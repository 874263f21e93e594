"""The worker's main thread: it takes the dispatcher's messages and hands runs to a runner."""

import inspect
import sys
import sysconfig
from typing import TYPE_CHECKING, Any

from reconciler import wire
from reconciler.api.declaration import is_async
from reconciler.api.operator import Operator
from reconciler.wire.work import Endless, Review

from . import lifespan
from .execution import Execution, Work
from .host import WorkerHost
from .link import Link
from .threads import ThreadRunner

if TYPE_CHECKING:
    from .loop import LoopRunner


def serve(boot: wire.Boot, link: Link, operator: Operator) -> None:
    spec, crds = operator._spec(), operator._crds()
    link.send(wire.Declared(spec, crds, _source_files(), operator._warnings()))
    start = link.wait_for(wire.Start)
    if start is None:
        return
    if boot.interactive:
        _announce_breakpoints(link)
    runtime = _Runtime(WorkerHost(link, operator, start), operator)
    with lifespan.running(operator._lifespan, runtime.loop) as runtime.host.state:
        link.send(wire.Ready())
        while runtime.handle(link.receive()):
            pass
    runtime.close()


class _Runtime:
    def __init__(self, host: WorkerHost, operator: Operator) -> None:
        self.host = host
        self._declarations = operator._declarations
        self._threads = ThreadRunner(host)
        self._loop: LoopRunner | None = None
        self._async_functions: set[tuple[str, int | None]] = set()
        for name, declaration in self._declarations.items():
            mappers = ((number, mapper) for number, (_, mapper) in enumerate(declaration.mappers))
            for number, function in ((None, declaration.handler), *mappers):
                if is_async(function):
                    self._async_functions.add((name, number))
        self._operator = operator
        self._hooks = {hook.spec.path: hook for hook in operator._hooks}
        for path, hook in self._hooks.items():
            if is_async(hook.handler):
                self._async_functions.add((path, None))

    def loop(self) -> "LoopRunner":
        if self._loop is None:
            from .loop import LoopRunner

            self._loop = LoopRunner(self.host)
        return self._loop

    def handle(self, messages: list[wire.ToWorker]) -> bool:
        """False once it is time to exit."""
        for_loop: list[Work] = []
        for message in messages:
            if isinstance(message, wire.Run):
                execution = self._work_for(message)
                if (
                    message.controller,
                    getattr(message.work, "mapper", None),
                ) in self._async_functions:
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

    def _work_for(self, run: wire.Run) -> Work:
        if not isinstance(run.work, Review):
            host = self.host.for_lasting if isinstance(run.work, Endless) else self.host
            return Execution(host, self._declarations[run.controller], run)
        from .reviews import AdmissionWork, ConversionWork

        if hook := self._hooks.get(run.controller):
            return AdmissionWork(self.host, self._operator, hook, run)
        return ConversionWork(self.host, self._operator, run)

    def _hand_to_loop(self, executions: list[Work]) -> list[Work]:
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
