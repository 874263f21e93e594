"""Tracebacks that show the user's code and leave out the runtime's, unless the bug is there."""

import traceback
from importlib.util import find_spec

# Found by import, because in a checkout the worker program lies beside the package.
_OURS = tuple(
    spec.origin.removesuffix("__init__.py")
    for name in ("api", "kube", "objects", "routes", "run", "typed", "workloads", "workers")
    if (spec := find_spec(f"reconciler.{name}")) and spec.origin
)
_PYTHONS = traceback.__file__.removesuffix("traceback.py")
# We never refuse a call or pass on a failure with one of these.
_BUGS = (LookupError, AttributeError, AssertionError, NameError, TypeError)


def is_plumbing(filename: str) -> bool:
    # "<string>" is generated code, such as the __init__ of a dataclass.
    is_pythons = filename.startswith(("<frozen importlib", "<string>"))
    return is_pythons or filename.endswith("importlib/__init__.py") or filename.startswith(_OURS)


def is_library(filename: str) -> bool:
    """Python's own modules and the official client, through which a handler's call may pass."""
    is_pythons = filename.startswith(_PYTHONS) and "-packages" not in filename
    return (
        is_pythons
        or filename.startswith("<")
        or "-packages/kubernetes/" in filename
        or "-packages/pydantic/" in filename
    )


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not is_plumbing(frame.filename)]


def is_raised_by_us(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return bool(frames) and frames[-1].filename.startswith(_OURS)


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    is_our_bug = isinstance(error, _BUGS) and is_raised_by_us(error)
    links = [report]
    while links:
        link = links.pop()
        kept = [frame for frame in link.stack if not is_plumbing(frame.filename)]
        if link is not report or not is_our_bug:
            link.stack = traceback.StackSummary.from_list(kept)
        links += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))
    return "".join(report.format()).rstrip()
