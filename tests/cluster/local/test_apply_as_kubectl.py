"""One file, applied by us and by kubectl, is stored the same."""

import subprocess

MANIFEST = """\
apiVersion: example.com/v1
kind: Widget
metadata: {name: NAME, namespace: NAMESPACE}
spec:
  at: 22:30
  on: push
  values: [y, 0o17, 017, 1e3, 1.0, 1_000, 1e20, 9223372036854775807, 2001-01-01, !!binary aGk=]
  script: |
    echo 😀"""


def test_the_server_stores_what_it_does_for_kubectl(control_plane, kube, tmp_path):
    for name in ("ours", "theirs"):
        text = MANIFEST.replace("NAMESPACE", kube.namespace).replace("NAME", name)
        (tmp_path / f"{name}.yaml").write_bytes(text.encode())
    control_plane.apply([tmp_path / "ours.yaml"])
    kubectl = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig]
    kubectl += ["--cache-dir", tmp_path / "cache", "apply", "-f", tmp_path / "theirs.yaml"]
    subprocess.run(kubectl, check=True)
    ours, theirs = (kube.get("widgets", name)["spec"] for name in ("ours", "theirs"))
    assert repr(ours) == repr(theirs)
    assert (ours["at"], ours["true"]) == ("22:30", "push")
