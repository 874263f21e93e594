"""Compressing the JSON of objects that are much alike, with a few of them as the dictionary.

zstd would be three times as quick to compress, for the same size. But urllib3 imports
it wherever it is installed, so every process of every operator would pay for it in memory.
"""

import zlib
from collections.abc import Sequence

SAMPLES = 8
MAX_PACKED_BYTES = 2**18  # Compressing more would take several milliseconds.

_DICTIONARY_BYTES = 2**15  # Deflate looks back no further.
_NO_HEADER = -15


class Packed:
    __slots__ = ("_data", "_dictionary", "_size")

    def __init__(self, data: bytes, dictionary: bytes, size: int) -> None:
        self._data, self._dictionary, self._size = data, dictionary, size

    def __len__(self) -> int:
        """Of the JSON, once expanded."""
        return self._size

    def __bytes__(self) -> bytes:
        return zlib.decompressobj(_NO_HEADER, self._dictionary).decompress(self._data)


class Packer:
    """Its dictionary may be made of Secrets, so nothing but expanded JSON leaves the process."""

    def __init__(self, samples: Sequence[bytes]) -> None:
        self._dictionary = b"".join(one[: _DICTIONARY_BYTES // len(samples)] for one in samples)
        # Copied for each object, which is quicker than reading the dictionary again.
        # The copy is most of the cost, so its window is no larger than the dictionary needs.
        bits = min(max((len(self._dictionary) * 5 // 4).bit_length(), 12), -_NO_HEADER)
        self._primed = zlib.compressobj(3, wbits=-bits, memLevel=5, zdict=self._dictionary)

    def pack(self, content: bytes | Packed) -> bytes | Packed:
        if isinstance(content, Packed) or not 0 < len(content) <= MAX_PACKED_BYTES:
            return content
        compressor = self._primed.copy()
        data = compressor.compress(content) + compressor.flush()
        return Packed(data, self._dictionary, len(content))
