"""What the `shake` fixture gives."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.errors import SetupError
from reconciler.testing.cluster import ControlPlane
from reconciler.testing.shaking.playing import Story
from reconciler.testing.shaking.shaker import FAULTS, Shaker, check_faults, check_story
from reconciler.testing.shaking.stage import staged

if TYPE_CHECKING:
    import pytest


class Shake:
    """The type of the `shake` fixture."""

    def __init__(self, plane: ControlPlane, config: "pytest.Config") -> None:
        self._plane, self._config = plane, config

    def __call__(
        self,
        target: str | Path,
        story: Story,
        *,
        faults: Iterable[str] = FAULTS,
        ignore: Iterable[str] = (),
        only: str | None = None,
        env: Mapping[str, str] | None = None,
        ready_workloads: bool = True,
    ) -> None:
        """Raises AssertionError if a fault changes the outcome of a step."""
        __tracebackhide__ = True
        kinds, ignored = ([it] if isinstance(it, str) else list(it) for it in (faults, ignore))
        check_story(story)
        check_faults(kinds)
        try:
            with staged(self._plane, str(target), env or {}, ready_workloads) as stage:
                report = Shaker(stage, story, ignored, self._show_progress).shake(kinds, only)
        except SetupError as error:
            raise AssertionError(str(error)) from None
        finally:
            self._show("")
        if report.findings:
            raise AssertionError("\n" + report.text("only={}"))
        for note in report.notes():
            warnings.warn(note, stacklevel=2)

    def _show_progress(self, ended: int, planned: int) -> None:
        self._show(f" shaking: {ended} of {planned} plays")

    def _show(self, text: str) -> None:
        """Behind the cursor, which stays where pytest has left it."""
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            if sys.stderr.isatty():
                print(f"\x1b7\x1b[K{text}\x1b8", end="", file=sys.stderr, flush=True)
