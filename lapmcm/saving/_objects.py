"""From an object to its record and back, by the schema.

A file never causes an import, and no constructor of a class that it names is called.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np

from lapmcm.estimators import GraphEstimator, KernelLearner
from lapmcm.fitting import fit_of
from lapmcm.saving._placeholders import Absent
from lapmcm.saving._record import ClassRecord, Record
from lapmcm.saving._schema import (
    BASE_CLASSES,
    CLASS_SCHEMAS,
    MODEL_CLASSES,
    RECORD_SCHEMAS,
    ClassSchema,
)

#: A ``Pipeline`` sets this attribute on a step for the duration of its fit.
_CALLBACK_ATTRIBUTE = "_parent_callback_ctx"


def is_package_member(definition: object) -> bool:
    """Return True if a class or a function is defined in this package."""
    return (getattr(definition, "__module__", None) or "").startswith("lapmcm.")


@cache
def is_public_class(cls: type) -> bool:
    """Return True if the ``__all__`` of a package that contains the class lists it."""
    parts = cls.__module__.split(".")
    packages = (sys.modules.get(".".join(parts[:length])) for length in (1, 2))
    return is_package_member(cls) and any(
        cls.__name__ in getattr(package, "__all__", ()) and getattr(package, cls.__name__) is cls
        for package in packages
    )


def get_stored_name(definition: Any) -> str:
    """Return the name of a class or a function. Ours omit the module, so that they can move."""
    if is_package_member(definition):
        return definition.__qualname__
    return f"{getattr(definition, '__module__', None) or ''}:{definition.__qualname__}"


def find_classes(bases: Iterable[type] = BASE_CLASSES) -> dict[str, type]:
    """Return the defined subclasses that a file may name. Of two namesakes, the later one wins."""
    subclasses = (cls for base in bases for cls in _iterate_subclasses(base))
    return {get_stored_name(cls): cls for cls in subclasses if _is_stored_by_name(cls)}


def find_public_bases(classes: Mapping[str, type]) -> dict[str, str]:
    """Return for each class's name that of the first public class in its resolution order."""
    return {
        name: next((base.__name__ for base in cls.__mro__ if is_public_class(base)), name)
        for name, cls in classes.items()
    }


def merge_class_schemas(cls: type) -> ClassSchema:
    """Return the union of the schemas of a class's bases."""
    schemas = [CLASS_SCHEMAS[base] for base in cls.__mro__ if base in CLASS_SCHEMAS]
    return ClassSchema(
        required=tuple(name for schema in schemas for name in schema.required),
        optional=tuple(name for schema in schemas for name in schema.optional),
        fields={name: target for schema in schemas for name, target in schema.fields.items()},
    )


def get_parameter_names(cls: type) -> list[str]:
    """Return the names of a class's dataclass fields, which are its constructor's parameters."""
    return [field.name for field in fields(cls)] if is_dataclass(cls) else []


def create_record(instance: object) -> Record | ClassRecord | None:
    """Return an object's record, or None if the schema does not cover its class."""
    cls = type(instance)
    if isinstance(instance, BASE_CLASSES) and _is_stored_by_name(cls):
        return _create_class_record(instance)
    for name, schema in RECORD_SCHEMAS.items():
        if schema.python_class is cls:
            _check_declared(cls, vars(instance), [*schema.fields.values(), *schema.transient])
            values = {field: getattr(instance, target) for field, target in schema.fields.items()}
            return Record(name, values)
    return None


def restore_object(record: Record | ClassRecord, classes: Mapping[str, type]) -> object:
    """Return the object of a record, or a placeholder if its class is not among ``classes``."""
    if isinstance(record, ClassRecord):
        cls = classes.get(record.name)
        return Absent(record.name, record) if cls is None else _restore_instance(record, cls)
    schema = RECORD_SCHEMAS[record.name]
    if mismatches := sorted(record.fields.keys() ^ schema.fields.keys()):
        raise ValueError(f"its record {record.name} lacks or adds the fields {mismatches}")
    instance: object = object.__new__(schema.python_class)
    for field, attribute in schema.fields.items():
        object.__setattr__(instance, attribute, record.fields[field])
    for attribute, create_value in schema.transient.items():
        object.__setattr__(instance, attribute, create_value())
    return instance


def _iterate_subclasses(cls: type[object]) -> Iterator[type]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _iterate_subclasses(subclass)


def _is_stored_by_name(cls: type) -> bool:
    return not is_package_member(cls) or is_public_class(cls)


def _create_class_record(instance: object) -> ClassRecord:
    cls = type(instance)
    schema = merge_class_schemas(cls)
    attributes = dict(vars(instance))
    attributes.pop(_CALLBACK_ATTRIBUTE, None)
    values = {
        field: attributes.pop(attribute)
        for field, attribute in schema.fields.items()
        if attribute in attributes
    }
    if (requests := values.get("metadata_requests")) is not None:
        values["metadata_requests"] = requests._serialize()  # noqa: SLF001 (no public form)
    if is_package_member(cls):  # A user's subclass may have any further attributes.
        declared = [*get_parameter_names(cls), *schema.required, *schema.optional]
        _check_declared(cls, attributes, declared)
    return ClassRecord(get_stored_name(cls), attributes, values)


def _check_declared(cls: type, attributes: Iterable[str], declared: Iterable[str]) -> None:
    if undeclared := sorted(set(attributes).difference(declared)):
        raise TypeError(
            f"The file format has no field for the attributes {undeclared} of {cls.__name__}. "
            "Delete them before save, or set them on a subclass of your own."
        )


def _restore_instance(record: ClassRecord, cls: type) -> object:
    instance: Any = object.__new__(cls)
    schema = merge_class_schemas(cls)
    values = dict(record.fields)
    requests = values.pop("metadata_requests", None)
    vars(instance).update(record.attributes)
    vars(instance).update({schema.fields[field]: value for field, value in values.items()})
    if is_package_member(cls):
        _check_complete(instance, record, schema)
    if requests is not None:
        request = instance._get_metadata_request()  # noqa: SLF001 (no public form)
        vars(instance)[schema.fields["metadata_requests"]] = request
        for method, aliases in requests.items():
            for name, alias in aliases.items():
                getattr(request, method).add_request(param=name, alias=alias)
    return instance


def _check_complete(instance: object, record: ClassRecord, schema: ClassSchema) -> None:
    required = get_parameter_names(type(instance))
    is_fitted = any(name.endswith("_") for name in record.attributes)
    if is_fitted or not isinstance(instance, MODEL_CLASSES):
        required += schema.required
    has_expansion = is_fitted and isinstance(instance, KernelLearner)
    if has_expansion and "compression_" not in record.attributes:
        required += ["result_", "graph_"]
    missing = [name for name in required if name not in record.attributes]
    if is_fitted and isinstance(instance, GraphEstimator) and "fit" not in record.fields:
        missing.append("fit")
    if missing:
        raise ValueError(f"its {record.name} lacks {', '.join(missing)}")
    if is_fitted and isinstance(instance, KernelLearner):
        _check_expansion(instance)


def _check_expansion(model: KernelLearner) -> None:
    point_count = len(model.labeled_) if model.X_fit_ is None else model.X_fit_.shape[0]
    class_shape = np.shape(fit_of(model).decisions)[1:]
    expected = (point_count, *class_shape), class_shape
    actual = np.shape(model.dual_coef_), np.shape(model.intercept_)
    if actual != expected:
        raise ValueError(f"dual_coef_ and intercept_ have the shapes {actual}, not {expected}")
