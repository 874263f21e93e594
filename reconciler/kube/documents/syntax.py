"""PyYAML's parser, widened to the syntax that go-yaml, which kubectl uses, also accepts.

It is the parser in Python, not the one in C: that is not always installed, and cannot be adjusted.
"""

# PyYAML's scanner has no annotations.
# mypy: allow-untyped-calls

import contextlib
from collections.abc import Iterator
from typing import Any

import yaml

UNTAGGED = "?"  # The tag of an unquoted scalar, whose type depends on how it is spelled.
TEXT = "tag:yaml.org,2002:str"


class KubectlLoader(yaml.BaseLoader):
    """PyYAML decides by `peek`, but takes the text by `prefix`.

    So showing it one character for another changes where a token ends, and never what it holds.
    """

    ESCAPE_REPLACEMENTS = yaml.BaseLoader.ESCAPE_REPLACEMENTS | {"'": "'"}  # type: ignore[misc]
    _spaces = ""
    _spaces_from_column = 0
    _in_bare_word = False

    def peek(self, index: int = 0) -> Any:
        character = super().peek(index)
        if character in self._spaces and self.column + index >= self._spaces_from_column:
            return " "
        if character == ":" and self._in_bare_word and super().peek(index + 1) in ",]}":
            return "x"  # To Go, `[a:]` holds the text "a:", and no mapping.
        return character

    @contextlib.contextmanager
    def _seeing_as_spaces(self, characters: str, *, from_column: int = 0) -> Iterator[None]:
        self._spaces, self._spaces_from_column = characters, from_column
        yield
        self._spaces = ""

    def scan_to_next_token(self) -> None:
        """A tab may stand between tokens, but not where it would count as indentation."""
        super().scan_to_next_token()
        while self.peek() == "\t" and (self.flow_level or not self.allow_simple_key):
            self.forward()
            super().scan_to_next_token()

    def scan_plain(self) -> Any:
        self._in_bare_word = True
        with self._seeing_as_spaces("\t", from_column=0 if self.flow_level else self.indent + 1):
            token = super().scan_plain()
        self._in_bare_word = False
        return token

    def scan_tag(self) -> Any:
        with self._seeing_as_spaces("\t"):
            return super().scan_tag()

    def scan_block_scalar_indicators(self, start_mark: yaml.Mark) -> Any:
        with self._seeing_as_spaces("\t#"):
            return super().scan_block_scalar_indicators(start_mark)

    def scan_block_scalar_ignored_line(self, start_mark: yaml.Mark) -> None:
        with self._seeing_as_spaces("\t"):
            super().scan_block_scalar_ignored_line(start_mark)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # A name may be used again, and the last counts.
        if isinstance(event, yaml.ScalarEvent) and event.tag in (None, "!"):
            event.tag = TEXT if event.tag or event.style else UNTAGGED
        return super().compose_node(parent, index)
