import itertools
import shutil
import tempfile
from pathlib import Path

import pytest

from cluster.operations import oncall


@pytest.fixture
def short_folder():
    """pytest's own are too long for the path of a unix socket."""
    folder = Path(tempfile.mkdtemp(prefix="ops-"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def observe(short_folder, lab):
    numbers = itertools.count()

    def start(*flags, source=oncall.SOURCE, **options):
        return oncall.observe(lab, short_folder / f"c{next(numbers)}", source, *flags, **options)

    return start
