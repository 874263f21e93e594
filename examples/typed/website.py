"""Publish each Website's page as a ConfigMap, with classes that are also its CRD.

    reconciler run examples/typed/website.py --local
    reconciler manifests examples/typed/website.py --crds

The second command prints that CRD.
"""

from typing import Annotated

from msgspec import Meta

from reconciler import Column, Condition, Context, Operator, Resource, Struct, custom_resource


class WebsiteSpec(Struct):
    host_name: Annotated[str, Meta(pattern=r"^[a-z0-9.-]+$")]
    """The name that visitors type."""
    html: str = "<h1>Hello</h1>"


class WebsiteStatus(Struct):
    url: str | None = None
    conditions: list[Condition] | None = None


@custom_resource(
    group="typed.example.com",
    version="v1",
    short_names=["site"],
    columns=[Column("URL", ".status.url")],
)
class Website(Resource):
    """A site with one page."""

    spec: WebsiteSpec
    status: WebsiteStatus | None = None


app = Operator("websites")


def retire(site: Website, ctx: Context) -> None:
    ctx.log.info("%s is no longer served.", site.spec.host_name)


@app.reconcile(Website, owns=["configmaps"], finalize=retire)
def website(site: Website, ctx: Context) -> None:
    metadata, data = {"name": site.metadata.name}, {"index.html": site.spec.html}
    ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    ctx.set_status(WebsiteStatus(url=f"https://{site.spec.host_name}"))
    ctx.set_condition("Ready", True, "Published")
    ctx.event("Published", f"Serving {site.spec.host_name}.")
