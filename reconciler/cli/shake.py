"""`reconciler shake`."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from reconciler.cli.options import NAMES, TEXT
from reconciler.cli.progress import progress_bar
from reconciler.errors import ApiError, SetupError

_MANIFEST = click.Path(exists=True, path_type=Path)
_CRD = "CustomResourceDefinition"


@click.command()
@click.argument("target", type=TEXT)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_MANIFEST)
@click.option(
    "--faults",
    type=NAMES,
    help="Some of crash-before, crash-after, error, lost-answer and down.  [default: all]",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="PATH",
    help="A field, a kind, or both, as in 'Website status.runs', not to compare. Repeatable.",
)
@click.option("--only", metavar="TRIAL", help="Repeat one trial, named as in its finding.")
@click.option(
    "--apply",
    "setup",
    multiple=True,
    type=_MANIFEST,
    help="A manifest, or a folder of them, to apply once before any play. Repeatable.",
)
@click.option(
    "--ready-workloads/--no-ready-workloads",
    default=True,
    help="Pretend that workloads become ready.  [default: on]",
)
def shake(
    target: str,
    files: tuple[Path, ...],
    faults: list[str] | None,
    ignore: tuple[str, ...],
    only: str | None,
    setup: tuple[Path, ...],
    ready_workloads: bool,
) -> None:
    """Find out whether a crash or an error at any write of TARGET changes what it ends up with.

    Each FILE, or folder, is applied as one step, on a throwaway local control plane.
    The exit status is 1 if there is a finding.
    """
    from reconciler.local.control_plane import LocalControlPlane
    from reconciler.local.manifests import read_manifests
    from reconciler.testing.cluster import ControlPlane
    from reconciler.testing.shaking.shaker import FAULTS, Shaker, check_faults
    from reconciler.testing.shaking.stage import staged

    try:
        check_faults(faults or FAULTS)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--faults") from None
    steps = [read_manifests([file]) for file in files]
    first = [
        *read_manifests(setup),
        *(obj for step in steps for obj in step if obj["kind"] == _CRD),
    ]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(progress_bar("Shaking"))
        plane = ControlPlane(stack.enter_context(LocalControlPlane()))
        stage = stack.enter_context(staged(plane, target, {}, ready_workloads))
        plane.apply_objects(first)
        report = Shaker(stage, _story_of(steps), ignore, progress).shake(faults or FAULTS, only)
    click.echo(report.text("--only {}"))
    sys.exit(bool(report.findings))


def _story_of(steps: list[list[dict[str, Any]]]) -> Callable[[Any], Iterator[None]]:
    def story(kube: Any) -> Iterator[None]:
        for objects in filter(None, ([it for it in step if it["kind"] != _CRD] for step in steps)):
            for obj in sorted(objects, key=lambda one: one["kind"] != "Namespace"):
                try:
                    kube.apply(obj)
                except (ApiError, ValueError) as error:
                    name = f"{obj['kind']} {obj['metadata']['name']}"
                    raise SetupError(
                        f"Cannot apply {name}: {error}. Correct its manifest."
                    ) from None
            yield

    return story
