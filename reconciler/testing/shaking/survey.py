"""Prints what an operator declares. It is a program, so that no test has to import the operator."""

import contextlib
import sys
from typing import Any

import msgspec

from reconciler.api.operator import registry_of
from reconciler.api.target import load_operator
from reconciler.declared import OperatorSpec
from reconciler.errors import SetupError


class Survey(msgspec.Struct):
    operator: OperatorSpec
    crds: list[dict[str, Any]]


def main(target: str, output: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        try:
            registry = registry_of(load_operator(target))
        except SetupError as error:
            sys.exit(str(error))
    with open(output, "wb") as file:
        file.write(msgspec.json.encode(Survey(registry.spec(), registry.crds())))
