"""Two further control planes, which the tests of one process share."""

import contextlib

import pytest
from support.certified_plane import CertifiedPlane

from cluster.members.hub import HEAD
from harness.proxy.server import FaultProxy
from reconciler.local.control_plane import LocalControlPlane
from reconciler.manifests.member_secret import member_secret


class Members:
    """The members' Secrets lie in the test's namespace, which each member has too."""

    def __init__(self, planes, kube, folder, cleanup):
        self.planes, self._kube = planes, kube
        self._folder, self._cleanup = folder, cleanup
        for name, plane in planes.items():
            plane.start_api_server()
            plane.client.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": kube.namespace}}
            )
            setattr(self, name, plane.client.in_namespace(kube.namespace))

    def add(self, name, kubeconfig=None, **labels):
        path = str(kubeconfig or self.planes[name].kubeconfig)
        self._kube.apply(member_secret(name, {"fleet": "true", **labels}, path, None))

    def add_behind_proxy(self, name):
        proxy = self._cleanup.enter_context(
            contextlib.closing(FaultProxy(self.planes[name], self._folder))
        )
        self.add(name, proxy.kubeconfig)
        return proxy


@pytest.fixture(scope="package")
def member_planes():
    with LocalControlPlane() as east, CertifiedPlane() as west:
        # As with kind, k3s and Cluster API, this one's kubeconfig has a client certificate.
        user = {
            "client-certificate": str(west.client_cert_file),
            "client-key": str(west.client_key_file),
        }
        west.kubeconfig = west.kubeconfig_for(user)
        yield {"east": east, "west": west}


@pytest.fixture
def members(member_planes, kube, tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Members(member_planes, kube, tmp_path, cleanup)


@pytest.fixture
def start(lab, kube):
    return lambda source, *flags, **options: lab.run(
        HEAD + source, lab.control, *flags, env={"HUB": kube.namespace}, **options
    )
