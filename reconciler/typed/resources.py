"""The former path of `typed.schema.resources`."""

from reconciler.typed.schema.resources import Column, crds_of, custom_resource, warnings_of

__all__ = ["Column", "crds_of", "custom_resource", "warnings_of"]
