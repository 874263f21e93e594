"""Objects of an exact size or depth, and the answers that carry them."""

import msgspec

from support.objects import widget

MIB = 2**20


def nested(name, depth):
    """A widget of exactly this depth, counting itself and its spec."""
    return widget(name, {"deep": msgspec.Raw(b"[" * (depth - 2) + b"]" * (depth - 2))})


def padded(obj, size):
    """The object as JSON of exactly this size, without the `managedFields` that do not count."""
    obj["metadata"].pop("managedFields", None)
    empty = msgspec.json.encode(obj | {"pad": ""})
    return empty[:-2] + b"x" * (size - len(empty)) + empty[-2:]


def as_list(*items, version=b"1"):
    return b'{"metadata":{"resourceVersion":"%s"},"items":[%s]}' % (version, b",".join(items))


def as_event(item):
    return b'{"type":"MODIFIED","object":%s}\n' % item
