"""The notation of one number: its digits, and the sign, bound and unit around them."""

import re
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np

#: The codes of ISO 4217, and abbreviations. Any other word before a number makes it a name.
_CURRENCY_CODES = """AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL
BSD BTN BWP BYN BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD GBP
GEL GHS GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KRW
KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN
NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SCR SDG SEK SGD SOS SRD SYP
SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND XAF XCD XOF XPF YER ZAR ZMW
RMB BTC RM Rs Rp Fr Ft Kč Kr kr zł chf eur gbp usd"""
_CURRENCY_SIGNS = "$¢-¥֏৳฿៛₠-₿﷼＄￡￥"
_CURRENCY = rf"[A-Z]{{0,3}}[{_CURRENCY_SIGNS}]|(?:{'|'.join(_CURRENCY_CODES.split())})\.?|R(?= )"
#: A unit has digits only as a power, as in "m2", or as a denominator, as in "l/100km" and "/10".
_UNIT_WORD = rf"(?:[^\W\d_]|[%‰°℃℉/\"'{_CURRENCY_SIGNS}])(?:[^\W\d_]|[%°/.·^$]|[23]\b|(?<=/)\d+)*"
_DENOMINATOR_PREFIX = re.compile(r"^ ?(?:out of|/) ?(?=\d)")
#: The text around the digits, which "#" replaces. Capitalised words after a unit form an address.
_AFFIXES = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥~≈])?(?P<before_currency>[-+( ]*)(?P<currency>{_CURRENCY}|%)?"
    r"(?P<before_digits>[-+( ]*)#"
    r"(?:[.,]--?|\.(?!\w)|(?P<ordinal>st|nd|rd|th)$)?(?P<after_digits>(?:[+) ]|-(?!\w))*)"
    rf"(?P<unit>{_UNIT_WORD}(?: (?![A-Z][a-z]){_UNIT_WORD}){{0,2}})?(?P<after_unit>[-+) ]*)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_PARTS = re.compile(r"(\D*?)(\d+(?:[., ']\d+)*|(?<!\w)[.,]\d+)(?:\.?([eE][-+]?\d+))?(.*)")
#: Digits with a decimal point, ungrouped, in groups of three, or in the Indian grouping.
_DIGITS = re.compile(
    r"(?:\d*|(?!0)\d{1,3}([, '])\d{3}(?:\1\d{3})*|(?!0)\d\d?(?:,\d\d)+,\d{3})(?:\.\d+)?"
)
#: Replaces typographic and Arabic punctuation, and deletes zero-width and direction marks.
_TO_ASCII = str.maketrans(
    "\u00a0\u202f\u2009\u2212\u2013\u2011\u2019\uff05\u066b\u066c",
    "   ---'%.,",
    "\u200b\u200e\u200f\u061c\ufeff",
)
_SWAP_MARKS = str.maketrans(".,", ",.")


class NumberParts(NamedTuple):
    """A cell that looks like a number. A typed number has no digits."""

    digits: str = ""
    exponent: str = ""
    sign: int = 1
    unit: str = ""
    #: Whether it is a bound such as "<30", or an ordinal such as "3rd".
    is_qualified: bool = False


def scan_number(value: object) -> NumberParts | None:
    """Return the parts of a value that is a number under either decimal mark, or else None."""
    if not isinstance(value, str):
        return NumberParts() if isinstance(value, Real | Decimal | np.bool_) else None
    number = split_number(value)
    if number is None or not (normalize_digits(number, ".") or normalize_digits(number, ",")):
        return None
    return number


def split_number(text: str) -> NumberParts | None:
    """Return the parts of a text with one group of digits and valid affixes, or else None."""
    if text.replace(".", "", 1).isdecimal() and text[-1] != ".":  # Twice as fast as the regex.
        return NumberParts(text)
    parts = _PARTS.fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if parts is None:
        return None
    prefix, digits, exponent, suffix = parts.groups("")
    affixes = _parse_affixes(prefix, suffix)
    return None if affixes is None else NumberParts(digits, exponent, *affixes)


@lru_cache(maxsize=256)
def _parse_affixes(prefix: str, suffix: str) -> tuple[int, str, bool] | None:
    """Return the sign, the unit and whether the number is qualified, or None for other text."""
    suffix = _DENOMINATOR_PREFIX.sub("/", suffix)
    if (match := _AFFIXES.fullmatch(f"{prefix}#{suffix}")) is None:
        return None
    leading_signs = match["before_currency"] + match["before_digits"]
    trailing_signs = match["after_digits"] + match["after_unit"]
    signs = (leading_signs + trailing_signs.replace("+", "")).replace(" ", "")
    if signs not in _SIGNS:
        return None
    unit = (match["unit"] or "").rstrip(".")
    if len(unit) > 1 and not is_currency(unit):
        unit = re.sub(r"(?<=[a-z]{2})(?<!bp)s$", "", unit.casefold())
    currency = (match["currency"] or "").rstrip(".")
    is_qualified = bool(match["bound"] or match["ordinal"] or "+" in trailing_signs)
    return _SIGNS[signs], f"{currency} {unit}".strip(), is_qualified


def normalize_digits(number: NumberParts, decimal_mark: str) -> str | None:
    """Return the digits in Python's notation, or None if they need the other decimal mark."""
    if number.digits.replace(decimal_mark, "", 1).isdigit():
        return number.digits.replace(",", ".")
    digits = number.digits if decimal_mark == "." else number.digits.translate(_SWAP_MARKS)
    if _DIGITS.fullmatch(digits) is None:
        return None
    return digits.replace(",", "").replace(" ", "").replace("'", "")


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None
