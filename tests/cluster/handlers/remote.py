"""Lets a test make the calls of a real run in a real worker, so one operator serves many tests."""

import contextlib
import itertools
import socket
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from support.objects import core_object, widget

from reconciler.testing.process import NO_LEASE, OperatorProcess

_NUMBERS = itertools.count()


class RemoteContext:
    """Has the methods of a context. `own` is the handler's object, and `pid` its worker's."""

    def __init__(self, connection):
        self._connection = connection
        self.own, self.pid = self._receive()
        self.name = self.own["metadata"]["name"]

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*args, **options):
            self._connection.send((name, args, options))
            return self._receive()

        return call

    def end_run(self):
        with contextlib.suppress(OSError), self._connection:
            self._connection.send(None)

    def _receive(self):
        assert self._connection.poll(60), "The handler does not answer."
        answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


class Stage:
    """A namespace, and the remote operator running on it behind a proxy."""

    def __init__(self, control_plane, proxy, style, directory):
        self.proxy = proxy
        unnamed = core_object("Namespace", None, {"generateName": "remote-"})
        self.namespace = control_plane.client.create(unnamed)["metadata"]["name"]
        self.kube = control_plane.client.in_namespace(self.namespace)
        target = Path(__file__).with_name("remote_operator.py")
        self.operator = OperatorProcess(
            ["run", str(target), f"--kubeconfig={proxy.kubeconfig}", "-n", self.namespace],
            log_file=directory / "operator.log",
            env={**NO_LEASE, "HANDLER_STYLE": style, "LABEL": self.namespace},
        )

    def begin_run(self, build=widget):
        """Create an object, and return the context of its first run."""
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            address = f"{folder}/socket"
            listener.bind(address)
            listener.listen()
            listener.settimeout(60)
            name = f"{self.namespace}-{next(_NUMBERS)}"
            marks = {"labels": {"remote": self.namespace}, "annotations": {"socket": address}}
            self.kube.create(build(name, **marks))
            return RemoteContext(Connection(listener.accept()[0].detach()))

    def close(self):
        self.operator.kill()
        self.kube.delete("namespaces", self.namespace)
        for region in self.kube.list("regions", labels=f"remote={self.namespace}"):
            self.kube.delete("regions", region["metadata"]["name"])
