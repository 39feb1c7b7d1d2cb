import io
import json
import os
import pickle
import tracemalloc
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone

from lapmcm import LapRLS, load, save
from lapmcm.saving import _file


@pytest.fixture
def path(blobs, tmp_path):
    save(LapRLS().fit(blobs[0], blobs[2]), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, name, change, packing=ZIP_STORED):
    with ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with ZipFile(path, "w", packing) as archive:
        for each, content in members.items():
            archive.writestr(each, change(content) if each == name else content)


def with_fields(**fields):
    return lambda manifest: json.dumps(json.loads(manifest) | fields)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file(path, failure, monkeypatch):
    def fail(*arguments, **options):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(_file, "write_array", fail)
    with pytest.raises(type(failure)):
        save(load(path), path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions, and restricts links")
def test_overwriting_keeps_links_and_permissions(path):
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    save(load(path).set_params(tol=0.5), str(link))
    assert load(path).tol == 0.5
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_missing_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        save(load(path), path.parent / "nowhere" / "model")


def test_a_file_cut_anywhere_is_reported(path):
    whole = path.read_bytes()
    for length in [0, 1, 3, *range(4, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


def test_a_changed_byte_is_reported_or_harmless(path, blobs):
    whole, expected, n_reported = path.read_bytes(), load(path).decision_function(blobs[0]), 0
    for position in range(0, len(whole), 41):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x15]) + whole[position + 1 :])
        try:
            assert_array_equal(load(path).decision_function(blobs[0]), expected)
        except ValueError as error:
            assert "damaged" in str(error) or "not a lapmcm model" in str(error)
            n_reported += 1
    assert n_reported > 0.8 * len(whole) / 41


@pytest.mark.parametrize(
    "write",
    [pickle.dump, lambda _, file: np.savez(file, [1]), lambda _, file: file.write(b"a,b\n1,2\n")],
)
def test_a_foreign_file_is_reported(path, write):
    model = load(path)
    with path.open("wb") as file:
        write(model, file)
    with pytest.raises(ValueError, match="not a lapmcm model"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, "lapmcm.json", with_fields(version=_file.FORMAT_VERSION + 1, model="unknown"))
    with pytest.raises(ValueError, match=r"newer lapmcm.*Upgrade"):
        load(path)


def test_a_file_can_neither_unpickle_nor_import(path, monkeypatch):
    (path.parent / "bystander.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(path.parent)
    rewrite(path, "lapmcm.json", with_fields(model={"class": "bystander:Model", "attributes": {}}))
    with pytest.raises(ValueError, match="Import that class"):
        load(path)
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    rewrite(path, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def edited(change, section="attributes"):
    def edit(manifest):
        manifest = json.loads(manifest)
        change(manifest["model"][section])
        return json.dumps(manifest)

    return edit


def header(**fields):
    npy.write_array_header_1_0(file := io.BytesIO(), {"fortran_order": False, **fields})
    return lambda _: file.getvalue()


def set_shape(attributes):
    attributes["graph_"]["attributes"]["adjacency"]["shape"] = [90, 10**30]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *(
            ("lapmcm.json", edited(lambda attributes, name=name: attributes.pop(name)))
            for name in ("dual_coef_", "classes_", "gamma_a", "result_")
        ),
        *(
            ("lapmcm.json", edited(change, "fields"))
            for change in (
                lambda fields: fields.pop("fit"),
                lambda fields: fields.update(unknown=1),
                lambda fields: fields["fit"].update(record="unknown"),
                lambda fields: fields["fit"]["fields"].pop("labels"),
                lambda fields: fields["fit"]["fields"].update(unknown=1),
            )
        ),
        ("lapmcm.json", with_fields(version=0)),
        ("lapmcm.json", edited(lambda each: each.update(dual_coef_=each["labeled_"]))),
        ("lapmcm.json", edited(lambda each: each.update(X_fit_=3))),
        ("lapmcm.json", edited(lambda each: each.update(tol={"tuple": each["dual_coef_"]}))),
        ("lapmcm.json", edited(lambda each: each.update(tol={"float": 10**400}))),
        ("lapmcm.json", edited(set_shape)),
        ("lapmcm.json", with_fields(n_arrays=10**30)),
        ("0.npy", header(descr="<f8", shape=(10**15,))),
        ("0.npy", header(descr="<f8", shape=(10**30, 0))),
    ],
)
def test_an_edited_file_is_reported(path, name, change):
    rewrite(path, name, change)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("name", "content"), [("0.npy", (b"\0", 10**8)), ("lapmcm.json", (b"[],", 10**6))]
)
def test_a_small_file_cannot_take_much_memory(path, name, content):
    rewrite(path, name, lambda _: b"[" + content[0] * content[1] + b"0]", ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(ValueError, match="unpacks to far more"):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_a_file_that_was_zipped_anew_opens(path):
    rewrite(path, "", None, ZIP_DEFLATED)
    assert load(path).result_.status == "optimal"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_only_a_file_is_replaced(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    for taken in (pipe, path.parent):
        with pytest.raises(OSError, match="Name a file"):
            save(load(path), taken)
    assert pipe.is_fifo()


def test_metadata_requests_are_kept(path, blobs):
    with config_context(enable_metadata_routing=True):
        save(load(path).set_fit_request(adjacency="links", sample_weight=True), path)
        requests = clone(load(path)).fit(blobs[0], blobs[2]).get_metadata_routing().fit.requests
    assert requests == {
        "adjacency": "links",
        "sample_weight": True,
        "views": None,
        "node_data": None,
    }


def copy_with_attributes(source, path, **attributes):
    path.write_bytes((Path(__file__).with_name("formats") / source).read_bytes())
    rewrite(path, "lapmcm.json", edited(lambda existing: existing.update(attributes)))
    return path


def test_metadata_requests_of_earlier_formats(blobs, tmp_path):
    path = tmp_path / "model"
    requests = {"dict": [["fit", {"dict": [["adjacency", "links"]]}]]}
    model = load(copy_with_attributes("2-e5ddf64/LapRLS.lapmcm", path, _metadata_request=requests))
    assert model.get_metadata_routing().fit.requests["adjacency"] == "links"
    lost = {"absent": "sklearn.utils._metadata_requests:MetadataRequest"}
    model = load(copy_with_attributes("1-5ba5f02/LapRLS.lapmcm", path, _metadata_request=lost))
    assert clone(model).fit(blobs[0], blobs[2]).result_.status == "optimal"


@pytest.mark.parametrize("directory", ["1-cbf1cee", "2-e5ddf64"])
def test_user_attribute_in_earlier_format_is_loaded(directory, tmp_path):
    path = copy_with_attributes(f"{directory}/LapRLS.lapmcm", tmp_path / "model", note="March")
    assert load(path).note == "March"
