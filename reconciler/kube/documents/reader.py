"""Reads a file of YAML or JSON into the values that kubectl would send for it.

Where kubectl would silently drop or garble a part of the file, this refuses it.
"""

import base64
import json
import math
import re
from collections.abc import Container, Iterator
from typing import Any

import yaml

from reconciler.kube.documents.scalars import Scalar, as_key, as_sent, meaning
from reconciler.kube.documents.syntax import UNTAGGED, KubectlLoader

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {
    f"{_TAG}null": (type(None),),
    f"{_TAG}bool": (bool,),
    f"{_TAG}int": (int,),
    f"{_TAG}float": (float, int),
}
_MAX_VALUES_FROM_ALIASES = 1_250_000  # A little more than kubectl ever allows.
_SPACE = re.compile(r"[ \t\r\n]*")
# kubectl cuts a file at these lines, and reads each piece as a file, which may begin with a BOM.
_SEPARATOR = re.compile(r"^---[^\S\n]*(?:#[^\r\n]*)?\n\ufeff?", re.MULTILINE)


class Malformed(Exception):
    """Its text follows the file's name. It quotes one character at most, so never a secret."""


def read_documents(content: bytes, *, typed_keys: Container[str] | None = None) -> Iterator[Any]:
    """Each document in turn, and None for an empty one.

    With `typed_keys`, unquoted numbers and booleans stay text, except below those keys.
    """
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32, BOM or not.
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Malformed(f"is not UTF-8 or UTF-16 text at line {line}") from None
    try:
        yield from _json_then_yaml(text.replace("\r\n", "\n"), typed_keys)
    except RecursionError:
        raise Malformed("is nested too deeply, or has an anchor that contains itself") from None


def _json_then_yaml(text: str, typed_keys: Container[str] | None) -> Iterator[Any]:
    """JSON objects may follow one another. From the first that is not JSON, the rest is YAML."""
    decoder = json.JSONDecoder(
        parse_int=_json_number, parse_float=_json_number, parse_constant=_not_json
    )
    end, as_json = 0, ""
    while text.startswith(("{", "null") if end else "{", start := _skip_space(text, end)):
        try:
            document, end = decoder.raw_decode(text, start)
        except ValueError as error:
            as_json = f". As JSON: {error}"
            break
        yield _with_whole_characters(document)
    if end:
        # Blanks keep the lines of errors true. A `...` that ends the JSON has nothing left to end.
        rest = re.sub(r"\A((?:\s|#.*+)*\n)\.\.\.(?!\S)", r"\1", text[end:])
        text = re.sub(r".", " ", text[:end]) + rest
    try:
        yield from _yaml(text, typed_keys) if text.strip() else ()
    except Malformed as error:
        raise Malformed(f"{error}{as_json}") from None


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _json_number(text: str) -> int | float:
    if not math.isfinite(float(text)):
        raise Malformed("has a number that is too large for Kubernetes")
    return as_sent(int(text) if text.lstrip("-").isdecimal() else float(text))


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is no number")


def _with_whole_characters(value: Any) -> Any:
    """Joins the halves of an escaped surrogate pair. A lone half becomes U+FFFD, as in Go."""
    match value:
        case str() if not value.isascii():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return [_with_whole_characters(item) for item in value]
        case dict():
            return {_with_whole_characters(k): _with_whole_characters(v) for k, v in value.items()}
    return value


def _yaml(text: str, typed_keys: Container[str] | None) -> Iterator[Any]:
    # kubectl ends the last line, so a block of text there always keeps its line break.
    text = _SEPARATOR.sub("---\n", text.removesuffix("\n") + "\n")
    try:
        for root in yaml.compose_all(text, KubectlLoader):  # An alias is its anchor's node.
            values = _Values(typed_keys or (), budget=len(text) + _MAX_VALUES_FROM_ALIASES)
            yield _with_whole_characters(values.of(root, typed=typed_keys is None))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Malformed(
            f"is not valid YAML or JSON at line {line}: U+{error.character:04X} must be escaped"
        ) from None
    except yaml.MarkedYAMLError as error:
        # The name that follows these words may be an unquoted password.
        problem = re.sub(r"(alias|handle) ['\"].*", r"\1", error.problem or "")
        # It looks like a space, and the parser stumbles only on the line after it.
        line = error.problem_mark.line if error.problem_mark else 0
        if "\xa0" in "".join(text.split("\n")[max(line - 1, 0) : line + 1]):
            problem += ", perhaps because of a no-break space on this line or the one before"
        raise _malformed(error.problem_mark, problem) from None
    except (ValueError, OverflowError):  # PyYAML passes any eight digits to chr().
        raise Malformed("is not valid YAML or JSON: a \\U escape is beyond Unicode") from None


class _Values:
    """Turns the nodes of one document into JSON's types."""

    def __init__(self, typed_keys: Container[str], *, budget: int) -> None:
        self._typed_keys = typed_keys
        self._budget = budget

    def of(self, node: yaml.Node, *, typed: bool) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise Malformed("has aliases that repeat too much")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, typed=typed)
        if isinstance(node, yaml.SequenceNode):
            return [self.of(item, typed=typed) for item in node.value]
        value = _scalar(node)
        if isinstance(value, str | None):
            return value
        if not typed:
            return node.value
        if not math.isfinite(value):
            raise _malformed(node.start_mark, "JSON has no infinity or NaN, so put it in quotes")
        return value if isinstance(value, bool) else as_sent(value)

    def _mapping(self, node: yaml.MappingNode, *, typed: bool) -> dict[str, Any]:
        """What comes later wins: a repeated key, and also a merge over the keys before it."""
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if key_node.value == "<<" and key_node.tag in (UNTAGGED, f"{_TAG}merge"):
                merged = self.of(value_node, typed=typed)
                for source in reversed(merged) if isinstance(merged, list) else [merged]:
                    if not isinstance(source, dict):
                        raise _malformed(
                            key_node.start_mark, "<< takes a mapping, or a list of them"
                        )
                    mapping |= source
                continue
            key = _scalar(key_node) if isinstance(key_node, yaml.ScalarNode) else None
            if key is None:
                raise _malformed(key_node.start_mark, "a key must be text, so put it in quotes")
            mapping[as_key(key)] = self.of(value_node, typed=typed or key in self._typed_keys)
        return mapping


def _scalar(node: yaml.Node) -> Scalar:
    text: str = node.value
    if node.tag == UNTAGGED:
        return meaning(text)
    if node.tag == f"{_TAG}binary":
        try:
            data = base64.b64decode("".join(text.split()), validate=True)
        except ValueError:
            raise _malformed(node.start_mark, "!!binary needs base64") from None
        return data.decode(errors="surrogateescape")  # So each stray byte becomes one U+FFFD.
    if node.tag not in _TAGGED_TYPES:
        return text
    value = meaning(text)
    if type(value) not in _TAGGED_TYPES[node.tag]:
        raise _malformed(node.start_mark, f"this is no {node.tag.replace(_TAG, '!!')}")
    return float(value) if node.tag == f"{_TAG}float" and isinstance(value, int) else value


def _malformed(mark: Any, problem: str) -> Malformed:
    place = f"line {mark.line + 1}, column {mark.column + 1}"
    return Malformed(f"is not valid YAML or JSON at {place}: {problem}")
