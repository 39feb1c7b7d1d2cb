"""The names in a file are those of schema.json, and none is a private name of the code.

A difference from schema.json is a change of the format. If a release has written that version,
raise it and add a migration. Then run this file to write schema.json again.
"""

import json
from dataclasses import dataclass, fields, replace
from inspect import isabstract
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from cases import targets_for
from numpy.testing import assert_array_equal

import lapmcm
from lapmcm import LapRLS, load, save
from lapmcm._inputs import CellFormat, Column
from lapmcm.fitting import fit_of
from lapmcm.kernels import OutOfSample
from lapmcm.postprocessing import Decoder
from lapmcm.saving._objects import find_classes, get_parameter_names, merge_class_schemas
from lapmcm.saving._schema import FORMAT_VERSION, RECORD_SCHEMAS

SCHEMA_PATH = Path(__file__).with_name("schema.json")
FORMATS = Path(__file__).with_name("formats")


def describe_schema():
    """Return the sorted names of each class's attributes and fields, and each record's fields."""
    description = {"version": FORMAT_VERSION}
    for name, cls in sorted(find_classes().items()):
        if ":" not in name and not isabstract(cls):
            schema = merge_class_schemas(cls)
            attributes = {*get_parameter_names(cls), *schema.required, *schema.optional}
            description[f"attributes of class {name}"] = sorted(attributes)
            description[f"fields of class {name}"] = sorted(schema.fields)
    for name, schema in sorted(RECORD_SCHEMAS.items()):
        description[f"fields of record {name}"] = sorted(schema.fields)
    return description


def iterate_json_objects(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from iterate_json_objects(child)


def assert_only_schema_names(path):
    schema = json.loads(SCHEMA_PATH.read_text())
    with ZipFile(path) as archive:
        manifest = json.loads(archive.read("lapmcm.json"))
    for node in iterate_json_objects(manifest):
        assert not [key for key in node if key.startswith("_")]
        assert "absent" not in node
        if "record" in node:
            assert sorted(node["fields"]) == schema[f"fields of record {node['record']}"]
        elif "class" in node and not node["class"].startswith("user_code:"):
            for section in ("attributes", "fields"):
                assert {*node.get(section, ())} <= {*schema[f"{section} of class {node['class']}"]}


def iterate_subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


def test_schema_is_pinned():
    assert describe_schema() == json.loads(SCHEMA_PATH.read_text())


def test_schema_names_only_public_classes():
    modules = ("graph", "kernels", "model_selection", "problems", "solvers")
    public_names = {name for module in modules for name in getattr(lapmcm, module).__all__}
    class_names = {key.split()[-1] for key in describe_schema() if " of class " in key}
    assert class_names <= {*public_names, *lapmcm.__all__}
    assert all(name.islower() for name in RECORD_SCHEMAS)


def test_new_file_has_no_private_name(model, blobs, tmp_path):
    save(model.fit(blobs[0], targets_for(model, blobs[2])), tmp_path / "model")
    assert_only_schema_names(tmp_path / "model")


def test_migrated_files_have_no_private_name(tmp_path):
    paths = {*FORMATS.glob("2-e5ddf64/*.lapmcm"), *FORMATS.glob("1-5ba5f02/*.lapmcm")}
    paths.remove(FORMATS / "2-e5ddf64" / "user-learner.lapmcm")  # Its class is not defined here.
    for path in paths:
        save(load(path), tmp_path / "model")
        assert_only_schema_names(tmp_path / "model")


def test_records_cover_their_classes():
    for schema in RECORD_SCHEMAS.values():
        attributes = [*schema.fields.values(), *schema.transient]
        assert sorted(attributes) == sorted(field.name for field in fields(schema.python_class))
    bases = (CellFormat, Column, Decoder, OutOfSample)
    subclasses = {cls for base in bases for cls in iterate_subclasses(base)}
    package_classes = {cls for cls in subclasses if cls.__module__.startswith("lapmcm.")}
    assert package_classes <= {schema.python_class for schema in RECORD_SCHEMAS.values()}


@pytest.fixture
def fitted(blobs):
    return LapRLS().fit(blobs[0], blobs[2])


def test_rename_changes_only_the_mapping(fitted, tmp_path, monkeypatch):
    @dataclass
    class RenamedIndex:
        length: int
        row_labels: object
        node_labels: object

    save(fitted, tmp_path / "model")
    save(load(tmp_path / "model"), tmp_path / "before")
    mapping = {"row_count": "length", "row_names": "row_labels", "node_names": "node_labels"}
    schema = replace(RECORD_SCHEMAS["row_index"], python_class=RenamedIndex, fields=mapping)
    monkeypatch.setitem(RECORD_SCHEMAS, "row_index", schema)
    loaded = load(tmp_path / "model")
    assert fit_of(loaded).inputs.dataset.order == RenamedIndex(90, None, None)
    save(loaded, tmp_path / "after")
    with ZipFile(tmp_path / "before") as before, ZipFile(tmp_path / "after") as after:
        assert before.read("lapmcm.json") == after.read("lapmcm.json")


@pytest.mark.parametrize("name", ["extra", "extra_", "_extra"])
@pytest.mark.parametrize("get_owner", [lambda model: model, lambda model: model.graph_, fit_of])
def test_undeclared_attribute_is_an_error(fitted, get_owner, name, tmp_path):
    vars(owner := get_owner(fitted))[name] = 1
    with pytest.raises(TypeError, match=rf"\['{name}'\] of {type(owner).__name__}"):
        save(fitted, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_undeclared_callable_class_is_an_error(fitted, tmp_path, monkeypatch):
    monkeypatch.delitem(RECORD_SCHEMAS, "decoder")
    with pytest.raises(TypeError, match=r"cannot keep the lapmcm\S+ in model\.fit\.decoder"):
        save(fitted, tmp_path / "model")


class AnnotatedLearner(LapRLS):
    pass


def test_user_subclass_keeps_further_attributes(blobs, reloaded):
    model = AnnotatedLearner().fit(blobs[0], blobs[2])
    further = {"_history": np.arange(3), "output_config": "unrelated to the field of that name"}
    vars(model).update(further)
    loaded = reloaded(model)
    for name, expected in further.items():
        assert_array_equal(getattr(loaded, name), expected)


if __name__ == "__main__":
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in describe_schema().items())
    SCHEMA_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
