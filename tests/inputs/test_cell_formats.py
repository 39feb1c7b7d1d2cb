"""Numbers, dates, durations and vectors as text: the parsed values, and the refusals."""

import datetime as dt
import re
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lapmcm._inputs import TableEncoder, parse_target_strings
from lapmcm._inputs.tables._containers import split_columns

RANDOM = np.random.default_rng(0)
INTEGERS = [str(value) for value in range(100, 140)]
TIMES = pd.Series(pd.date_range("2021-01-01", periods=60, freq="24317min"))
DAYS = TIMES.dt.floor("D")
MONTHS = pd.Series(pd.date_range("2021-01-01", periods=30, freq="MS"))
VECTORS = RANDOM.normal(size=(12, 20)).round(4)


def make_frame(cells):
    return pd.DataFrame({"x": cells, "other": np.arange(len(cells))})


def fit_encoder(cells, column_type=None):
    return TableEncoder.fit(make_frame(cells), column_types=column_type and {"x": column_type})[0]


def parse_cells(cells, column_type=None, new_cells=None):
    """Return ``new_cells``, or else ``cells``, in the format that is fitted on ``cells``."""
    encoder = fit_encoder(cells, column_type)
    cell_format = encoder.formats.get(0) or encoder.others[0].format
    return cell_format.parse(
        split_columns(make_frame(cells if new_cells is None else new_cells))[0]
    )


def count_days(times):
    return (pd.to_datetime(pd.Series(times)) - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,56", "7,5", "1.000", ",5"], [1234.56, 7.5, 1000, 0.5]),
        (["1 234,56", "1\u00a0000", "2\u202f000,5"], [1234.56, 1000, 2000.5]),
        (["1'234.50", "2’000", "12.-"], [1234.5, 2000, 12]),
        (["12,34,567.5", "1,00,000", "₹999"], [1234567.5, 100000, 999]),
        (["1.234.567", "2.000", "15"], [1234567, 2000, 15]),
        (["1,234", "950"], [1234, 950]),
        (["0,123", "4,567"], [0.123, 4.567]),
        (["0.123", "4.567", "12"], [0.123, 4.567, 12]),
        (["1,5E+03", "-2,5e-1", "1E3"], [1500, -0.25, 1000]),
        (["12,5 %", "-3%", "0"], [12.5, -3, 0]),
        (["3.50-", "(2.25)", "\u22121", "+4", "- 5"], [-3.5, -2.25, -1, 4, -5]),
        (["-$5", "$-6", "($7)", "$(1,008)", "9 $", "10"], [-5, -6, -7, -1008, 9, 10]),
        (["(1,234)", "(2,000.50)", "(950)"], [-1234, -2000.5, -950]),
        (["CHF 12", "CHF -3.5", "4 CHF", "CHF5"], [12, -3.5, 4, 5]),
        (["Rs.500", "Rs. 1,20,000"], [500, 120000]),
        (["R$ 1.234,50", "-R$ 2,00"], [1234.5, -2]),
        (["12 kg", "3.5kg", "4 KG"], [12, 3.5, 4]),
        (["-3 °C", "21.5°C"], [-3, 21.5]),
        (["80 m²", "120,5 m²"], [80, 120.5]),
        (["1,200 sq ft", "950 sq ft"], [1200, 950]),
        (["5 m", "12 m"], [5, 12]),
        (["%12,5", "%3"], [12.5, 3]),
        (["5.5 l/100km", "12 l/100km"], [5.5, 12]),
        (["7.5/10", "9 / 10"], [7.5, 9]),
        (["4.5 out of 5 stars", "3 out of 5 stars"], [4.5, 3]),
        (["\u200e-1.5", "\u0661\u066b\u0665"], [-1.5, 1.5]),
        (pd.Categorical([f"${index},500" for index in range(1, 71)]), range(1500, 71000, 1000)),
        (["1 year", "2 years"], [1, 2]),
        (["<30", ">=90", "≤ 5", "85+", "41"], [30, 90, 5, 85, 41]),
        (["<0.5"] * 9 + ["1.5", "2.5"], [0.5] * 9 + [1.5, 2.5]),
        ([1.5, "2,5", None], [1.5, 2.5, np.nan]),
        ([b"1,5", b"2"], [1.5, 2]),
    ],
)
def test_numbers_are_parsed(cells, expected):
    assert_allclose(parse_cells(cells), expected)


def test_spreadsheet_errors_are_missing_in_any_batch():
    errors = ["#WERT!", "#N/A", "#NUM!", "#DIV/0!", "#NAME?", "#¡VALOR!", "#NV", "###", "Err:502"]
    assert_array_equal(parse_cells(["1", "2", *errors]), [1, 2, *[np.nan] * len(errors)])
    assert np.isnan(parse_cells([1.5, 2.0], new_cells=errors)).all()


def test_words_among_numbers_are_missing_and_reported():
    cells = [*INTEGERS, "refused", "not asked", "TBD"]
    assert_array_equal(parse_cells(cells)[-4:], [139, np.nan, np.nan, np.nan])
    assert fit_encoder(cells).readings()[0][1].endswith("'not asked', 'refused', 'tbd' as empty")


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d. %m. %Y", "%Y%m%d"),
        *("%d%m%Y", "%d/%m/%y", "%m-%d-%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y"),
        *("%A, %d %B %Y", "%a %m/%d/%Y", "%B %dth, %Y", "%Y-%b-%d", "%Y年%m月%d日", "%G-W%V-%u"),
    ],
)
def test_dates_are_parsed_in_any_case_and_padding(pattern):
    cells = DAYS.dt.strftime(pattern)
    assert_allclose(parse_cells(cells), count_days(DAYS))
    assert_allclose(parse_cells(cells.str.upper()), count_days(DAYS))
    if "W" not in pattern and "%y" not in pattern:
        unpadded = cells.str.lower().str.replace(r"\b0(\d)\b", r"\1", regex=True)
        assert_allclose(parse_cells(unpadded), count_days(DAYS))


@pytest.mark.parametrize(
    ("pattern", "offset_hours"),
    [
        ("%Y-%m-%dT%H:%M:%S.%fZ", 0),
        ("%Y-%m-%dT%H:%M:%S+05:30", 5.5),
        ("%Y-%m-%d %H:%M:%S UTC", 0),
        ("%Y-%m-%d %H:%M:%S -0330 NST", -3.5),
        ("%Y-%m-%dT%H:%M+01:00[Europe/Paris]", 1),
        ("%Y%m%dT%H%M%S", 0),
        ("%a, %d %b %Y %H:%M:%S -0800", -8),
        ("%a %b %d %H:%M:%S +0100 %Y", 1),
        ("%a %b %d %Y %H:%M:%S GMT+0200 (Eastern European Time)", 2),
        ("%d/%b/%Y:%H:%M:%S +0000", 0),
        ("%m/%d/%Y %I:%M %p", 0),
        ("%B %d, %Y at %I:%M%p EST", -5),
        ("%Y-%m-%d %H:%M:%S Asia/Kolkata", 5.5),
        ("%d.%m.%Y, %H:%M Uhr", 0),
        ("[%d/%b/%Y:%H:%M:%S -0100]", -1),
        ("%Y%m%d_%H%M%S", 0),
        ("%Y%m%d%H%M", 0),
        ("%Y-%m-%d_%H-%M-%S", 0),
        ("%Y-%m-%d-%H.%M.%S.%f", 0),
        ("%Y:%m:%d %H:%M:%S", 0),
        ("%d-%b-%y %I.%M.%S.000000000 %p", 0),
        ("%d.%m.%Y %H.%M", 0),
        ("%d/%m/%Y %Hh%M", 0),
        ("%d.%m.%y, %H:%M", 0),
        ("%H:%M %b %d %Y", 0),
    ],
)
def test_timestamps_are_parsed_in_utc(pattern, offset_hours):
    expected = count_days(TIMES) - offset_hours / 24
    assert_allclose(parse_cells(TIMES.dt.strftime(pattern)), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("pattern", ["%Y-%m", "%m/%Y", "%m.%Y", "%b %Y", "%B-%Y"])
def test_months_are_parsed(pattern):
    assert_allclose(parse_cells(MONTHS.dt.strftime(pattern)), count_days(MONTHS))


@pytest.mark.parametrize(
    ("zone", "pattern"),
    [("America/New_York", "%Z"), ("Europe/Berlin", "%Z"), ("Europe/Paris", "Europe/Paris")],
)
def test_daylight_saving_time_is_converted_to_utc(zone, pattern):
    local_times = TIMES.dt.tz_localize("UTC").dt.tz_convert(zone)
    cells = local_times.dt.strftime(f"%Y-%m-%d %H:%M {pattern}")
    assert_allclose(parse_cells(cells), count_days(TIMES), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Feb 29 20:09:19", "Mar  1 00:00:00"], ["1972-02-29 20:09:19", "1972-03-01 00:00:00"]),
        (["29.02.", "01.03."], ["1972-02-29", "1972-03-01"]),
        (["20.09.19", "07.45.00"], ["1972-01-01 20:09:19", "1972-01-01 07:45:00"]),
    ],
)
def test_dates_without_year_are_in_one_leap_year(cells, expected):
    assert_allclose(parse_cells(cells), count_days(expected), rtol=0, atol=1e-8)


def test_quarters_are_parsed():
    assert_allclose(parse_cells(["2023Q4", "Q1 2024"]), count_days(["2023-10-01", "2024-01-01"]))


def test_two_digit_years_stay_in_order():
    expected = count_days(["1955-05-25", "1999-01-13", "2003-12-01"])
    assert_allclose(parse_cells(["25/05/55", "13/01/99", "01/12/03"]), expected)


@pytest.mark.parametrize(
    ("cells", "expected_seconds"),
    [
        (["2:05 PM", "12:00 am", "12:30 p.m.", "9am"], [50700, 0, 45000, 32400]),
        (["1:02:03", "125:00:00.5", "-0:00:30"], [3723, 450000.5, -30]),
        (["2 days 03:04:05", "-1 days +23:00:00", "1 day, 0:00:01"], [183845, -3600, 86401]),
        (["PT1H30M", "P1DT0.5S", "P2W", "-PT5M"], [5400, 86400.5, 1209600, -300]),
        (["1h 30m", "45 min", "2 hours, 5 seconds"], [5400, 2700, 7205]),
        (["1y 6m", "6 months"], [47335428, 15778476]),
        (["14h05", "9h00"], [50700, 32400]),
        (["1-02:00:00", "0:00:05"], [93600, 5]),
        (["14:05:00+00", "09:00:00-05"], [50700, 32400]),
        (["14:05", "9:00"], [50700, 32400]),
        ([dt.time(1, 2, 3), "14:05"], [3723, 50700]),
    ],
)
def test_durations_are_parsed(cells, expected_seconds):
    assert_allclose(86400 * parse_cells(cells), expected_seconds)


@pytest.mark.parametrize(
    "format_vector",
    [
        str,
        repr,
        lambda vector: str(vector.tolist()),
        lambda vector: str(list(vector)),
        lambda vector: str(tuple(vector.tolist())),
        lambda vector: "{" + ",".join(map(str, vector)) + "}",
        lambda vector: " ".join(map(str, vector)),
    ],
)
@pytest.mark.parametrize(
    "vectors", [VECTORS, VECTORS[:, :2], abs(100 * VECTORS[:, :9]).astype(int)]
)
def test_vectors_are_parsed(format_vector, vectors):
    encoder, expected = TableEncoder.fit(make_frame([*vectors, None]))
    frame = make_frame([*map(format_vector, vectors), "n/a"])
    assert_allclose(TableEncoder.fit(frame)[1], expected)
    assert_allclose(encoder(frame), expected)


@pytest.mark.parametrize(
    ("cells", "sample"),
    [
        (["2.000 €", "15 €"], "2.000"),
        (["1.5", "2,5"], "2,5"),
        (["12 kg", "500 g", "3 kg"], "500 g"),
        (["1.2k", "3M", "950"], "3M"),
        (["1.2k", "950"], "1.2k"),
        (["$5", "€6"], "€6"),
        ([*INTEGERS, "1O5"], "1O5"),
        (["01/02/2024", "03/04/2024"], "01/02/2024"),
        (["13/01/2024", "01/13/2024"], "13/01/2024"),
        (["24-01-31", "24-02-15", "24-03-01"], "24-01-31"),
        (["31/01/2024", "31/02/2024"], "31/02/2024"),
        (["31 janvier 2024", "1er mai 2024"], "1er mai 2024"),
        (["Montag, 4. März 2024", "5. Mai 2024"], "5. Mai 2024"),
        (["31 de enero de 2024", "1 de mayo de 2024"], "1 de mayo de 2024"),
        (["31 января 2024 г.", "1 мая 2024 г."], "1 мая 2024 г."),
        (["janvier 2024", "mars 2024", "mai 2024", "octobre 2024"], "janvier 2024"),
        (["Jan-24", "Feb-24"], "Feb-24"),
        (["01.03.2024 14.05", "01.02.2024 09.30"], "01.02.2024 09.30"),
        (["22/01", "05/03"], "05/03"),
        (["2024-01-31 10:00 IST", "2024-01-31 11:00 UTC"], "2024-01-31 10:00 IST"),
        ([*DAYS.astype(str), "2023-02-30"], "2023-02-30"),
        (["59:30", "1:02:03"], "59:30"),
        (["[0.1 0.2 ... 0.9]", "[0.3 0.4 ... 0.5]"], "[0.1 0.2 ... 0.9]"),
        (["[0.1, 0.2...", "[0.3, 0.4..."], "[0.1, 0.2..."),
        (["2y", "6m"], "6m"),
        ([f"pH 4.{index}" for index in INTEGERS], "pH 4.100"),
        ([f"1.5D+{index}" for index in INTEGERS], "1.5D+100"),
        ([f"{index}/{int(index) - 40}" for index in INTEGERS], "100/60"),
        ([f"{index} 1/4" for index in INTEGERS], "100 1/4"),
        ([f"5'{inches}" for inches in range(12)] * 2, "5'0"),
        (["[1, 2]", "[3, 4]", "[5]"], "[5]"),
    ],
)
def test_refusal_names_column_and_cell_and_its_remedies_work(cells, sample):
    with pytest.raises(ValueError, match=f"column 'x' of X .*{re.escape(repr(sample))}") as error:
        fit_encoder(cells)
    column_types = re.findall(r"column_types=\{'x': '(.*?)'\}", str(error.value))
    assert column_types
    for column_type in column_types:
        fit_encoder(cells, column_type)


@pytest.mark.parametrize(
    ("cells", "column_type", "expected"),
    [
        (["2.000", "15"], "number:,", [2000, 15]),
        (["2.000", "15"], "number:.", [2, 15]),
        (["1,234", "15"], "number:,", [1.234, 15]),
        (["007", "012"], "number", [7, 12]),
        (["2", "3", "3x4", "more"], "number", [2, 3, np.nan, np.nan]),
        (["12 kg", "13"], "number", [12, 13]),
        (["yes", "No"], "number", [1, 0]),
        (pd.Categorical([10, 30]), "number", [10, 30]),
        (["36:00", "1:12:00"], "number:mm:ss", [0.025, 0.05]),
        (["01/02/1970", "03/01/1970"], "datetime:dmy", [31, 2]),
        (["01/02/1970", "03/01/1970"], "datetime:%m/%d/%Y", [1, 59]),
        (["Jan-70", "Feb-70", "never"], "datetime:%b-%y", [0, 31, np.nan]),
        ([19700102, 19700201, np.nan], "datetime", [1, 31, np.nan]),
        ([1970, 1971], "datetime", [0, 365]),
        (["29/02", "01/03"], "datetime:%d/%m", [789, 790]),
    ],
)
def test_column_types_sets_the_format(cells, column_type, expected):
    assert_allclose(parse_cells(cells, column_type), expected)


@pytest.mark.parametrize(
    ("cells", "new_cell", "expected"),
    [
        (["1,5", "2,25"], "1.234", 1234),
        (["1,5", "2,25"], "1,234", 1.234),
        (["1,5", "2,25"], 1.234, 1.234),
        (["12 kg", "3 kg"], 5, 5),
        ([1.5, 2.0], "$1,200", 1200),
        ([np.nan, np.nan], "a comment", np.nan),
        (["", None], "2024-01-31", np.nan),
        ([True, False], "FALSE", 0),
        (["1", "0", "?"], "True", 1),
        ([True, False, None], "yes", 1),
        (["31/01/1970", "01/03/1970"], "01/02/1970", 31),
        (["01/31/1970", "03/01/1970"], "01/02/1970", 1),
        (["31/01/1970", "01/03/1970"], "1970-01-03", 2),
        (["31/01/1970", "01/03/1970"], dt.date(1970, 1, 3), 2),
        (["19700131", "19700301"], 19700103, 2),
        (DAYS, "3 Jan 1970", 2),
        (["19700131_120000", "19700301_060000"], "1970-01-03", 2),
        (["19700131120000", "19700301060000"], 19700103120000, 2.5),
        (["30:00:00", "1:00:00"], dt.timedelta(hours=6), 0.25),
        ([dt.time(1), dt.time(2)], "6:00 PM", 0.75),
    ],
)
def test_new_cell_is_read_in_the_fitted_format(cells, new_cell, expected):
    assert_allclose(parse_cells(cells, new_cells=[new_cell]), [expected])


@pytest.mark.parametrize(
    ("cells", "new_cell"),
    [
        (["1,5", "2,25"], "1.5"),
        (["1.5", "2.25"], "1,5"),
        (["1.234", "5.678"], "950"),
        (["1.234.567", "950"], 604.924),
        (["12 kg", "3 kg"], "500 g"),
        ([0.1, 0.2], "12%"),
        ([1.5, 2.0], "no"),
        (["31/01/2024", "01/03/2024"], "01/31/2024"),
        (DAYS, "01/02/2024"),
        (DAYS, "2024-01-31 10:00 IST"),
        (["01/01/2020", "01/01/2021"], "01/02/2024"),
        (["3:45", "4:10"], "1:02:03"),
        (["0:03:45", "0:04:10"], 225),
    ],
)
def test_new_cell_in_another_format_is_refused(cells, new_cell):
    with pytest.raises(ValueError, match=f"'x' of X is read as .* holds '{new_cell}.*Write that"):
        fit_encoder(cells)(make_frame([new_cell]))


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        (["2", "3", "4", "5more"] * 5, "4 categories"),
        (["<=50K", ">50K"] * 5, "a flag"),
        (["0", "0", "0", "1-5", "10-19", "20+"] * 5, "4 categories"),
        (["(0, 10]", "(10, 20]", "(20, 30]"] * 5, "3 categories"),
        (["09:00-12:00", "12:00-15:00", "15:00-18:00"] * 5, "3 categories"),
        (["01-05", "06-10", "11-15"] * 5, "3 categories"),
        ([f"{home}-{away}" for home in range(1, 5) for away in range(1, 5)] * 2, "16 categories"),
        (["January", "May", "March"] * 5, "3 categories"),
        (["#ff0000", "#00ff00", "#0000ff"] * 5, "3 categories"),
        ([f"{letter}{index}" for letter in "AB" for index in range(9)] * 2, "18 categories"),
        ([f"{row}{letter}" for letter in "ABC" for row in range(9, 15)] * 2, "18 categories"),
        ([f"Store {index}" for index in range(20)] * 2, "20 categories"),
        ([f"{zip_code:05}" for zip_code in range(9990, 10020)] * 2, "30 categories"),
        ([f"{zip_code:05}" for zip_code in range(9950, 10050)] * 2, "64 categories"),
        ([*INTEGERS, "12a", "12b"] * 2, "42 categories"),
        ([f"{year}-{year % 100 + 1:02}" for year in range(2001, 2021)] * 2, "20 categories"),
        ([*INTEGERS, "PC 17599", "A/5 21171", "C.A. 2343", "LINE"] * 2, "44 categories"),
        ([f"{a}.{b}.{c}" for a in (1, 2) for b in range(4) for c in (9, 10, 11)] * 2, "24 cat"),
        ([f"1.{b}{c}" for b in range(9) for c in ("", ".1")] * 2 + ["2.0", "3.0"], "20 cat"),
        ([f"192.168.100.{index}" for index in range(80, 140)], "left out"),
        ([f"(555) 123-{index}0" for index in INTEGERS], "left out"),
        ([f"555.123.{index}0" for index in INTEGERS], "left out"),
        ([f"+49 151 {index} 4567" for index in INTEGERS], "left out"),
        ([f"+4915112{index}" for index in INTEGERS], "left out"),
        ([f"{index} Main Street" for index in INTEGERS], "left out"),
        ([f"{size}{cup}" for size in range(30, 42, 2) for cup in "BCD"] * 2, "18 categories"),
        ([f"{waist}/{length}" for waist in range(28, 40) for length in (32, 34)], "left out"),
        ([f"{index}/12 Main Street" for index in INTEGERS], "left out"),
        ([f"{index}.jpg" for index in INTEGERS], "left out"),
        ([f"{index}/2023" for index in INTEGERS], "left out"),
        ([f"{year}/{year + 1}" for year in range(10, 20)] * 2, "10 categories"),
        ([*(f"{index}.1" for index in INTEGERS), "V10", "V27", "V45", "V58", "E888"], "left out"),
        ([f"customer-key-{index}" for index in INTEGERS], "left out"),
        ([f"2024-01-31-0{index}" for index in INTEGERS], "left out"),
        ([str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(40)], "left out"),
        ([RANDOM.bytes(3).hex() for _ in range(40)], "left out"),
        ([f"{index} {name}" for index in INTEGERS for name in ("Main St", "Oak Ave")], "text"),
    ],
)
def test_codes_are_neither_parsed_nor_refused(cells, reading):
    assert fit_encoder(cells).readings()[0][1].startswith(reading)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["$1,200", "$3,400"], [1200, 3400]),
        (["1.234,50 €", "(2,00 €)"], [1234.5, -2]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1", "0"], [1, 0]),
    ],
)
def test_target_strings_are_parsed(targets, expected):
    assert_allclose(parse_target_strings(np.array(targets, object)), expected)


@pytest.mark.parametrize(
    "targets", [["$5", "n/a"], ["5", ""], ["<5", "6"], ["1.234 €", "5.678 €"], ["$5", "€5"]]
)
def test_unclear_target_strings_are_refused(targets):
    with pytest.raises(ValueError, match=r"^y "):
        parse_target_strings(np.array(targets))
