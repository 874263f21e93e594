"""The benchmark's command line."""

import json
import os
import platform
import signal
from collections.abc import Collection
from pathlib import Path

import click

from harness.benchmark import (
    admission,
    bloat,
    chart,
    comparisons,
    crashes,
    features,
    growth,
    lasting,
    members,
    resting,
    starvation,
    typical,
)
from harness.benchmark.bench import Bench, Figure
from harness.benchmark.contenders import NAMES, Contender, prepare, prepare_commit
from harness.benchmark.report import Measurement, as_json, print_tables, with_unit
from harness.commits import find_commit
from reconciler.cli.options import Parsed, rate, words
from reconciler.errors import SetupError
from reconciler.local.control_plane import LocalControlPlane
from reconciler.process.cpus import usable_cores

FOR_EVERY_RUNTIME = (
    comparisons.WORKLOADS
    | typical.FOR_EVERY_RUNTIME
    | admission.WORKLOADS
    | lasting.FOR_EVERY_RUNTIME
)
WORKLOADS = (
    FOR_EVERY_RUNTIME
    | typical.WORKLOADS
    | growth.WORKLOADS
    | features.WORKLOADS
    | lasting.WORKLOADS
    | resting.WORKLOADS
    | members.WORKLOADS
    | starvation.WORKLOADS
    | crashes.WORKLOADS
    | bloat.WORKLOADS
)


def _some_of(choices: Collection[str]) -> Parsed:
    def parse(text: str) -> list[str]:
        if unknown := [word for word in words(text) if word not in choices]:
            raise ValueError(f"There is no {unknown[0]!r}. Choose from: {', '.join(choices)}.")
        return [choice for choice in choices if choice in words(text)]

    return Parsed("a,b", parse)


def _writable(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"{text!r} cannot be written. Name a file in a folder that exists.")
    return path


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--only", type=_some_of(WORKLOADS), default=", ".join(WORKLOADS), help="Workloads.")
@click.option("--runtimes", type=_some_of(NAMES), default=", ".join(NAMES))
@click.option(
    "--commit",
    "revisions",
    metavar="COMMIT",
    multiple=True,
    help="Also run this commit of ours, and give the checkout's ratio to it. May be repeated.",
)
@click.option("--runs", type=click.IntRange(min=1), default=3, help="Of each, on each runtime.")
@click.option(
    "--scale",
    type=Parsed("factor", rate),
    default="1",
    help="Multiplies every count, though not in the titles. For trying the script.",
)
@click.option("--json", "json_path", type=Parsed("path", _writable), help="Write every reading.")
@click.option("--chart", "chart_path", type=Parsed("path", _writable), help="Write an SVG.")
def main(
    only: list[str],
    runtimes: list[str],
    revisions: tuple[str, ...],
    runs: int,
    scale: float,
    json_path: Path | None,
    chart_path: Path | None,
) -> None:
    """Run the same handler on each runtime in turn, on a local control plane.

    Run nothing else on the machine meanwhile.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    commits = dict.fromkeys(map(find_commit, revisions))  # Before anything is installed.
    try:
        contenders = [*map(prepare, runtimes), *map(prepare_commit, commits)]
        with LocalControlPlane() as plane:
            bench = Bench(plane, scale)
            results = measure(bench, only, contenders, runs)
    except SetupError as error:
        raise click.ClickException(str(error)) from None
    setting = {
        "machine": f"{usable_cores()} cores, {platform.system()} {platform.machine()}",
        **{one.name: one.version for one in contenders},
        "object_bytes": len(json.dumps(bench.model, separators=(",", ":"))),
        "scale": scale,
    }
    click.echo("; ".join(f"{name}: {value}" for name, value in setting.items()) + "\n")
    print_tables(results, [one.name for one in contenders])
    if json_path:
        json_path.write_text(json.dumps(setting | {"results": as_json(results)}, indent=2) + "\n")
    if chart_path:
        chart_path.write_text(chart.draw(results))


def measure(
    bench: Bench, names: list[str], contenders: list[Contender], runs: int
) -> list[Measurement]:
    results: dict[Figure, Measurement] = {}
    for name in names:
        able = [one for one in contenders if name in FOR_EVERY_RUNTIME or one.is_ours]
        # In turns, forwards and then backwards, so that a drift in speed favours nobody.
        for contender in (one for run in range(runs) for one in (able[::-1] if run % 2 else able)):
            try:
                readings = WORKLOADS[name](bench, contender)
            except SetupError as error:
                raise SetupError(f"{name} failed on {contender.name}. {error}") from None
            shown = ", ".join(with_unit(one, value) for one, value in readings.items())
            click.echo(f"{name} on {contender.name}: {shown}", err=True)
            for figure, value in readings.items():
                result = results.setdefault(figure, Measurement(figure))
                result.values.setdefault(contender.name, []).append(value)
    return list(results.values())
