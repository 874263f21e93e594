"""What the trigger tests share.

To show that nothing ran, they use one slot and a later change on the same watch. Keys start in the
order in which they were woken, so by the time that change has run, any other would have too.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

ONE_SLOT = ("--workers", 1, "--threads", 1)


def create_all(kube, objects):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(kube.create, objects))


def new_namespace(kube, suffix, **labels):
    """A client for a namespace that is named after the test's own."""
    metadata = {"name": f"{kube.namespace}-{suffix}", "labels": labels}
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    return kube.in_namespace(metadata["name"])


def runs_by_name(lab, **fields):
    return Counter(run["name"] for run in lab.records(**fields))


def deployment(name):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod},
    }
