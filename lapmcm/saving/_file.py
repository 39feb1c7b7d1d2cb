"""The archive: writing it atomically, and telling what is wrong with one."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from numpy.lib.format import write_array
from sklearn.utils.validation import check_is_fitted

from lapmcm._utils import DAMAGE, __version__, fingerprint, preserve_process_state
from lapmcm.fitting import Fit, fit_of
from lapmcm.model_selection import BaseSearch
from lapmcm.saving._codec import Writer
from lapmcm.saving._loading import restore_model
from lapmcm.saving._placeholders import Absent
from lapmcm.saving._schema import FORMAT_VERSION, MODEL_CLASSES
from lapmcm.saving._unpacking import Unpacker, choose_npy_version, packing
from lapmcm.saving._values import NotKept

_MANIFEST = "lapmcm.json"
_ZIP_SIGNATURE = b"PK\x03\x04"


@preserve_process_state
def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds data and no code.

    The file appears whole or not at all: if the write fails, any earlier one stays as it was.

    It holds all parameters and fitted attributes, and so **the training rows**, their labels and
    any node data. A model from ``compress`` keeps fewer rows.

    Parameters
    ----------
    model : estimator of this package
        A ``Pipeline``, or a search over one, is refused. Save its last step, or keep the whole
        with ``joblib.dump``, whose pickles run code and may not load in other versions.
    path : str or path-like
        Used as it is. The customary suffix is ``.lapmcm``.

    Raises
    ------
    TypeError
        If the model is not one of this package's, predicts through a function of yours, or holds
        a value that would not come back. The message says which value, and where it stands. Also
        if you have set an attribute on an instance of one of this package's classes.
    OSError
        If the path is taken by anything but a file.

    Notes
    -----
    These values are kept wherever they stand: as names, classes, node data, parameters, or
    attributes of your own terms.

    - Python: numbers, ``Decimal``, ``Fraction``, strings, bytes, ``UUID`` and ``Path``; dates,
      times, durations and time zones; lists, tuples, sets, ranges, slices, dicts, ``Counter`` and
      ``OrderedDict``.
    - NumPy and SciPy: arrays, scalars, dtypes and ``RandomState``; and sparse matrices, which come
      back as CSR unless they are CSC or COO.
    - pandas: frames, Series, indexes and arrays, with their dtypes; timestamps, periods, durations,
      intervals, ``NA`` and ``NaT``.
    - scikit-learn: splitters, and your subclasses of them.

    Any other value is refused, such as an enum, a named tuple, a polars Series as a parameter, or
    a scaler inside your own graph builder.

    Your own code is never stored:

    - Of your own term, graph builder, splitter, solver or subclass of an estimator, the file holds
      the name of the class and the attributes. :func:`load` says how they come back. The class may
      be missing then, so ``save`` first runs the refits that calibration needs, which takes time.
    - Of a function that only ``fit`` uses, such as a scorer, and of a generator, it holds the name.
    - A function that prediction needs is refused: a kernel function, or a metric function in the
      eigenmap classifier or in a kernel of the graph. Give the kernel or the metric by its name, or
      use ``kernel="precomputed"``.
    """
    _check_savable(model)
    if (fit := _innermost_fit(model)) is not None:
        _check_needs_no_code(fit)
        _calibrate_while_possible(fit)
    writer = Writer()
    manifest = {"version": FORMAT_VERSION, "written_by": __version__}
    try:
        manifest |= {"model": writer.encode(model, "model"), "n_arrays": len(writer.arrays)}
    except NotKept as refusal:
        raise TypeError(
            f"save cannot keep {refusal.what} in {refusal.path}. Fit with plain values, arrays or "
            "pandas objects in its place, or keep the model with joblib.dump."
        ) from None
    text = json.dumps(manifest, allow_nan=False).encode()
    with _replacing(Path(path)) as file, ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, text, packing(text))
        for number, array in enumerate(writer.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                write_array(member, array, choose_npy_version(array), allow_pickle=False)


@preserve_process_state
def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that :func:`save` wrote, in this or any earlier release. No code is run.

    Nothing that the file names is imported. Your own terms, graph builders, splitters and solvers
    come back if their classes are defined or imported by now. Otherwise a placeholder keeps their
    parameters: the model predicts the same, and ``fit`` says what is missing. A function, such as
    a scorer, always comes back as a placeholder.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is truncated or damaged, is no saved model, lacks an attribute, has a newer
        format, or would unpack to more than 64 MiB plus 40 times its size. Also if it holds your
        own subclass of an estimator, and that class is not yet defined.
    ImportError
        If it holds values of pandas, or a time zone, and that is not installed.

    Notes
    -----
    A model from format version 1 or 2 keeps its decision values. Its deferred refits, for a first
    calibration and for ``influence``, use the current rule of ``balance="auto"`` and the current
    intercept of ``MCM``.

    A model from format version 1 keeps the probabilities that it had, which do not fall far from
    the labels. The earliest files of that version hold neither the labels nor metadata requests.
    Such a model needs a new fit for ``overruled_``, ``relabel``, ``return_std`` and calibration,
    and a new call of ``set_fit_request``. Its ``links`` give a node its neighbours' mean alone.
    Version 1 did not keep dates, UUIDs or values of pandas, so a model that needs them must be
    fitted anew.
    """
    with open(path, "rb") as file:
        foreign = ValueError(f"{path} is not a lapmcm model. Write one with lapmcm.save.")
        if not _ZIP_SIGNATURE.startswith(file.read(len(_ZIP_SIGNATURE))):
            raise foreign
        with _reporting_damage(path):
            archive = ZipFile(file)
        if _MANIFEST not in archive.namelist():
            raise foreign
        with _reporting_damage(path):
            unpacker = Unpacker(archive, os.fstat(file.fileno()).st_size)
            manifest = unpacker.json(_MANIFEST)
            is_newer = manifest["version"] > FORMAT_VERSION
        if is_newer:
            raise ValueError(
                f"{path} has format version {manifest['version']}, from a newer lapmcm, and this "
                f"one reads up to version {FORMAT_VERSION}. Upgrade lapmcm."
            )
        with _reporting_damage(path):
            arrays = [unpacker.array(f"{number}.npy") for number in range(manifest["n_arrays"])]
            model = restore_model(manifest["model"], arrays, manifest["version"], unpacker)
            if isinstance(model, MODEL_CLASSES):
                check_is_fitted(model)
    predictor = getattr(model, "best_estimator_", model)
    if isinstance(predictor, Absent):
        raise ValueError(f"{path} holds a {predictor.name}. Import that class before load().")
    if not isinstance(model, MODEL_CLASSES):
        raise foreign
    return model


def _check_savable(model: Any) -> None:
    for estimator in (model, model.estimator if isinstance(model, BaseSearch) else model):
        if not isinstance(estimator, MODEL_CLASSES):
            raise TypeError(
                f"save takes one of lapmcm's estimators; got {type(estimator).__name__}. "
                "Of a pipeline, or of a search's best_estimator_, save the lapmcm step, or keep "
                "the whole with joblib.dump."
            )
    check_is_fitted(model)


def _innermost_fit(model: Any) -> Fit | None:
    """Return the fit that predicts, which a search with ``refit=False`` lacks."""
    if isinstance(model, BaseSearch):
        return fit_of(model.best_estimator_) if "best_estimator_" in vars(model) else None
    return fit_of(model)


def _calibrate_while_possible(fit: Fit) -> None:
    """Calibration refits the model, with code of the user's that may be absent after loading.

    A file does not hold the search that ``compute_held_out`` repeats either.
    """
    if fit.compute_held_out or (fit.inputs and not fingerprint(fit.inputs.estimator).is_complete):
        fit.finish_refits()


def _check_needs_no_code(fit: Fit) -> None:
    parts = fit.predictor.parts if fit.predictor else []
    for part, name, remedy in [
        (fit.kernel, "function", "kernel by its name, or as 'precomputed'"),
        *((getattr(each, "kernel", None), "function", "kernel by its name") for each in parts),
        *((getattr(each, "builder", None), "metric", "metric by its name") for each in parts),
        (fit.predictor, "metric", "metric by its name"),
    ]:
        if callable(function := getattr(part, name, None)):
            raise TypeError(
                f"This model predicts through {function!r}, and a file holds no code. Give the "
                f"{remedy}."
            )


@contextmanager
def _reporting_damage(path: Any) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(
            f"{path} is truncated or damaged ({error}). Copy it again, or save the model anew."
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a new file, which takes the path's place only once all of it is on the disk."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise (IsADirectoryError if path.is_dir() else FileExistsError)(
            f"{path} is a folder, a pipe or a device, and save would replace it. Name a file."
        )
    temporary = path.with_name(f".lapmcm-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if path.is_file():
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
