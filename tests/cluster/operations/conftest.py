import itertools

import pytest

from cluster.operations import oncall


@pytest.fixture
def observe(temp, lab):
    numbers = itertools.count()

    def start(*flags, source=oncall.SOURCE, **options):
        return oncall.observe(lab, temp / f"c{next(numbers)}", source, *flags, **options)

    return start
