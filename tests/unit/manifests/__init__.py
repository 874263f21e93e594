"""The manifests that declarations lead to."""
