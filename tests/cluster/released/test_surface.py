"""The public surface of the last release is still there.

Each line of `surface.txt` is a name and its facts. Names and facts may be added. To drop one on
purpose, take it out of that file and give the upgrade step in the changelog.
"""

import inspect
import json
import os
import re
import sys
import urllib.request
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families
from support.command import run_command
from support.objects import config_map

import reconciler.testing
from reconciler.cli.main import main
from reconciler.testing import eventually, plugin

PIN = Path(__file__).with_name("surface.txt")
# Users are handed these, so their constructors are private.
NEVER_CONSTRUCTED = ("Context", "AsyncContext", "Client", "ControlPlane", "OperatorProcess")
# Queries spell out the values of these labels.
ENUMERATED_LABELS = ("result", "priority", "state", "le")
# Some metrics and fields appear only with an events handler or after a failure.
SOURCE = """
    app.events("configmaps", name="followed")(lambda event, ctx: None)

    @app.reconcile("configmaps")
    def failing(obj, ctx):
        ctx.log.info("About to fail")
        raise RuntimeError("On purpose")
"""


def test_the_last_releases_surface_is_still_there(fleet, kube, run_operator, tmp_path_factory):
    current = {}
    for name, facts in (
        *python_names(),
        ("fixtures", [name for name, one in vars(plugin).items() if "_fixture(" in repr(one)]),
        ("reconciler.ApiError", members(reconciler.ApiError(400, "", ""))),
        ("reconciler.Operator", members(reconciler.Operator("test"))),
        ("fixture kube", members(kube)),
        ("fixture run_operator", parameters(run_operator)),
        *commands("reconciler", main),
        *running_operator(fleet, kube, tmp_path_factory.mktemp("c") / "s"),
    ):
        current.setdefault(name, set()).update(facts)
    if os.getenv("PIN_SURFACE"):
        lines = (" ".join([f"{name}:", *sorted(current[name])]) for name in sorted(current))
        PIN.write_text("\n".join(lines) + "\n")

    pinned = dict(line.split(":", 1) for line in PIN.read_text().splitlines())
    assert not [name for name in pinned if name not in current]
    lost = {name: set(facts.split()) - current[name] for name, facts in pinned.items()}
    assert not {name: facts for name, facts in lost.items() if facts}


def python_names():
    for module in (reconciler, reconciler.testing):
        for short_name in module.__all__:
            name, thing = f"{module.__name__}.{short_name}", getattr(module, short_name)
            yield name, [] if short_name in NEVER_CONSTRUCTED else parameters(thing)
            if inspect.isclass(thing):
                bases = [base.__name__ for base in thing.__mro__[1:]]
                yield name, [f"is-{base}" for base in bases if base in module.__all__]
                yield name, members(thing)
                for member, method in inspect.getmembers(thing, inspect.isfunction):
                    if not member.startswith("_"):
                        yield f"{name}.{member}", parameters(method)


def members(thing):
    return [f".{name}" for name in dir(thing) if name[0] != "_" and not hasattr(Exception, name)]


def parameters(function):
    """What a call can notice: their names, positions and defaults, and which ones it must give."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # It is a constant, or has Python's own constructor.
        return []
    facts, required = ["async"] * inspect.iscoroutinefunction(function), []
    for position, one in enumerate(one for one in found if not re.match("self$|_", one.name)):
        fact = one.name if one.kind is one.KEYWORD_ONLY else f"{position}.{one.name}"
        if isinstance(one.default, str | int | float | tuple | None):
            fact += f"={one.default!r}".replace(" ", "")
        elif one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            required.append(one.name)
        facts.append(fact)
    return [*facts, f"requires({','.join(required)})"]


def commands(name, command):
    for one in command.params:
        facts = ["required" if one.required else "optional", *getattr(one.type, "choices", ())]
        facts += [f"${one.envvar}"] * bool(one.envvar) + ["repeats"] * one.multiple
        if isinstance(one.default, str | int | float) and one.default is not False:
            facts.append(f"default={one.default}")
        for word in [*one.opts, *one.secondary_opts] if isinstance(one, click.Option) else ["ARG"]:
            yield f"{name} {word}", facts
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", subcommand)


def running_operator(fleet, kube, socket):
    def status_at_work():
        printed = run_command("status", "--json", "--control", socket, cwd=socket.parent).stdout
        status = json.loads(printed)
        assert status["ready"] and [one["state"] for one in status["leases"]] == ["serving"] * 2
        return status

    kube.create(config_map("a"))
    addresses = [f"--{what}-bind-address=127.0.0.1:0" for what in ("metrics", "health-probe")]
    flags = ["--replica-shards=2", "--log-format=json", f"--control={socket}", *addresses]
    operator = fleet.start("only", *flags, source=SOURCE)
    operator.wait_for_log("RuntimeError: On purpose", timeout=60)
    status = eventually(status_at_work)
    yield from fields("status", status)
    yield "status.checks", [check["name"] for check in status["checks"]]
    for line in operator.log.split("\n")[:-1]:
        yield from fields("log line", json.loads(line))

    address = operator.wait_for_log(r"Serving .* on (127\.0\.0\.1:\d+)")[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in ("/healthz", "/healthz?verbose", "/readyz", "/readyz?verbose", "/metrics"):
        for method in ("HEAD", "GET"):
            request = urllib.request.Request(f"http://{address}{path}", method=method)
            with opener.open(request, timeout=30) as answer:
                page = answer.read().decode()
            yield f"route {path}", [method, answer.headers.get_content_type()]
    yield from metrics(page)


def fields(name, value):
    if isinstance(value, list):
        for item in value:
            yield from fields(name, item)
    elif isinstance(value, dict):
        for field, item in value.items():
            kind = type(item).__name__.replace("int", "number").replace("float", "number")
            yield name, [f".{field}"] + [f".{field}={kind}"] * (item is not None)
            yield from fields(f"{name}.{field}", item)


def metrics(page):
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            labels = sample.labels
            values = [f"{label}={labels[label]}" for label in ENUMERATED_LABELS if label in labels]
            yield f"metric {family.name}", [family.type, *labels, *values]
    if sys.platform != "linux":  # The process_* metrics are read from /proc.
        for name, facts in re.findall(r"(metric process_\w+):(.*)", PIN.read_text()):
            yield name, facts.split()
