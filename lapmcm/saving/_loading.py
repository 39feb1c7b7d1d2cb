"""From the JSON and the arrays of any format to a model: migrate the records, then restore them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from lapmcm._inputs import encode_features
from lapmcm.fitting import FitInputs
from lapmcm.saving._codec import Reader, Writer
from lapmcm.saving._migration_1 import migrate_from_version_1
from lapmcm.saving._migration_2 import migrate_from_version_2
from lapmcm.saving._objects import find_classes, find_public_bases, restore_object
from lapmcm.saving._record import ClassRecord, Record
from lapmcm.saving._schema import FORMAT_VERSION
from lapmcm.saving._unpacking import Unpacker
from lapmcm.saving._values import NotKept

#: For each earlier format, what converts a record to the next format.
_MIGRATIONS = {1: migrate_from_version_1, 2: migrate_from_version_2}


def restore_model(
    node: object, arrays: list[NDArray[Any]], version: int, unpacker: Unpacker
) -> object:
    """Return the object that the JSON value ``node`` stands for in format ``version``."""
    classes = find_classes()
    for source_version in range(version, FORMAT_VERSION):
        migrate = partial(_MIGRATIONS[source_version], public_bases=find_public_bases(classes))
        # The memory limit applies to each pass alone, since all decode the same values.
        reader = Reader(arrays, copy(unpacker).spend, migrate)
        writer = Writer()
        try:
            node = writer.encode(reader.decode(node), "model")
        except NotKept as refusal:
            raise ValueError(f"it holds {refusal.what} in {refusal.path}") from None
        arrays = writer.arrays
    restore = _restore_with_encoder if version == 1 else restore_object
    return Reader(arrays, unpacker.spend, partial(restore, classes=classes)).decode(node)


def _restore_with_encoder(record: Record | ClassRecord, classes: Mapping[str, type]) -> object:
    """Restore an object, and encode the training rows as a new fit would, which format 1 did not.

    This fits the current encoder, so it cannot be part of a migration.
    """
    instance = restore_object(record, classes)
    if not isinstance(instance, FitInputs) or instance.dataset.X is None:
        return instance
    X, input_format = encode_features(
        instance.estimator, instance.dataset.X, instance.dataset.format
    )
    return replace(instance, dataset=replace(instance.dataset, X=X, format=input_format))
