"""Add a container that ships the logs to each Pod that asks for one with a label.

    reconciler run examples/sidecar/sidecar.py --local --apply examples/sidecar/manifests

In another terminal, with the kubectl that this prints:

    kubectl get pod shop -o yaml
"""

from kubernetes.client import V1Container, V1EmptyDirVolumeSource, V1Pod, V1Volume, V1VolumeMount

from reconciler import Context, Operator, Review

NAME = "log-shipper"

app = Operator("sidecar")


@app.mutate(V1Pod, labels="example.com/ship-logs=true", operations=["CREATE"])
def inject(review: Review[V1Pod], ctx: Context) -> None:
    spec = review.object.spec
    if spec is None or any(one.name == NAME for one in spec.containers):
        return  # It was copied from a Pod that has one.
    spec.containers.append(V1Container(name=NAME, image="example.com/log-shipper:1.0"))
    spec.volumes = [*(spec.volumes or []), V1Volume(name=NAME, empty_dir=V1EmptyDirVolumeSource())]
    for container in spec.containers:
        mount = V1VolumeMount(name=NAME, mount_path="/var/log/app")
        container.volume_mounts = [*(container.volume_mounts or []), mount]
