"""The value types of command-line options, and the options that commands share."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from reconciler.objects.names import check_namespace, check_namespaces
from reconciler.objects.selectors import parse_labels
from reconciler.process.cpus import usable_cores

F = TypeVar("F", bound=Callable[..., Any])

_NUMBER = r"\d{1,15}(?:\.\d*)?|\.\d+"  # Bounded, so that it is never infinite.
_DURATION_PART = f"({_NUMBER})(ms|s|m|h)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([KMGT])(i?))?B?", re.IGNORECASE)


# ParamType takes no type argument in the oldest click that we support.
class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A type made from a function that raises ValueError with the cause and the cure."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


def duration(text: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration. Write one like 30, 500ms, 5m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))


def size(text: str) -> int:
    match = _SIZE.fullmatch(text)
    power = "KMGT".index(match[2].upper()) + 1 if match and match[2] else 0
    amount = int(float(match[1]) * (1024 if match[3] else 1000) ** power) if match else 0
    if amount < 2**20:
        raise ValueError(f"{text!r} is not a size of 1Mi or more. Write one like 512Mi or 2G.")
    return amount


def rate(text: str) -> float:
    if not re.fullmatch(_NUMBER, text) or not float(text):
        raise ValueError(f"{text!r} is not a number above 0. Leave the option out for no limit.")
    return float(text)


def worker_count(text: str) -> int:
    if text == "auto":
        return usable_cores()
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ValueError(f"{text!r} is not a number of workers. Give one from 1 to 256, or auto.")
    return int(text)


def address(text: str) -> tuple[str, int] | None:
    if text == "0":  # As controller-runtime spells "off".
        return None
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]*)):([0-9]{1,5})", text, re.IGNORECASE)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not an address. Write one like :8080 or 127.0.0.1:8080.")
    return match[1] or match[2], int(match[3])


def webhook_address(text: str) -> tuple[str, int]:
    if found := address(text):
        return found
    raise ValueError("Webhooks cannot be turned off. Give an address such as :9443.")


def webhook_url(text: str) -> str:
    host = r"(?:[a-z0-9.-]{1,253}|\[[0-9a-f:.]+\])"
    if not re.fullmatch(rf"https://{host}(?::[0-9]{{1,5}})?/?", text, re.IGNORECASE | re.ASCII):
        raise ValueError(f"{text!r} is not like https://HOST:PORT, which has no path.")
    return text.lower().rstrip("/")


def utf8(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError(f"{text!r} is not valid UTF-8. Rename it, or link to it by a plain name.")
    return text


def words(text: str) -> list[str]:
    found = text.replace(",", " ").split()
    if not found:
        raise ValueError("It is empty. Give a name, or leave the option out.")
    return found


def namespaces(text: str) -> list[str]:
    return check_namespaces(words(text))


def label_selector(text: str) -> str:
    if not parse_labels(text):
        raise ValueError("It is empty. Give a selector like team=a, or leave the option out.")
    return text


def limits(text: str) -> list[tuple[str, int]]:
    found = []
    for word in words(text):
        name, _, number = word.rpartition("=")
        if not name or not number.isdecimal() or int(number) < 1:
            raise ValueError(
                f"{word!r} is not a limit. Write NAME=N, where NAME is a controller or a kind "
                "and N is 1 or more."
            )
        found.append((name, int(number)))
    return found


def shard_count(leader_elect: bool, shards: int | None) -> int | None:
    """Leader election is the case of one shard."""
    if leader_elect and shards not in (None, 1):
        raise click.UsageError(
            "--leader-elect lets one replica work, and --replica-shards all. Give one of the two."
        )
    return 1 if leader_elect else shards


def sharding(shard_by: str, shards: int | None) -> dict[str, bool]:
    if shard_by != "key" and (shards or 1) < 2:
        raise click.UsageError(f"--shard-by {shard_by} needs shards. Add --replica-shards 12.")
    return {"by_namespace": shard_by == "namespace", "by_cluster": shard_by == "cluster"}


SHARD_BY = click.Choice(["key", "namespace", "cluster"])
TEXT = Parsed("text", utf8)
DURATION = Parsed("duration", duration)
ADDRESS = Parsed("[host]:port", address)
WORKERS = Parsed("N|auto", worker_count)
NAMES = Parsed("names", words)
NAMESPACE = Parsed("ns", check_namespace)
SIZE = Parsed("size", size)
PATH = click.Path(path_type=Path)
SHARDS = click.IntRange(1, 256)

control_option = click.option(
    "--control",
    type=PATH,
    envvar="RECONCILER_CONTROL",
    help="The dispatcher's control socket.  [default: this user's only dispatcher]",
)


class _Option(click.Option):
    def get_error_hint(self, ctx: click.Context | None) -> str:
        hint = super().get_error_hint(ctx)
        return f"{hint} or {self.envvar}" if os.environ.get(str(self.envvar)) else hint


def option(names: str, help: str | None, type: Any = None, **settings: Any) -> Callable[[F], F]:
    """An option that also reads a variable. Without a type, it is a flag."""
    flag = names.split()[0].partition("/")[0]
    variable = "RECONCILER_" + flag.removeprefix("--").replace("-", "_").upper()
    settings |= {"type": type, "show_default": "default" in settings} if type else {"is_flag": True}
    return click.option(*names.split(), cls=_Option, envvar=variable, help=help, **settings)


def cluster_options(command: F) -> F:
    kubeconfig = option(
        "--kubeconfig", "[default: as kubectl, then in-cluster]", TEXT, metavar="PATH"
    )
    context = option("--context", "The kubeconfig's context to use.", TEXT, metavar="NAME")
    return kubeconfig(context(command))
