"""Installed as `sitecustomize`: each process keeps a file that says how much it holds."""

import gc
import os
import sys
import threading
import time
import types
from pathlib import Path

_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)


def _references():
    """Those within the core, in a dispatcher. In a worker, every tracked object."""
    gc.collect()
    everything = gc.get_objects()
    core = sys.modules.get("reconciler.core.engine")
    if core is None:
        return len(everything)
    pending = [one for one in everything if type(one) is core.Engine]
    seen, count = {}, 0
    while pending:
        one = pending.pop()
        count += 1
        if id(one) not in seen and not isinstance(one, _CODE):
            seen[id(one)] = one
            pending += gc.get_referents(one)
    return count


def _answer_requests():
    request = Path(__file__).with_name(f"{os.getpid()}.request")
    while True:
        if request.exists():
            request.with_suffix(".count").write_text(str(_references()))
            request.unlink()
        time.sleep(0.05)


threading.Thread(target=_answer_requests, daemon=True).start()
