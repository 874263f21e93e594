"""The real Helm, with a home of its own, and so with no cluster but the one that it is given."""

import os
import subprocess

import yaml

from reconciler.local.packages import installed_prefix


class Helm:
    def __init__(self, folder, kubeconfig=os.devnull):
        prefix = installed_prefix("helm-4", ["kubernetes-helm >=4,<5"], "Helm")
        self._program, self._folder = prefix / "bin/helm", folder
        self._env = {"HOME": str(folder), "KUBECONFIG": str(kubeconfig)}

    def __call__(self, *words, check=True):
        command = [self._program, *map(str, words)]
        done = subprocess.run(
            command, cwd=self._folder, env=self._env, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        return done.stdout if check else done.stderr

    def render(self, *flags):
        return objects_in(self("template", "chart", *flags))


def objects_in(text):
    """By kind, namespace and name, none of which may come twice."""
    objects = [one for one in yaml.safe_load_all(text) if one]
    found = {
        (it["kind"], it["metadata"].get("namespace"), it["metadata"]["name"]): it for it in objects
    }
    assert len(found) == len(objects)
    return found
