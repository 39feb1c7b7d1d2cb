"""Reading an archive's members, at a cost that the size of the file bounds."""

import json
from io import BytesIO
from math import prod
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from numpy.lib import format as npy
from numpy.typing import NDArray

from lapmcm._utils import require_memory

#: A file may unpack to this many bytes, and this many times its size. Those of save stay far below.
_ALLOWANCE, _GROWTH = 2**26, 40
#: What Python takes for a list or a dict, and for an entry of one.
_BYTES_PER_CONTAINER, _BYTES_PER_ENTRY = 160, 24
#: The longest .npy header, which lists a structured array's fields. It bounds the cost of parsing.
MAX_HEADER_BYTES = 2**18
#: An upper bound on what NumPy appends to a header.
_HEADER_PADDING_BYTES = 256


def choose_npy_version(array: NDArray[Any]) -> tuple[int, int] | None:
    """Return the oldest .npy version that holds the array, or None if its header is too long."""
    if array.dtype.names is None:
        return 1, 0
    header = repr(npy.header_data_from_array_1_0(array))
    byte_count = len(header.encode()) + _HEADER_PADDING_BYTES
    if byte_count > MAX_HEADER_BYTES:
        return None
    if max(map(ord, header)) > 0xFF:  # Versions 1 and 2 encode the header in Latin-1.
        return 3, 0
    return (1, 0) if byte_count < 2**16 else (2, 0)


def packing(text: bytes) -> int:
    """Return the ZIP method. Large JSON is not deflated, or it might exceed the limit on growth."""
    return ZIP_DEFLATED if len(text) + _parsed_size(text) < _ALLOWANCE / 2 else ZIP_STORED


def _parsed_size(text: bytes) -> int:
    containers = text.count(b"[") + text.count(b"{")
    return _BYTES_PER_CONTAINER * containers + _BYTES_PER_ENTRY * text.count(b",")


class Unpacker:
    """Reads members, and raises :class:`ValueError` before they exceed the memory allowed."""

    def __init__(self, archive: ZipFile, file_size: int) -> None:
        self._archive, self._left = archive, _ALLOWANCE + _GROWTH * file_size

    def json(self, name: str) -> Any:
        text = self._read(name)
        self.spend(_parsed_size(text))
        return json.loads(text)

    def array(self, name: str) -> NDArray[Any]:
        content = self._read(name)
        member = BytesIO(content)
        is_first = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(member, max_header_size=MAX_HEADER_BYTES)
        if prod(shape) * (dtype.itemsize or 1) > len(content):
            raise ValueError(f"{name} is too short for its shape {shape}")
        return npy.read_array(
            BytesIO(content), allow_pickle=False, max_header_size=MAX_HEADER_BYTES
        )

    def spend(self, n_bytes: int) -> None:
        """Count bytes that are about to be allocated."""
        self._left -= n_bytes
        if self._left < 0:
            raise ValueError("it unpacks to far more than a model in a file of its size")
        require_memory(n_bytes / 4, "Loading this model", "Free some, or load a compressed model.")

    def _read(self, name: str) -> bytes:
        """Reading a member whole compares its checksum before any of it is parsed."""
        entry = self._archive.getinfo(name)
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError(f"{name} is packed by another method than deflate")
        self.spend(entry.file_size)
        with self._archive.open(entry) as member:
            return member.read(entry.file_size + 1)  # Bounded, since the stated size may be false.
