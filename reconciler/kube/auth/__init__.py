"""Credentials: kubeconfigs, exec plugins, the login process and renewal.

It may import the rest of `kube`, which does not import it.
"""
