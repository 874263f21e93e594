"""Rules, scaling, categories, selectable fields and embedded models, on the real server."""

from typing import Annotated

import pytest
from kubernetes.client import V1PodTemplateSpec

from reconciler import ApiError, ObjectMeta, Resource, Rule, Scale, Struct, custom_resource


class FleetSpec(Struct):
    colour: Annotated[str, Rule("self == oldSelf", "The colour cannot change")] = "red"
    replicas: int = 1
    template: V1PodTemplateSpec | None = None


class FleetStatus(Struct):
    replicas: int = 0
    selector: str = ""


@custom_resource(
    group="features.example.com",
    version="v1",
    rules=[Rule("self.spec.replicas < 10", "Too many")],
    scale=Scale(".spec.replicas", "status.replicas", ".status.selector"),
    categories=["vehicles"],
    selectable_fields=["spec.colour"],
)
class Fleet(Resource):
    spec: FleetSpec
    status: FleetStatus | None = None


@pytest.fixture(autouse=True)
def _crd(control_plane):
    control_plane.apply_objects([Fleet._definition.crd])


def fleet(name, **spec):
    return Fleet(metadata=ObjectMeta(name=name), spec=FleetSpec(**spec))


def test_the_server_and_kubectl_use_what_the_class_declares(kube, kubectl):
    assert kube.create(fleet("a")).metadata.uid and kube.apply(fleet("b", colour="blue"))
    with pytest.raises(ApiError, match="Too many"):
        kube.create(fleet("c", replicas=10))
    with pytest.raises(ApiError, match="The colour cannot change"):
        kube.patch(Fleet, "a", {"spec": {"colour": "green"}})
    assert kube.patch_status(Fleet, "a", FleetStatus(replicas=1)).status.replicas == 1
    kubectl("scale", "fleet/a", "--replicas=3")
    assert kube.get(Fleet, "a").spec.replicas == 3
    assert len(kubectl("get", "vehicles", "-o", "name").split()) == 2
    assert [one.metadata.name for one in kube.list(Fleet, fields="spec.colour=blue")] == ["b"]


def test_an_embedded_model_is_validated_and_a_quantity_may_be_any_number(kube):
    def store(**container):
        template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
        head = {"apiVersion": Fleet.api_version, "kind": "Fleet", "metadata": {"name": "a"}}
        kube.apply(head | {"spec": {"template": template}})
        return kube.get(Fleet, "a").spec.template

    for cpu in (0, 1, 0.5, "500m", "1.5Gi", "1e3"):
        template = store(name="a", resources={"limits": {"cpu": cpu}})
        assert template.spec.containers[0].resources.limits == {"cpu": str(cpu)}
    assert template.metadata.labels == {"a": "b"}
    quantities = [{"resources": {"limits": {"cpu": cpu}}} for cpu in ("much", True, [], [1], {})]
    for wrong in (*quantities, {"name": None}, {"image": 1}, {"imagee": "a"}):
        with pytest.raises(ApiError):
            store(**{"name": "a"} | wrong)
