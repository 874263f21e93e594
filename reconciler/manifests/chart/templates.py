"""The templates of an operator's chart, by their files' names."""

from collections.abc import Callable, Sequence
from pathlib import Path

from reconciler.errors import SetupError
from reconciler.manifests.chart.template import (
    CHOSEN_NAMESPACE,
    RELEASE_NAMESPACE,
    ChartTemplate,
    go_string,
    go_value,
)
from reconciler.manifests.installation import ROLLING
from reconciler.objects.values import Object

# It gives an installation's objects, from its own namespace and the ones that it must watch.
Installer = Callable[[str, Sequence[str] | None], list[Object]]

_CHOSEN = "(.Values.namespaces | sortAlpha | uniq)"
_ROLES = Path(__file__).with_name("roles.template")


def templates_of(operator: str, install: Installer) -> dict[str, str]:
    template, objects = ChartTemplate(), install(RELEASE_NAMESPACE, None)
    try:
        narrowed, refusal = install(RELEASE_NAMESPACE, [CHOSEN_NAMESPACE]), ""
    except SetupError as error:
        narrowed = objects
        refusal = _either("{{- fail " + go_string(f"namespaces cannot be set. {error}") + " }}\n")
    for crd in _of_kinds(objects, "CustomResourceDefinition"):
        # To delete a CRD is to delete all its objects.
        crd["metadata"] = crd["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}
    crds = _of_kinds(objects, "CustomResourceDefinition")
    [deployment] = _of_kinds(objects, "Deployment")
    _open_to_values(deployment["spec"], template)
    running = _of_kinds(objects, "ServiceAccount", "Service", "Deployment", "PodDisruptionBudget")
    files = {
        "crds.yaml": crds and "{{- if .Values.crds }}\n" + template.text_of(crds) + "{{- end }}\n",
        "operator.yaml": template.text_of(running),
        "roles.yaml": refusal + _roles(operator, objects, narrowed, template),
        "webhooks.yaml": _webhooks(objects, narrowed, template),
    }
    return {name: text for name, text in files.items() if text}


def _of_kinds(objects: list[Object], *kinds: str) -> list[Object]:
    return [one for one in objects if one["kind"] in kinds]


def _either(if_narrowed: str, otherwise: str = "") -> str:
    return (
        "{{- if .Values.namespaces }}\n"
        + if_narrowed
        + "{{- else }}\n"
        + otherwise
        + "{{- end }}\n"
    )


def _open_to_values(spec: Object, template: ChartTemplate) -> None:
    """The defaults stand here, since values.yaml is the user's and is never rewritten."""
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    replicas = f'(ternary {spec["replicas"]} .Values.replicas (kindIs "invalid" .Values.replicas))'
    spec["replicas"] = template.value(replicas)
    if spec["strategy"] != ROLLING:
        choices = f"{go_value(ROLLING)} {go_value(spec['strategy'])}"
        spec["strategy"] = template.value(f"ternary {choices} (gt (int {replicas}) 1)")
    container["image"] = template.value(f".Values.image | default {go_string(container['image'])}")
    container["args"] += [
        template.optional('and .Values.workers (printf "--workers=%v" .Values.workers)'),
        template.optional(f'and .Values.namespaces (print "--namespace=" (join "," {_CHOSEN}))'),
    ]
    resources = (
        f"mergeOverwrite {go_value(container['resources'])} (.Values.resources | default dict)"
    )
    container["resources"] = template.value(resources)
    container["env"] = template.optional(".Values.env")
    apart = f" | default {go_value(pod['affinity'])}" if "affinity" in pod else ""
    pod["affinity"] = template.optional(f".Values.affinity{apart}")
    for name in ("nodeSelector", "tolerations", "topologySpreadConstraints", "imagePullSecrets"):
        pod[name] = template.optional(f".Values.{name}")


def _roles(
    operator: str, objects: list[Object], narrowed: list[Object], template: ChartTemplate
) -> str:
    """Two places may turn out to be one namespace, so their rules are joined only by Helm."""

    def table(found: list[Object]) -> str:
        roles = _of_kinds(found, "Role", "ClusterRole")
        rows = [
            {"namespace": it["metadata"].get("namespace", ""), "rules": it["rules"]} for it in roles
        ]
        return template.text_of([{"roles": rows}]).replace(CHOSEN_NAMESPACE, "*")

    binding = _of_kinds(objects, "RoleBinding", "ClusterRoleBinding")
    if not binding:
        return ""
    [(label, value)] = binding[0]["metadata"]["labels"].items()
    words = {
        "@TABLE@": _either(table(narrowed), table(objects)),
        "@OPERATOR@": operator,
        "@LABEL@": f"{label}: {go_string(value)}",
        "@ROLE@": binding[0]["metadata"]["name"].replace(
            RELEASE_NAMESPACE, "{{ $.Release.Namespace }}"
        ),
    }
    text = _ROLES.read_text("utf-8")
    for word, replacement in reversed(words.items()):
        text = text.replace(word, replacement)
    return text


def _webhooks(objects: list[Object], narrowed: list[Object], template: ChartTemplate) -> str:
    kinds = "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
    for configuration in _of_kinds(narrowed, *kinds):
        for webhook in configuration.get("webhooks", ()):
            for term in webhook["namespaceSelector"].get("matchExpressions", ()):
                if term.get("values") == [CHOSEN_NAMESPACE]:
                    term["values"] = template.value(_CHOSEN)
    narrow, wide = (_of_kinds(one, *kinds) for one in (narrowed, objects))
    narrow = [one for one in narrow if "webhooks" in one]  # A tenant may not make an empty one.
    return _either(template.text_of(narrow), template.text_of(wide)) if narrow or wide else ""
