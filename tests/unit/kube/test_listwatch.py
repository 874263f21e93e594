"""The reading of a watch's stream."""

import pytest

from reconciler.kube.listwatch import Lines


@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_lines_come_out_whole_however_the_stream_is_cut(size):
    stream, lines = b"first\n\nsecond line\nunfinished", Lines()
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert [line for one in chunks for line in lines.feed(one)] == [b"first", b"", b"second line"]
