"""Tracebacks that show the user's code and leave out the runtime's, unless the bug is there."""

import os
import traceback
from importlib.util import find_spec

# Found by import, because in a checkout the worker program lies beside the package.
_OURS = tuple(
    os.path.join(folder, "")
    for name in ("api", "kube", "objects", "typed", "workers")
    if (spec := find_spec(f"reconciler.{name}"))
    for folder in spec.submodule_search_locations or ()
)


def is_ours(filename: str) -> bool:
    return filename.startswith(_OURS)


def is_plumbing(filename: str) -> bool:
    # "<string>" is generated code, such as the __init__ of a dataclass.
    is_pythons = filename.startswith(("<frozen importlib", "<string>"))
    return is_pythons or filename.endswith("importlib/__init__.py") or is_ours(filename)


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not is_plumbing(frame.filename)]


def is_our_bug(error: BaseException) -> bool:
    """Raised in our code, and not of a type by which we refuse a call or pass on a failure."""
    frames = traceback.extract_tb(error.__traceback__)
    is_slip = isinstance(
        error, LookupError | AttributeError | AssertionError | NameError | TypeError
    )
    return is_slip and bool(frames) and is_ours(frames[-1].filename)


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    links = [report]
    while links:
        link = links.pop()
        kept = [frame for frame in link.stack if not is_plumbing(frame.filename)]
        if link is not report or not is_our_bug(error):
            link.stack = traceback.StackSummary.from_list(kept)
        links += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))
    return "".join(report.format()).rstrip()
