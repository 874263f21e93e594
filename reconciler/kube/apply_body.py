"""The body of a server-side apply: JSON that means the same to the server's YAML reader."""

import re

import msgspec

APPLY_PATCH = "application/apply-patch+yaml"

# As UTF-8: U+007F to U+009F, U+2028, U+2029, U+FEFF, U+FFFE and U+FFFF. JSON leaves them as they
# are, and YAML refuses them or takes them for line breaks.
_SPECIAL_IN_YAML = re.compile(
    rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\xef\xbf[\xbe\xbf]"
)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+":?')

# YAML looks only 1024 characters ahead for a key's colon, unless a "?" announces the key.
_LONG_KEY = 1000
_KEY_FOLLOWS = b"\n? "  # JSON holds no bare line break, so this can be found again.


def encode_apply(manifest: object) -> bytes:
    body = msgspec.json.encode(manifest)
    if not body.isascii() or b"\x7f" in body:
        body = _SPECIAL_IN_YAML.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), body)
    return _STRING.sub(_announce_if_long_key, body) if _may_have_long_key(body) else body


def as_json(body: bytes) -> bytes:
    """What `encode_apply` made, for a JSON reader."""
    return body.replace(_KEY_FOLLOWS, b"")


def _may_have_long_key(body: bytes) -> bool:
    """A key lies between the ends of two keys, unless it holds what looks like such an end."""
    return b'\\":' in body or max(map(len, body.split(b'":'))) >= _LONG_KEY - 2


def _announce_if_long_key(string: re.Match[bytes]) -> bytes:
    text = string[0]
    return _KEY_FOLLOWS + text if len(text) > _LONG_KEY and text.endswith(b":") else text
