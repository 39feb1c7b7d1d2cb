"""Values of Python, NumPy and pandas that a file holds as the name of a kind, and its parts.

A file can only choose among the functions here. pandas is imported only if it holds pandas' values.
"""

import datetime as dt
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray


class NotKept(Exception):
    """A value would not come back as it is. The writer adds where it stands."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.path = ""


class Kind(NamedTuple):
    """How a value is taken apart, and how it is made again from ``*parts``."""

    parts: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def kind_of(value: Any) -> str | None:
    """Return the key in ``KINDS``. A subclass from another package may hold more, so has none."""
    package = type(value).__module__.partition(".")[0]
    names = (f"{package}.{cls.__name__}" for cls in type(value).__mro__)
    return next((name for name in names if name in KINDS), None)


def unboxed_times(objects: NDArray[Any]) -> Any:
    """Return pandas' index of a vector of like timestamps, which is far quicker, or else None."""
    if objects.ndim != 1 or len(objects) == 0 or kind_of(objects[0]) != "pandas.Timestamp":
        return None
    kind, unit, zone = type(objects[0]), objects[0].unit, objects[0].tz
    are_alike = all(
        type(each) is kind and each.unit == unit and each.tz is zone for each in objects
    )
    return _pandas().DatetimeIndex(objects).as_unit(unit) if are_alike else None


def _pandas() -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("This model holds values of pandas. Install pandas.") from error
    return pandas


def _named_zone(key: str) -> ZoneInfo:
    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError as error:
        raise ImportError(f"This model needs the time zone {key!r}. Install tzdata.") from error


def _standard_zone(zone: Any) -> dt.tzinfo | None:
    """Return a zone of pytz or dateutil as the standard library's zone with the same rules."""
    if zone is None or isinstance(zone, dt.timezone | ZoneInfo):
        return zone
    if (offset := zone.utcoffset(None)) is not None:
        return dt.timezone(offset)
    if type(zone).__module__.startswith("pytz"):
        return ZoneInfo(zone.zone)
    if named := re.fullmatch(r"tzfile\('.*/zoneinfo/(.+)'\)", repr(zone)):
        return ZoneInfo(named[1])
    raise NotKept(f"the time zone {zone!r}, which has no name")


def _pandas_zone(zone: Any) -> dt.tzinfo | str | None:
    """pandas 2 makes a zone of pytz from a name, and tells that from the standard library's."""
    standard = _standard_zone(zone)
    return standard.key if isinstance(standard, ZoneInfo) and standard is not zone else standard


def _zone_parts(zone: ZoneInfo) -> list[str]:
    if zone.key is None:
        raise NotKept(f"the time zone {zone!r}, which has no name")
    return [zone.key]


def _clock_parts(value: dt.datetime | dt.time) -> list[Any]:
    zone = _standard_zone(value.tzinfo)
    if zone is not value.tzinfo and isinstance(value, dt.datetime):
        value = value.astimezone(zone)
    return [value.replace(tzinfo=None).isoformat(), zone, value.fold]


def _clock(cls: Any) -> Kind:
    return Kind(
        _clock_parts,
        lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _tick_parts(value: Any) -> list[Any]:
    """A float would lose the nanoseconds, and text the unit."""
    return [int(value.asm8.view(np.int64)), value.unit]


def _timestamp(ticks: int, unit: str, zone: dt.tzinfo | str | None) -> Any:
    return _in_zone(_pandas().Timestamp(np.int64(ticks).view(f"M8[{unit}]")), zone)


def _in_zone(times: Any, zone: dt.tzinfo | str | None) -> Any:
    zone = _named_zone(zone).key if isinstance(zone, str) else zone
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def _offset(text: str) -> Any:
    return _pandas().tseries.frequencies.to_offset(text)


def _dtype(text: str) -> Any:
    """pandas 2 lacks the "str" of pandas 3, and holds text as objects."""
    dtype = _pandas().api.types.pandas_dtype(text)
    return np.dtype(object) if isinstance(dtype, np.dtype) else dtype


def _by_text(build: Callable[[str], Any], texts: Callable[[Any], list[str]]) -> Kind:
    """Return a kind whose one part is the first text that makes an equal value."""

    def parts(value: Any) -> list[str]:
        for text in texts(value):
            try:
                if build(text) == value:
                    return [text]
            except (TypeError, ValueError, NotImplementedError):
                continue
        raise NotKept(repr(value))

    return Kind(parts, build)


def _entries(values: Any) -> Any:
    """Return the array behind a Series or an Index."""
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _index(entries: Any, name: Any, step: Any) -> Any:
    index = _pandas().Index(entries, dtype=entries.dtype, name=name, tupleize_cols=False)
    return index if step is None else type(index)(index, freq=step)


def _index_parts(index: Any) -> list[Any]:
    return [_entries(index), index.name, index.freq if index.dtype.kind in "mM" else None]


def _series(entries: Any, index: Any, name: Any = None, attrs: Any = ()) -> Any:
    series = _pandas().Series(entries, index, entries.dtype, name)
    series.attrs = attrs
    return series


def _frame_parts(frame: Any) -> list[Any]:
    return [frame.index, frame.columns, frame.attrs, *(_entries(c) for _, c in frame.items())]


def _frame(index: Any, names: Any, attrs: Any, *columns: Any) -> Any:
    rows = _pandas().RangeIndex(len(index))  # Names may repeat, so they are put on last.
    frame = _pandas().DataFrame({k: _series(each, rows) for k, each in enumerate(columns)}, rows)
    frame.index, frame.columns, frame.attrs = index, names, attrs
    return frame


_STEPS = attrgetter("start", "stop", "step")
KINDS = {
    "builtins.set": Kind(list, lambda *items: set(items)),
    "builtins.frozenset": Kind(list, lambda *items: frozenset(items)),
    "builtins.range": Kind(_STEPS, range),
    "builtins.slice": Kind(_STEPS, slice),
    "builtins.complex": Kind(attrgetter("real", "imag"), complex),
    "collections.Counter": Kind(lambda each: [dict(each)], lambda items: Counter(items.copy())),
    "collections.OrderedDict": Kind(lambda each: [dict(each)], OrderedDict),
    "datetime.date": Kind(attrgetter("year", "month", "day"), dt.date),
    "datetime.datetime": _clock(dt.datetime),
    "datetime.time": _clock(dt.time),
    "datetime.timedelta": Kind(attrgetter("days", "seconds", "microseconds"), dt.timedelta),
    "datetime.timezone": Kind(lambda zone: zone.__getinitargs__(), dt.timezone),
    "zoneinfo.ZoneInfo": Kind(_zone_parts, _named_zone),
    "decimal.Decimal": Kind(lambda each: [str(each)], Decimal),
    "fractions.Fraction": Kind(Fraction.as_integer_ratio, lambda a, b: Fraction(a, int(b))),
    "pathlib.Path": Kind(lambda path: [path.as_posix()], Path),
    "uuid.UUID": Kind(lambda each: [str(each)], UUID),
    "numpy.dtype": _by_text(np.dtype, lambda dtype: [dtype.str]),
    "numpy.matrix": Kind(lambda each: [each.A], lambda entries: entries.view(np.matrix)),
    "numpy.recarray": Kind(lambda each: [np.asarray(each)], lambda rows: rows.view(np.recarray)),
    "numpy.MaskedArray": Kind(
        lambda each: [each.data, np.ma.getmaskarray(each), each.fill_value if each.ndim else None],
        lambda entries, mask, fill: np.ma.MaskedArray(entries.view(), mask.view(), fill_value=fill),
    ),
    "pandas.NAType": Kind(lambda _: [], lambda: _pandas().NA),
    "pandas.NaTType": Kind(lambda _: [], lambda: _pandas().NaT),
    "pandas.Timestamp": Kind(lambda each: [*_tick_parts(each), _pandas_zone(each.tz)], _timestamp),
    "pandas.Timedelta": Kind(
        _tick_parts, lambda ticks, unit: _pandas().Timedelta(np.int64(ticks).view(f"m8[{unit}]"))
    ),
    "pandas.Period": Kind(
        attrgetter("ordinal", "freqstr"),
        lambda ordinal, step: _pandas().Period(ordinal=ordinal, freq=step),
    ),
    "pandas.Interval": Kind(
        attrgetter("left", "right", "closed"), lambda *parts: _pandas().Interval(*parts)
    ),
    "pandas.BaseOffset": _by_text(_offset, lambda offset: [offset.freqstr]),
    "pandas.ExtensionDtype": _by_text(
        _dtype, lambda dtype: [str(dtype), f"{dtype}[{getattr(dtype, 'storage', '')}]"]
    ),
    "pandas.CategoricalDtype": Kind(
        attrgetter("categories", "ordered"), lambda *parts: _pandas().CategoricalDtype(*parts)
    ),
    "pandas.Categorical": Kind(
        attrgetter("codes", "dtype"),
        lambda codes, dtype: _pandas().Categorical.from_codes(codes, dtype=dtype),
    ),
    "pandas.DatetimeArray": Kind(
        lambda times: [times.to_numpy(f"M8[{times.unit}]"), _pandas_zone(times.tz)],
        lambda times, zone: _in_zone(_pandas().array(times), zone),
    ),
    "pandas.ExtensionArray": Kind(
        lambda each: [each.dtype, *each.tolist()],
        lambda dtype, *items: _pandas().array(list(items), dtype),
    ),
    "pandas.Index": Kind(_index_parts, _index),
    "pandas.RangeIndex": Kind(
        lambda index: [*_STEPS(index), index.name],
        lambda start, stop, step, name: _pandas().RangeIndex(start, stop, step, name=name),
    ),
    "pandas.MultiIndex": Kind(
        lambda index: [list(index.levels), list(index.codes), list(index.names)],
        lambda levels, codes, names: _pandas().MultiIndex(levels, codes, names=names),
    ),
    "pandas.Series": Kind(
        lambda each: [_entries(each), each.index, each.name, each.attrs], _series
    ),
    "pandas.DataFrame": Kind(_frame_parts, _frame),
}
