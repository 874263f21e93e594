"""`reconciler classes`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reconciler.cli import options
from reconciler.errors import ApiError, NotFound, SetupError

if TYPE_CHECKING:
    from reconciler.classes.sources import ForeignCrd

_SUFFIXES = (".yaml", ".yml", ".json")
_CRD_NAME = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+){2,}")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.TEXT)
@click.option("--output", "-o", type=options.PATH, help="The file to write.  [default: print]")
@click.option("--check", is_flag=True, help="Write nothing, and fail if that file is out of date.")
@options.cluster_options
def classes(
    sources: tuple[str, ...],
    output: Path | None,
    check: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Print Python classes for CRDs that others define.

    A SOURCE is a file, a folder of files, - for standard input, or the name of a CRD in the
    cluster, such as certificates.cert-manager.io.
    """
    if check and not output:
        raise click.UsageError("--check needs the file to compare. Name it with -o.")
    from reconciler.classes.module import module_for

    names = [one for one in sources if _is_crd_name(one)]
    crds = [crd for one in sources if one not in names for crd in _read(one)]
    source = module_for(crds + _fetch(names, kubeconfig, context) if names else crds)
    if output is None or (str(output) == "-" and not check):
        click.echo(source.encode(), nl=False)
    else:
        _save(source, output, check)


def _is_crd_name(source: str) -> bool:
    """A mistyped file must not become a question to a cluster."""
    is_like_one = _CRD_NAME.fullmatch(source) and not source.endswith(_SUFFIXES)
    return bool(is_like_one) and not Path(source).exists()


def _read(source: str) -> "list[ForeignCrd]":
    from reconciler.classes.sources import MAX_BYTES, crds_in

    path, found = Path(source), []
    try:
        if source == "-":
            source, files = "Standard input", []
            found = crds_in(sys.stdin.buffer.read(MAX_BYTES + 1), source)
        elif path.is_dir():
            files = sorted(one for one in path.rglob("*") if one.suffix in _SUFFIXES)
        else:
            files = [path]
        for one in files:
            with one.open("rb") as file:
                found += crds_in(file.read(MAX_BYTES + 1), str(one))
    except OSError as error:
        raise SetupError(
            f"Cannot read {source}: {error.strerror}. Name a file on this machine, or a CRD in "
            "the cluster in full, such as certificates.cert-manager.io."
        ) from None
    if not found:
        raise SetupError(
            f"{source} holds no CustomResourceDefinition. Give the CRD, and not an object of its "
            "kind."
        )
    return found


def _fetch(names: list[str], kubeconfig: str | None, context: str | None) -> "list[ForeignCrd]":
    from reconciler.admin.cluster import connected
    from reconciler.classes.sources import crd_from
    from reconciler.kube.http import Request
    from reconciler.registration.names import CRDS

    crds = []
    try:
        with connected(kubeconfig, context) as server:
            for name in names:
                crds.append(crd_from(server.send(Request("GET", CRDS.path("", name))), name))
    except NotFound:
        raise SetupError(
            f"The cluster has no CRD {names[len(crds)]}. `kubectl get crds` lists those it has."
        ) from None
    except ApiError as error:
        raise SetupError(f"The CRDs cannot be read from the cluster: {error}") from None
    return crds


def _save(source: str, output: Path, check: bool) -> None:
    from reconciler.classes.module import HEADER

    try:
        present = output.read_text("utf-8-sig", "replace") if output.exists() else ""
        if present.strip() and not present.startswith(HEADER):
            raise SetupError(f"{output} was not written by this command. Name another file.")
        if check and present != source:
            raise SetupError(f"{output} is out of date. Run this again without --check.")
        if present != source:
            output.write_text(source, "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {output}: {error.strerror}. Name another file.") from None
