"""The demo from start to end."""

import contextlib
import shlex
import shutil
import sysconfig
from pathlib import Path

from rich import box
from rich.table import Table

from reconciler.demo.display import Display
from reconciler.demo.passes import OPERATOR, REGIONS, Pass, Website, create_websites, run_pass
from reconciler.local.binaries import find_binaries
from reconciler.local.control_plane import LocalControlPlane
from reconciler.process.cpus import usable_cores
from reconciler.testing.run_checks import describe_shares


def show(count: int, workers: int) -> bool:
    """Returns whether order and convergence held."""
    display = Display()
    display.say(f"One operator, {count} Websites: first 1 worker, then {workers}.", "bold")
    display.say(
        f"Each reconcile renders and parses YAML for {len(REGIONS)} regions into a "
        "ConfigMap,\non a real, throwaway Kubernetes API server. Ctrl-C stops it.\n"
    )
    find_binaries()  # Its notice of a first install must not land in a spinner.
    with contextlib.ExitStack() as stack:
        with display.step("Starting the local control plane"):
            plane = stack.enter_context(LocalControlPlane())
        with display.step(f"Installing the CRD, and creating {count} Websites for each pass"):
            plane.apply_objects([Website._definition.crd])
            first, second = (create_websites(plane.client, f"pass-{n}", count) for n in (1, 2))
        passes = [
            run_pass(first, plane.kubeconfig, 1, display),
            run_pass(second, plane.kubeconfig, workers, display),
        ]
    display.console.print(_table(passes))
    display.say("Time runs from the first reconcile to the last, without start-up.")
    if workers > (cores := usable_cores()):
        display.say(f"Usable cores here: {cores}. Workers beyond that add no speed.")
    violations = [violation for one in passes for violation in one.violations]
    for violation in violations[:10]:
        display.say(str(violation), "red")
    if not violations:
        display.say("No Website ran twice at once, went back, changed worker or missed an edit.")
    display.say(f"\nThe operator is a short read:\n  {OPERATOR}")
    # After scripts/demo, the virtual environment is not on PATH.
    installed = shlex.quote(str(Path(sysconfig.get_path("scripts"), "reconciler")))
    command = "reconciler" if shutil.which("reconciler") else installed
    display.say(f"Run your own with:\n  {command} run my_operator.py --local --workers auto")
    return not violations


def _table(passes: list[Pass]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for title in ("Workers", "Time", "Reconciles/s", "Speed-up", "Share of\neach worker"):
        table.add_column(title, justify="right")
    table.add_column("Order\nviolations", justify="right")
    baseline = passes[0].rate
    for one in passes:
        table.add_row(
            str(one.workers),
            f"{one.seconds:.1f} s",
            f"{one.rate:.1f}",
            f"{one.rate / baseline:.2f}x" if baseline else "-",
            describe_shares(one.shares),
            str(len(one.violations)),
        )
    return table
