"""Objects as bytes: only their identity is decoded, and `managedFields` is taken out."""

import re
import zlib
from collections.abc import Callable, Generator
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from msgspec import Raw

from reconciler.errors import Unreadable
from reconciler.objects.marks import OWNER, OWNER_MEMBER, OWNER_UID
from reconciler.objects.packing import Packed, Packer
from reconciler.objects.paths import Path
from reconciler.objects.resource import ResourceType, split_key

MAX_APPLIED = 8
MAX_DEPTH = 500
MAX_OBJECT_BYTES = 16 * 2**20

T = TypeVar("T")
Fields = dict[str, Raw]
if TYPE_CHECKING:
    Content = bytes | Packed
else:
    Content = bytes  # For the decoder: what is packed is expanded on its way into a message.

_OWNER_UID = OWNER_UID.encode()
_APPLY = b'"operation":"Apply"'
_OUTLINE = {name: Path(name) for name in ("apiVersion", "kind", "metadata")}
_LABELS = Path("metadata.labels")
_ANNOTATIONS = Path("metadata.annotations")
_OWNERS = Path("metadata.ownerReferences[]")
_FINALIZERS = Path("metadata.finalizers[]")


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One state of one object. Only these methods know how its content is stored."""

    key: str
    uid: str
    version: int
    generation: int
    deleting: bool
    _json: Content
    # The digests of applies that are known to leave this very state unchanged.
    applied: tuple[int, ...] = ()
    # Its `managedFields`, if they tell of an apply of ours, until digests say the same.
    _managed: Content = b""

    def note_applied(self, digests: tuple[int, ...]) -> None:
        if digests:
            self.applied = tuple(dict.fromkeys(digests + self.applied))[:MAX_APPLIED]
            if self._managed and self.managed_fields().count(_APPLY) <= len(self.applied):
                self._managed = b""

    def forget_writes(self) -> None:
        self.applied, self._managed = (), b""

    def managed_fields(self) -> bytes:
        return bytes(self._managed)

    @property
    def unreadable(self) -> str | None:
        """Why only the metadata of this object was kept, if so."""
        if isinstance(self._json, Packed) or not self._json.startswith(_UNREADABLE):
            return None
        return str(msgspec.json.decode(self._json)["unreadable"])

    @property
    def size(self) -> int:
        """The bytes that the content takes in a message, and in memory unless it is packed."""
        return len(self._json) + len(self._managed)

    @property
    def is_packed(self) -> bool:
        return isinstance(self._json, Packed)

    def pack(self, packer: Packer) -> None:
        if not self.unreadable:
            self._json, self._managed = packer.pack(self._json), packer.pack(self._managed)

    def as_sample(self) -> bytes:
        return self.json() + self.managed_fields()

    def json(self) -> bytes:
        content = self._json
        return content if isinstance(content, bytes) else bytes(content)

    def decode(self) -> dict[str, Any]:
        """A fresh copy of the whole object. Raises ValueError with the reason if there is none."""
        content = self.json()
        if content.startswith(_UNREADABLE):
            raise ValueError(self.unreadable)
        try:
            body: dict[str, Any] = msgspec.json.decode(content)
        except RecursionError:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
        return body

    def outline(self) -> dict[str, Any]:
        """Its kind and metadata, which even an unreadable object has."""
        return {name: next(iter(self.values(path)), {}) for name, path in _OUTLINE.items()}

    def values(self, path: Path) -> list[Any]:
        return path.values(self.json())

    def terms(self, path: Path) -> list[bytes]:
        return path.terms(self.json())

    def labels(self) -> dict[str, str]:
        return next(iter(self.values(_LABELS)), {})

    def annotations(self) -> dict[str, str]:
        return next(iter(self.values(_ANNOTATIONS)), {})

    def finalizers(self) -> list[str]:
        return self.values(_FINALIZERS)

    def controller(self) -> dict[str, Any] | None:
        """The owner reference of the object's controller. A remote child's has a `namespace`."""
        content = self.json()
        found = next((owner for owner in _OWNERS.values(content) if owner.get("controller")), None)
        if found or _OWNER_UID not in content:
            return found
        uid, words = self.labels().get(OWNER_UID), self.annotations().get(OWNER, "").split(" ", 2)
        if not uid or len(words) < 3:
            return None
        namespace, name = split_key(words[2])
        return {
            "apiVersion": words[0],
            "kind": words[1],
            "namespace": namespace,
            "name": name,
            "uid": uid,
            "member": self.annotations().get(OWNER_MEMBER, ""),
        }

    def identity_only(self) -> "Entry":
        """A copy without the content, for remembering a state that will never be read."""
        return msgspec.structs.replace(self, _json=b"", _managed=b"")

    def has_content_of(self, other: "Entry") -> bool:
        return self.json() == other.json()


class Page(msgspec.Struct):
    entries: list[Entry]
    resource_version: str
    next: str


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    resource_version: str = ""
    entry: Entry | None = None  # Not for a BOOKMARK or an ERROR.
    status: bytes = b""  # What an ERROR holds.


class _Identity(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    managed_fields: Raw = Raw()


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class _ListBody(msgspec.Struct):
    metadata: _ListMetadata
    items: list[Fields] | None = None


class _Line(msgspec.Struct, gc=False):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: Fields


_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_identity = msgspec.json.Decoder(_Identity).decode
_decode_list = msgspec.json.Decoder(_ListBody).decode
_decode_line = msgspec.json.Decoder(_Line).decode
_encode = msgspec.json.Encoder().encode

# The encoder never writes that space, so no stored object can start like this.
_UNREADABLE = b'{ "unreadable":'
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes.
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[{]}')
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


def version_number(resource_version: str) -> int:
    """Versions that are not numbers become negative, and can only be compared for equality."""
    if resource_version.isdecimal() and len(resource_version) < 20:  # Messages hold 64 bits.
        return int(resource_version)
    return -1 - zlib.crc32(resource_version.encode())


class Parser:
    """Turns the server's answers about one kind into entries, or raises `Unreadable`."""

    def __init__(self, resource: ResourceType, operator: str = "") -> None:
        """`managedFields` are kept for objects that a manager whose name starts so has applied."""
        ours = rb'"manager":"%b[^"]*",%b' % (re.escape(operator).encode(), _APPLY)
        self._our_apply = re.compile(ours) if operator else None
        # List items of built-in kinds and metadata-only objects do not carry their own.
        self._type = {
            "apiVersion": Raw(_encode(resource.api_version)),
            "kind": Raw(_encode(resource.kind)),
        }

    def object(self, body: bytes) -> Entry:
        fields = _decode_deep(_decode_fields, body)
        return self._entry(fields, _identity_of(fields))

    def page(self, body: bytes) -> Page:
        page = _decode_deep(_decode_list, body)
        entries = [self._item(item) for item in page.items or ()]
        return Page(entries, page.metadata.resource_version, page.metadata.next)

    def page_in_steps(self, body: bytes) -> Generator[None, None, Page]:
        """As `page`, with a yield before each object."""
        page, entries = _decode_deep(_decode_list, body), []
        for item in page.items or ():
            yield
            entries.append(self._item(item))
        return Page(entries, page.metadata.resource_version, page.metadata.next)

    def event(self, line: bytes) -> WatchEvent:
        event = _decode_deep(_decode_line, line)
        if event.type == "ERROR":
            return WatchEvent(event.type, status=_encode(event.object))
        identity = _identity_of(event.object)
        if event.type == "BOOKMARK":
            return WatchEvent(event.type, identity.resource_version)
        entry = self._entry(event.object, identity)
        return WatchEvent(event.type, identity.resource_version, entry)

    def _item(self, fields: Fields) -> Entry:
        entry = self._entry(fields, _identity_of(fields))
        if not entry.key:
            raise Unreadable("an item of a list has no name")
        return entry

    def _entry(self, fields: Fields, identity: _Identity) -> Entry:
        managed = b""
        if len(identity.managed_fields):
            if self._our_apply and self._our_apply.search(identity.managed_fields):
                managed = bytes(identity.managed_fields)
            metadata = _decode_fields(fields["metadata"])
            del metadata["managedFields"]
            fields["metadata"] = Raw(_encode(metadata))
        # Always first, so that a list and a watch give the same bytes for the same state.
        fields = {**self._type, **fields, **self._type}
        # The encoder's buffer has room to spare, which a cache must not keep.
        raw = bytes(memoryview(_encode(fields)))
        if len(raw) > MAX_OBJECT_BYTES:
            raw = self._stub(fields, f"it is larger than {MAX_OBJECT_BYTES >> 20} MiB")
        elif _is_too_deep(raw):
            raw = self._stub(fields, f"it is nested more than {MAX_DEPTH} levels deep")
        return Entry(
            f"{identity.namespace}/{identity.name}" if identity.namespace else identity.name,
            identity.uid,
            version_number(identity.resource_version),
            identity.generation,
            identity.deletion_timestamp is not None,
            raw,
            (),
            managed,
        )

    def _stub(self, fields: Fields, reason: str) -> bytes:
        rest = _encode({**self._type, "metadata": fields["metadata"]})
        return _UNREADABLE + _encode(reason) + b"," + rest[1:]


def _identity_of(fields: Fields) -> _Identity:
    return _decode_deep(_decode_identity, fields.get("metadata", b"{}"))


def _decode_deep(decoder: Callable[[bytes], T], body: bytes | Raw) -> T:
    try:
        try:
            return decoder(body)
        except RecursionError:
            return decoder(_prune(bytes(body)))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable(str(error)) from None


def _is_too_deep(raw: bytes) -> bool:
    """Measured, because where a decoder gives up depends on the Python and on its stack."""
    if len(raw) <= 2 * MAX_DEPTH or raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH:
        return False
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = unescaped.translate(_DEPTH_STEPS, _NOT_STRUCTURE).split(b'"')[::2]
    return max(accumulate(memoryview(b"".join(outside_strings)).cast("b"))) > MAX_DEPTH


def _prune(body: bytes) -> bytes:
    """Cut out what lies too deep, without recursion, so that the rest can be decoded."""
    limit = MAX_DEPTH + 3  # Still too deep, even inside the two levels of a list.
    parts, depth, kept_from = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token.lastindex == 1:
            depth += 1
            if depth == limit + 1:
                parts += [body[kept_from : token.start()], b"null"]
        elif token.lastindex == 2:
            depth -= 1
            if depth == limit:
                kept_from = token.end()
    return b"".join([*parts, body[kept_from:]])
