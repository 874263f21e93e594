"""YAML that kubectl reads back as it was meant."""

import json
import re

import yaml

from reconciler.objects.values import Object

# PyYAML leaves these bare, and Go's parser takes them for booleans and numbers.
_MISREAD = re.compile(r"[yYnN]|[-+.\d].*")


class _Dumper(yaml.SafeDumper):
    def check_simple_key(self) -> bool:
        """A key of over 1,024 characters needs a `?` before it, and an escape takes up to 10."""
        text = getattr(self.event, "value", "")
        fits = text.isascii() or len(text) <= 100
        return fits and super().check_simple_key()


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = '"' if _MISREAD.fullmatch(text) and not re.match(r"\.[a-z]+\.", text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def to_yaml(objects: list[Object]) -> str:
    unshared = json.loads(json.dumps(objects))  # Else a part that is used twice becomes an alias.
    return yaml.dump_all(unshared, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=100)
