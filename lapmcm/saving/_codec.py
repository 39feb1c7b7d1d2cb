"""From a model to JSON values and plain arrays, and back."""

from collections.abc import Callable, Mapping, Sized
from math import isfinite
from types import GeneratorType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lapmcm.saving._objects import create_record, find_classes, get_stored_name, is_package_member
from lapmcm.saving._placeholders import Absent
from lapmcm.saving._record import ClassRecord, Record
from lapmcm.saving._schema import SPLITTER_CLASSES
from lapmcm.saving._unpacking import choose_npy_version
from lapmcm.saving._values import KINDS, NotKept, kind_of, unboxed_times

_SPARSE = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
#: Sparse matrices are stored as CSR. These formats are restored, since code may read their arrays.
_OTHER_FORMATS = ("csc", "coo")
_RANDOM_STATE_BYTES = 3000
_TIMESTAMP_BYTES = 150
_BYTES_PER_ITEM = 8


class Writer:
    """Turns values into JSON, and collects their arrays, each only once."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._array_indices: dict[int, int] = {}
        self._enclosing: set[int] = set()

    def encode(self, value: Any, path: str = "") -> Any:
        """Return a value's JSON, or raise :class:`NotKept` with ``path`` added to its location."""
        try:
            if id(value) in self._enclosing:
                raise NotKept(f"a {type(value).__name__} that holds itself")
            self._enclosing.add(id(value))
            node = self._encode_value(value)
        except NotKept as refusal:
            refusal.path = path + refusal.path
            raise
        self._enclosing.remove(id(value))
        return node

    def _encode_value(self, value: Any) -> Any:
        # A subclass from elsewhere, such as an enum or a named tuple, is more than its base.
        if type(value).__module__.partition(".")[0] not in ("builtins", "numpy", "lapmcm"):
            return self._encode_object(value)
        match value:
            case np.generic() if not value.dtype.hasobject:
                return {"scalar": self.encode(np.asarray(value))}
            case float() if not isfinite(value):
                return {"float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case bytes():
                return {"bytes": value.hex()}
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case Mapping():
                pairs = value.items()
                return {"dict": [[self.encode(k), self.encode(v, f"[{k!r}]")] for k, v in pairs]}
            case np.ndarray() if not kind_of(value):
                return self._encode_array(value)
            case np.random.RandomState():
                return {"random_state": self.encode(value.get_state())}
            case Absent(name, None):
                return {"absent": name}
            case Absent(_, record):
                return self.encode(record)
            case Record(name, fields):
                return {"record": name, "fields": self._encode_members(fields)}
            case ClassRecord(name, attributes, fields):
                node = {"class": name, "attributes": self._encode_members(attributes)}
                return node | {"fields": self._encode_members(fields)} if fields else node
        return self._encode_object(value)

    def _encode_array(self, array: NDArray[Any]) -> Any:
        if not array.dtype.hasobject:
            if choose_npy_version(array) is None:
                raise NotKept(f"a structured array of {len(array.dtype.names or ())} fields")
            return {"array": self._add_array(array)}
        if (times := unboxed_times(array)) is not None:
            return {"timestamps": self.encode(times)}
        kind = "strings" if array.dtype.kind == "T" else "objects"
        return {kind: self.encode(list(array.flat)), "shape": array.shape}

    def _encode_object(self, value: Any) -> Any:
        if kind := kind_of(value):
            return {kind: self.encode(list(KINDS[kind].parts(value)))}
        if (record := create_record(value)) is not None:
            return self.encode(record)
        if sparse.issparse(value):
            rows = value.tocsr()
            parts = self.encode([rows.data, rows.indices, rows.indptr])
            kind = "csr_matrix" if sparse.isspmatrix(value) else "csr_array"
            layout = {"format": value.format} if value.format in _OTHER_FORMATS else {}
            return {kind: parts, "shape": [int(size) for size in rows.shape], **layout}
        if isinstance(value, type) and issubclass(value, SPLITTER_CLASSES):
            return {"splitter": get_stored_name(value)}  # A repeated splitter holds this.
        # A callable object of this package is state that the schema lacks, and no user's function.
        is_function = callable(value) and not is_package_member(type(value))
        if is_function or isinstance(value, GeneratorType):
            definition = value if hasattr(value, "__qualname__") else type(value)
            return {"absent": get_stored_name(definition)}
        raise NotKept(f"the {type(value).__module__}.{type(value).__qualname__}")

    def _encode_members(self, members: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value, f".{name}") for name, value in members.items()}

    def _add_array(self, array: NDArray[Any]) -> int:
        if id(array) not in self._array_indices:
            self._array_indices[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._array_indices[id(array)]


class Reader:
    """Turns JSON back into values. It hands each record to ``convert``, the innermost first."""

    def __init__(
        self,
        arrays: list[NDArray[Any]],
        spend: Callable[[int], None],
        convert: Callable[[Record | ClassRecord], object],
    ) -> None:
        self._arrays = arrays
        self._spend = spend
        self._convert = convert

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"float": text}:
                return float(text)
            case {"bytes": text}:
                return bytes.fromhex(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)} if all(isinstance(pair, list) for pair in pairs):
                return dict(self.decode(pairs))
            case {"objects": list(items), "shape": shape}:
                return np.fromiter(self.decode(items), object).reshape(shape)
            case {"strings": list(items), "shape": shape}:
                return np.fromiter(self.decode(items), object).astype("T").reshape(shape)
            case {"timestamps": index}:
                self._spend(_TIMESTAMP_BYTES * len(times := self.decode(index)))
                return np.array(times.astype(object))
            case {"array": index}:
                return self._arrays[index]
            case {"random_state": state}:
                self._spend(_RANDOM_STATE_BYTES)
                random = np.random.RandomState()
                random.set_state(self.decode(state))
                return random
            case {"splitter": name}:
                return find_classes(SPLITTER_CLASSES).get(name, Absent(name))
            case {"absent": name}:
                return Absent(name)
            case {"record": str(name), "fields": fields}:
                return self._convert(Record(name, self._decode_members(fields)))
            case {"class": str(name), "attributes": attributes}:
                attributes = self._decode_members(attributes)
                fields = self._decode_members(node.get("fields", {}))
                return self._convert(ClassRecord(name, attributes, fields))
            case {"shape": shape} if kinds := node.keys() & _SPARSE.keys():
                (kind,) = kinds
                values, indices, starts = self.decode(node[kind])
                self._spend(values.nbytes + indices.nbytes + starts.nbytes)  # SciPy may copy them.
                matrix = _SPARSE[kind]((values, indices, starts), shape=tuple(shape))
                matrix.check_format(full_check=True)  # SciPy's loops trust the indices.
                if node.get("format") in _OTHER_FORMATS:
                    self._spend(_BYTES_PER_ITEM * (matrix.shape[-1] + 3 * matrix.nnz))
                    return matrix.asformat(node["format"])
                return matrix
            case dict() if kinds := node.keys() & KINDS.keys():
                (kind,) = kinds
                parts = self.decode(node[kind])
                self._spend(sum(map(_estimate_byte_count, parts)))  # The value may copy its parts.
                return KINDS[kind].build(*parts)
        raise ValueError(f"unknown value {str(node)[:60]}")

    def _decode_members(self, members: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(member) for name, member in members.items()}


def _estimate_byte_count(part: Any) -> int:
    """Return about how many bytes a copy takes, where a range counts as written out."""
    if isinstance(part, np.ndarray):
        return part.nbytes
    if isinstance(part, list):
        return sum(map(_estimate_byte_count, part))
    return _BYTES_PER_ITEM * len(part) if isinstance(part, Sized) else 0
