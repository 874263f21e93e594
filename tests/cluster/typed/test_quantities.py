"""The table of the models' quantities, against the server's own OpenAPI."""

import json

from kubernetes.client import models

from reconciler.typed.model_decoding import _QUANTITIES


def test_every_quantity_that_the_server_knows_is_in_the_table(kube):
    found = set()
    for name, schema in json.loads(kube.request("GET", "/openapi/v2"))["definitions"].items():
        *_, version, kind = name.split(".")
        model = getattr(models, f"{version.capitalize()}{kind}", None)
        for field, inner in schema.get("properties", {}).items():
            is_modelled = model and field in model.attribute_map.values()
            if is_modelled and 'resource.Quantity"' in json.dumps(inner):
                found.add((kind, field))
    known = {(kind, field) for kind, fields in _QUANTITIES.items() for field in fields.split()}
    assert len(found) > 30 and found - known == set()
