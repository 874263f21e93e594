"""Samples that differ from each other as a cluster's Pods do, for the case of varied memory."""

import json
import random
import uuid
from functools import cache
from typing import Any

from harness.benchmark.replay import Replay
from harness.benchmark.samples import GROUP

FAMILIES = 400  # Each stands for a Deployment.
NODES = 500

_NAMES = """account audit basket billing cache catalog checkout config content coupon delivery email
    export feed fraud gateway history identity image index inventory invoice ledger login media
    metrics notify order partner payment pricing profile queue rating refund report review router
    search session shipping stock storage stream support sync ticket token upload wallet"""
_WORDS = _NAMES.split()
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


class PodReplay(Replay):
    """Each has about 3.4 kB that a cache must keep. As in a real list, a family comes together."""

    def _render(self, index: int, revision: int) -> bytes:
        chance = random.Random(index)
        metadata, spec, image_id = _family(index * FAMILIES // self._objects)
        node = random.Random(chance.randrange(NODES))
        started = _time(chance)
        name = f"{metadata['generateName']}{index:05x}"
        own = {"name": name, "namespace": self.namespace, "uid": _uid(chance)}
        own |= {"resourceVersion": str(revision * self._objects + index)}
        volume = f"kube-api-access-{_digits(chance, 5)}"
        mounts = [{"name": volume, "readOnly": True, "mountPath": "/var/run/secrets/token"}]
        [container] = spec["containers"]
        host, address = _address(node), _address(chance)
        pod = {
            "apiVersion": f"{GROUP}/v1",
            "kind": "Sample",
            "metadata": metadata | own | {"generation": revision, "creationTimestamp": started},
            "spec": spec
            | {
                "index": index,
                "revision": revision,
                "containers": [container | {"volumeMounts": mounts}],
                "volumes": [{"name": volume, "projected": {"defaultMode": 420}}],
                "nodeName": f"node-{_digits(node, 12)}",
            },
            "status": {
                "phase": "Running",
                "conditions": [
                    {"type": type_, "status": "True", "lastTransitionTime": _time(chance)}
                    for type_ in _CONDITIONS
                ],
                "hostIP": host,
                "hostIPs": [{"ip": host}],
                "podIP": address,
                "podIPs": [{"ip": address}],
                "startTime": started,
                "containerStatuses": [
                    {
                        "name": container["name"],
                        "state": {"running": {"startedAt": _time(chance)}},
                        "ready": True,
                        "restartCount": chance.randrange(3),
                        "image": container["image"],
                        "imageID": image_id,
                        "containerID": f"containerd://{_digits(chance, 64)}",
                        "volumeMounts": mounts,
                    }
                ],
                "qosClass": "Burstable",
            },
        }
        return json.dumps(pod, separators=(",", ":")).encode()


@cache
def _family(number: int) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The metadata, the spec and the image's digest that its members share."""
    chance = random.Random(f"family {number}")
    team, app = chance.choice(_WORDS), "-".join(chance.sample(_WORDS, 2))
    template, port = _digits(chance, 10), chance.randrange(3000, 9999)
    repository = f"example.com/{team}/{app}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{template}"}
    metadata = {
        "generateName": f"{app}-{template}-",
        "labels": {"app.kubernetes.io/name": app, "team": team, "pod-template-hash": template},
        "annotations": {"checksum/config": _digits(chance, 64), "prometheus.io/port": str(port)},
        "ownerReferences": [owner | {"uid": _uid(chance), "controller": True}],
    }
    probe = {"httpGet": {"path": "/healthz", "port": port, "scheme": "HTTP"}}
    probe_times = {"timeoutSeconds": 1, "periodSeconds": chance.choice([5, 10, 30])}
    container = {
        "name": app,
        "image": f"{repository}:{chance.randrange(9)}.{chance.randrange(40)}.{chance.randrange(9)}",
        "ports": [{"name": "http", "containerPort": port, "protocol": "TCP"}],
        "env": [
            {"name": f"{word.upper()}_URL", "value": f"http://{word}:{chance.randrange(9999)}"}
            for word in chance.sample(_WORDS, chance.randint(6, 14))
        ],
        "resources": {
            "limits": {"memory": f"{128 * chance.randint(1, 16)}Mi"},
            "requests": {"cpu": f"{50 * chance.randint(1, 20)}m"},
        },
        "livenessProbe": probe | probe_times,
        "readinessProbe": probe | probe_times,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }
    spec = {
        "containers": [container],
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "serviceAccountName": app,
        "schedulerName": "default-scheduler",
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
    }
    return metadata, spec, f"{repository}@sha256:{_digits(chance, 64)}"


def _digits(chance: random.Random, count: int) -> str:
    return f"{chance.getrandbits(4 * count):0{count}x}"


def _uid(chance: random.Random) -> str:
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))


def _address(chance: random.Random) -> str:
    return "10." + ".".join(map(str, chance.randbytes(3)))


def _time(chance: random.Random) -> str:
    day, hour = chance.randint(1, 28), chance.randrange(24)
    return f"2026-03-{day:02}T{hour:02}:{chance.randrange(60):02}:{chance.randrange(60):02}Z"
