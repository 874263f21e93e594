"""Helm templates from objects, in which no text of an object can become an action."""

import json
import re
import secrets

from reconciler.manifests.printing import to_yaml
from reconciler.objects.values import Object

# These stand for names that only an installation knows. Each is a namespace's name that no text
# holds by chance, and that YAML must quote, as it must a namespace such as 123.
RELEASE_NAMESPACE = f"0-release-{secrets.token_hex(8)}"
CHOSEN_NAMESPACE = f"0-chosen-{secrets.token_hex(8)}"


def go_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def go_value(value: Object) -> str:
    return f"(fromJson {go_string(json.dumps(value))})"


class ChartTemplate:
    """`value` and `optional` return placeholders, which `text_of` turns into actions."""

    def __init__(self) -> None:
        self._actions: dict[str, tuple[str, bool]] = {}

    def value(self, pipeline: str) -> str:
        return self._placeholder(pipeline, is_optional=False)

    def optional(self, pipeline: str) -> str:
        """The field or the list's item is left out if the result is empty."""
        return self._placeholder(pipeline, is_optional=True)

    def text_of(self, objects: list[Object]) -> str:
        text = to_yaml(objects).replace("{{", '{{ "{{" }}')
        text = text.replace(RELEASE_NAMESPACE, "{{ .Release.Namespace }}")
        return re.sub(r'(?m)^(.* )"(0-action-\w+)"$', self._filled, text)

    def _placeholder(self, pipeline: str, *, is_optional: bool) -> str:
        self._actions[name := f"0-action-{secrets.token_hex(8)}"] = pipeline, is_optional
        return name

    def _filled(self, line: re.Match[str]) -> str:
        if line[2] not in self._actions:
            return line[0]
        pipeline, is_optional = self._actions[line[2]]
        if is_optional:
            return "{{- with " + pipeline + " }}\n" + line[1] + "{{ toJson . }}\n{{- end }}"
        return line[1] + "{{ " + pipeline + " | toJson }}"
