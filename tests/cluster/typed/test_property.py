"""A generated class and its CRD agree, on the real API server.

`TEST_ROUNDS=100 scripts/test -n 0 tests/cluster/typed/test_property.py` tries more classes.
"""

import re
from random import Random

import pytest
from support.generated_classes import Generator
from support.rounds import ROUNDS
from support.typed_tools import installed, kind_with, operator_of, struct_with

from reconciler import ApiError, ObjectMeta
from reconciler.api.operator import registry_of
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.structs import from_json

PARTS = 100  # In one CRD, since a CRD costs far more than a field.
OBJECTS = 10
NEAR_MISSES = 8  # For each part.


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_server_stores_what_a_class_accepts_and_the_class_reads_what_is_stored(seed, kube):
    generator = Generator(Random(seed))
    parts = {f"part{number}": generator.struct() for number in range(PARTS)}
    fields = [(name, part.annotation | None, None) for name, part in parts.items()]
    spec = struct_with(*fields, name="Spec")
    thing = kind_with(("spec", spec), group=f"{kube.namespace}.example.com")

    # The server must accept the CRD in any case, but a warning lifts the other two promises.
    for warning in registry_of(operator_of(thing)).warnings():
        parts.pop(re.match(r"Thing\.spec\.(\w+)", warning)[1], None)
    assert len(parts) > PARTS * 0.7

    with installed(kube, thing):
        for number in range(OBJECTS):
            wanted = {name: part.value() for name, part in parts.items()}
            obj = thing(metadata=ObjectMeta(name=f"fit-{number}"), spec=spec(**wanted))
            # These two parse numbers differently: to an apply, 1.0 is an integer.
            write = kube.create if number % 2 else kube.apply
            write(to_manifest(obj))
            read = from_json(kube.get(thing._definition.resource.name, f"fit-{number}"), thing)
            assert {name: getattr(read.spec, name) for name in parts} == wanted

        stored = 0
        for name, part in parts.items():
            for _ in range(NEAR_MISSES):
                raw = {name: generator.near_miss(to_builtins(part.value()))}
                body = {"apiVersion": thing.api_version, "kind": "Thing", "spec": raw}
                try:
                    created = kube.create(body | {"metadata": {"name": f"near-{stored}"}})
                except ApiError as error:
                    assert error.status == 422
                else:
                    from_json(created, thing)
                    stored += 1
        assert 0.15 < stored / (len(parts) * NEAR_MISSES) < 0.85
