"""A Helm chart that installs what `reconciler manifests` prints."""
