"""Text from a CRD as Python's source, where it can never be anything but text."""


def quoted(text: str) -> str:
    return '"' + _escaped(text).replace('"', '\\"') + '"'


def docstring(text: str) -> list[str]:
    """Its lines, indented for the body of a class."""
    lines = [_escaped(line.rstrip()) for line in text.strip().split("\n")]
    if lines == [""]:
        return []
    body = "\n".join(lines).replace('"""', '\\"\\"\\"')
    is_one_line = len(lines) == 1 and not body.endswith('"')
    closed = f'"""{body}"""' if is_one_line else f'"""{body}\n"""'
    return [line and f"    {line}" for line in closed.split("\n")]


def _escaped(text: str) -> str:
    if text.isprintable():
        return text.replace("\\", "\\\\")
    return "".join(it if it.isprintable() and it != "\\" else repr(it)[1:-1] for it in text)
