"""The live view of `reconciler top`."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from reconciler.cli.views import tables
from reconciler.cli.views.tables import Cell, alarming, mebibytes, plain, table
from reconciler.control.reports import Activity, NotableKey
from reconciler.text import some, span

WINDOW = 5  # Seconds over which rates and latencies are taken.
BAR = 10
FIGURES = 62  # The columns that a controller's figures may need.


def show_top(ask: Callable[[], Any]) -> None:
    console = tables.console()
    samples = deque([tables.read(ask(), Activity)], maxlen=WINDOW + 1)

    def next_frame(height: int) -> Group:
        time.sleep(1)
        latest = tables.read(ask(), Activity)
        if latest.status.uptime_seconds <= samples[-1].status.uptime_seconds:
            samples.clear()  # A new dispatcher listens there.
        samples.append(latest)
        return Group(*Frame(samples[0], latest, console.width).parts(height))

    if not (sys.stdout.isatty() and console.is_interactive):
        console.print(next_frame(height=0))
        return
    with Live("Measuring...", console=console, screen=True, auto_refresh=False) as live:
        live.refresh()
        while True:
            live.update(next_frame(console.height), refresh=True)


class Frame:
    """One screen of `top`, drawn to fit the terminal."""

    def __init__(self, before: Activity, after: Activity, width: int) -> None:
        self._longest_name = max(width - FIGURES, 10)
        self._before = before
        self._after = after
        self._seconds = (after.status.uptime_seconds - before.status.uptime_seconds) or 1

    def parts(self, height: int) -> Iterator[RenderableType]:
        """A `height` of 0 is unknown."""
        status, troubles = self._after.status, tables.troubles(self._after.status)
        yield tables.headline(status)
        for line in troubles:
            line.no_wrap, line.overflow = bool(height), "ellipsis"
            yield line
        lists = [
            ("SLOWEST", "TOOK", self._after.slowest, span),
            ("HOTTEST", "RUNS/MIN", self._after.hottest, "{:,.0f}".format),
            ("FAILING", "FAILURES", self._after.failing, "{:,.0f}".format),
            ("WAITING", "SINCE", self._after.waiting, span),
        ]
        lists = [one for one in lists if one[2]]
        sizes = [len(status.controllers), len(status.workers)]
        sizes += [len(status.hooks)] * bool(status.hooks)
        lengths = [min(len(one[2]), 3) for one in lists]
        if height:
            room = height - 1 - len(troubles) - bool(status.members) - 2 * (len(sizes) + len(lists))
            sizes = _share(room - len(lists), sizes)
            lengths = _share(room - sum(sizes), [len(one[2]) for one in lists])
        if status.members:
            states = Counter(one.state for one in status.members)
            down = [one.name for one in status.members if one.state in ("unreachable", "refused")]
            told = ", ".join(f"{number} {state}" for state, number in sorted(states.items()))
            yield plain(f"Members: {told}" + f" ({some(down, 3)})" * bool(down))
        if status.controllers or not status.hooks:
            yield from ("", self._controllers(sizes[0]))
        if status.hooks:
            yield from ("", self._hooks(sizes[2]))
        yield from ("", self._workers(sizes[1]))
        for (title, unit, keys, show), length in zip(lists, lengths, strict=True):
            yield from ("", self._keys(title, unit, keys[:length], show))

    def _controllers(self, lines: int) -> Group:
        earlier = {one.name: one for one in self._before.status.controllers}
        rows: list[Sequence[Cell]] = []
        loads = []
        for now in self._after.status.controllers:
            then = earlier.get(now.name, now)
            rates = self._rate(then.runs, now.runs), self._rate(then.errors, now.errors)
            loads.append((now.failing > 0, now.waiting, rates[0]))
            waited = self._latency(self._before.waited, self._after.waited, now.name)
            worked = self._latency(self._before.worked, self._after.worked, now.name)
            name, failing = self._shortened(now.name), alarming(now.failing)
            rows.append((name, *map(_figure, rates), now.waiting, failing, waited, worked))
        headings = ["CONTROLLER", ">RUNS/S", ">ERR/S", ">QUEUE", ">FAILING"]
        return _busiest([*headings, ">WAIT p50/p99", ">RUN p50/p99"], rows, loads, lines)

    def _hooks(self, lines: int) -> Group:
        earlier = {one.path: one for one in self._before.status.hooks}
        rows: list[Sequence[Cell]] = []
        loads = []
        for now in self._after.status.hooks:
            then = earlier.get(now.path, now)
            counts = ((one.reviews, one.denied, one.errors) for one in (then, now))
            rates = [self._rate(*pair) for pair in zip(*counts, strict=True)]
            loads.append((rates[2] > 0, now.running, rates[0]))
            took = self._latency(self._before.worked, self._after.worked, now.path)
            rows.append((self._shortened(now.path), *map(_figure, rates), now.running, took))
        headings = ["HOOK", ">REVIEWS/S", ">DENIED/S", ">ERR/S", ">RUNNING", ">TOOK p50/p99"]
        return _busiest(headings, rows, loads, lines)

    def _workers(self, lines: int) -> Group:
        earlier = {one.pid: one for one in self._before.status.workers}
        workers = self._after.status.workers
        pairs = [(earlier.get(now.pid, now), now) for now in workers]
        total = sum(self._rate(then.runs, now.runs) for then, now in pairs)
        rows: list[Sequence[Cell]] = []
        loads = []
        for then, now in pairs:
            rate = self._rate(then.runs, now.runs)
            cpu = f"{self._rate(then.cpu_seconds, now.cpu_seconds):.0%}"
            share = rate / total if total else 0
            bar = f"{share:4.0%} {'#' * round(share * BAR):{BAR}}"
            busy = f"{now.busy}/{now.slots}" if now.state == "ready" else tables.coloured(now.state)
            memory, restarts = mebibytes(now.memory_bytes), alarming(now.restarts)
            loads.append((now.state not in ("ready", "stopped"), now.waiting, rate))
            rows.append((now.name, _figure(rate), bar, busy, now.waiting, cpu, memory, restarts))
        headings = ["WORKER", ">RUNS/S", "SHARE", ">BUSY", ">QUEUE", ">CPU", ">MEMORY", ">RESTARTS"]
        return _busiest(headings, rows, loads, lines)

    def _keys(
        self, title: str, unit: str, keys: Sequence[NotableKey], show: Callable[[float], str]
    ) -> Group:
        """One line for each, cut at the edge, since an error can be pages long."""
        lines = [Text(f"{unit:>8}  {title}", "bold")]
        for one in keys:
            line = plain(f"{show(one.value):>8}  {self._shortened(one.controller)} {one.key}")
            if one.note:
                line.append(plain(f"  {one.note}", "dim"))
            line.no_wrap, line.overflow = True, "ellipsis"
            lines.append(line)
        return Group(*lines)

    def _shortened(self, name: str) -> str:
        """In the middle, since related names share a start or an end."""
        half = (self._longest_name - 1) // 2
        return name if len(name) <= self._longest_name else f"{name[:half]}…{name[-half:]}"

    def _rate(self, then: float, now: float) -> float:
        return max(now - then, 0) / self._seconds

    def _latency(self, then: dict[str, list[int]], now: dict[str, list[int]], name: str) -> str:
        counts = [max(b - a, 0) for a, b in zip(then.get(name, now[name]), now[name], strict=True)]
        if not any(counts):
            return "-"
        return "/".join(span(quantile(self._after.bounds, counts, part)) for part in (0.5, 0.99))


def quantile(bounds: Sequence[float], counts: Sequence[int], part: float) -> float:
    """Interpolated within its bucket, as Prometheus does."""
    rank = part * sum(counts)
    bucket, total = next((i, total) for i, total in enumerate(accumulate(counts)) if total >= rank)
    if bucket == len(bounds):
        return bounds[-1]
    low = bounds[bucket - 1] if bucket else 0
    return bounds[bucket] - (bounds[bucket] - low) * (total - rank) / counts[bucket]


def _figure(rate: float) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f}"


def _share(room: int, wanted: Sequence[int]) -> list[int]:
    """Lines for each section, dealt in turn. Each gets one, even if there is no room."""
    given = [min(most, 1) for most in wanted]
    for turn in range(1, max(wanted, default=0)):
        for index, most in enumerate(wanted):
            given[index] += turn < most and sum(given) < room
    return given


def _busiest(
    headings: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    loads: Sequence[tuple[bool, int, float]],
    lines: int,
) -> Group:
    """A table of so many lines. The rows with the least load give way."""
    if len(rows) <= lines:
        return Group(table(headings, rows))
    ranked = sorted(range(len(rows)), key=loads.__getitem__, reverse=True)
    kept = [rows[index] for index in sorted(ranked[: max(lines - 1, 1)])]
    return Group(table(headings, kept), plain(f"and {len(rows) - len(kept)} more", "dim"))
