"""Finds dates, times and quantities, so that different spellings of one value can be matched."""

import re
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import NamedTuple

from hallu_jax.claims.text.rewriting import Edit

# Assistants and web pages write "6 pm" and "2025-03-04" with spaces and hyphens that do not break a line.
UNBROKEN = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011", "    --")

_MONTH_NAMES = "January February March April May June July August September October November December"
_MONTHS = _MONTH_NAMES.split()
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]}|\\.)?" for name in _MONTHS) + r"|Sept\.?"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_NUMERIC_DATE = re.compile(
    r"(?=\d)(?<![\w/.=-])(?:(?P<year>[12]\d{3})(?P<mark>[-/])(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
    r"|(?P<first>\d\d?)(?P<other>[/.])(?P<second>\d\d?)(?P=other)(?P<last>[12]\d{3}))"
    r"(?:[T ](?P<time>\d\d:\d\d)(?::00(?:\.0+)?(?!\.?\d))?|(?![\w/-]))"
)
_DATE = re.compile(
    rf"\b(?:(?P<month>{_MONTH}) (?P<day>{_DAY})(?:st|nd|rd|th)?(?![\w:]|[.,]\d)"
    rf"|(?<![.,:])(?P<day_first>{_DAY})(?:st|nd|rd|th)? (?:of )?"
    rf"(?P<month_last>{_MONTH})(?:(?<!\.)\b|(?= \d{{4}})))"
    r"(?:,? (?P<year>[12]\d{3})\b)?"
)
_HYPHENATED_DATE = re.compile(rf"(?<![\w/.=-])({_DAY})-({_MONTH})-([12]\d{{3}})(?![\w/-])", re.IGNORECASE)
_TIME = re.compile(
    r"(?<![\w:.])(?:(?P<hour>1[0-2]|0?[1-9])(?:[:.](?P<minute>[0-5]\d))? ?(?P<half>[ap])"
    r"(?:m\b|\.m\b(?:\.(?=[,;)]|(?-i: [^A-Z])))?)"
    r"|(?P<hour24>[01]?\d|2[0-3]):(?P<minute24>[0-5]\d)(?::00)?(?![\d:])"
    r"|(?P<word>(?:12 )?(?:noon|midnight))\b)",
    re.IGNORECASE,
)

# A unit's size in the first unit of its kind, then its symbols, then after a bar its names.
_UNIT_TABLE = {
    "mass": "1 g | gram gramme; 1e-3 mg | milligram; 1e-6 mcg \u00b5g \u03bcg | microgram; "
    "1e3 kg | kilogram kilo",
    "length": "1 m | metre meter; 1e-3 mm | millimetre millimeter; 1e-2 cm | centimetre centimeter; "
    "1e3 km | kilometre kilometer",
    "volume": "1 l L | litre liter; 1e-3 ml mL | millilitre milliliter",
    "time": "1 sec secs | second; 1e-3 ms | millisecond; 60 min mins | minute; 3600 h hr hrs | hour",
    "days": "1 | day; 7 wk wks | week",
    "months": "1 | month; 12 yr yrs | year",
    "feet": "1 ft | foot feet",
    "miles": "1 mi | mile",
    "ounces": "1 oz | ounce",
    "pounds": "1 lb lbs | pound",
    "tablespoons": "1 tbsp | tablespoon",
    "teaspoons": "1 tsp | teaspoon",
    "km/h": "1 km/h kph | kilometres_per_hour kilometers_per_hour",
    "mph": "1 mph | miles_per_hour",
    "m/s": "1 m/s | metres_per_second meters_per_second",
    "celsius": "1 \u00b0C \u2103 | degrees_celsius degrees_c",
    "fahrenheit": "1 \u00b0F \u2109 | degrees_fahrenheit degrees_f",
    "bytes": "1e3 KB kB | kilobyte; 1e6 MB | megabyte; 1e9 GB | gigabyte; 1e12 TB | terabyte",
    "watts": "1 W | watt; 1e3 kW | kilowatt; 1e6 MW | megawatt",
    "energy": "1 Wh | watt-hour watt_hour; 1e3 kWh | kilowatt-hour kilowatt_hour",
    "hertz": "1 Hz | hertz; 1e3 kHz | kilohertz; 1e6 MHz | megahertz; 1e9 GHz | gigahertz",
    "percent": "1 % | percent per_cent",
    "$": "1 USD | dollar us_dollar",
    "\u20ac": "1 EUR \u20ac | euro",
    "\u00a3": "1 GBP | pounds_sterling",
    "\u00a5": "1 JPY | yen",
}
_CURRENCIES = {"US$": "$", "USD": "$", "EUR": "\u20ac", "GBP": "\u00a3", "JPY": "\u00a5"}
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALES |= {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    **{word: number for number, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())},
    **{word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)},
}


def _units() -> Iterator[tuple[str, tuple[str, Decimal]]]:
    for kind, units in _UNIT_TABLE.items():
        for unit in units.split("; "):
            (size, *symbols), names = (side.split() for side in unit.split(" | "))
            plurals = (f"{name}s" for name in names)
            for spelling in (*symbols, *names, *plurals):
                yield spelling.replace("_", " "), (kind, Decimal(size))


_UNITS = dict(_units())
# Symbols keep their case: 5G is not 5 g, nor 8 Gb 8 GB.
_UNIT = "|".join(
    f"(?i:{re.escape(unit)})" if len(unit) > 3 else re.escape(unit) for unit in sorted(_UNITS, key=len)[::-1]
)
_MINUS = re.compile(r"(?<![\w%])[-\u2212]")  # Not the dash of a range.
_QUANTITY = re.compile(
    r"(?<![\w.,/:$])(?:(?P<currency>US\$|[$\u20ac\u00a3\u00a5]|USD|EUR|GBP|JPY) ?)?"
    r"(?P<number>\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,9})?|\d{1,18}(?:\.\d{1,9})?"
    rf"|(?<![a-z]-)(?<!ty )(?<!dred )(?<!and )(?i:{'|'.join(_NUMBERS)})"
    rf"(?:-(?:{'|'.join(_SMALL.split()[1:10])}))?\b"
    rf"(?! (?:hundred|dozen|{'|'.join(_NUMBERS)})\b))"  # The start of a longer number is not one itself.
    r"(?P<scale> (?:thousand|million|billion|trillion)|(?(currency)(?i:[kmb]|mn|bn)\b|(?!)))?"
    rf"(?:[ \u00a0-]?(?P<unit>{_UNIT}))?(?![\w/]|[.,:]\d)"
)
_LINK = re.compile(r",? ?(?:[-\u2013\u2014,/x\u00d7]|to|and|or|through|until|by) ?")  # In a range or a list.
_SPARE_ZERO = re.compile(r"0\d.*|.*\.\d*0")


class Mention(NamedTuple):
    """Holds a value at `text[start:end]`. Two mentions of the same date, time or amount have equal values."""

    value: Hashable
    start: int
    end: int


def mentions(text: str) -> list[Mention]:
    """Returns the values in a text. "$2 million" is both an amount of money and a number."""
    text = text.translate(UNBROKEN)
    return [*_dates(text), *_times(text), *_quantities(text)]


def spelling_edits(text: str, other: str) -> Iterator[Edit]:
    """Yields edits that spell the text's values as `other` spells equal ones, where the meaning is kept."""
    spellings = {each.value: other[each.start : each.end] for each in mentions(other)}
    found = mentions(text)
    with_kind = {
        at for value, start, end in found if not isinstance(value, Decimal) for at in range(start, end)
    }
    # Such a number takes its unit or scale from the next one, as the 2 of "2 to 21 days" does.
    bare = (each for each in found if each.start not in with_kind)
    linked = {link.end() for each in bare if (link := _LINK.match(text, each.end))}
    for value, start, end in found:
        if (new := spellings.get(value)) is None or start in linked:
            continue
        old = text[start:end]
        # Python 3.10 is not Python 3.1, nor the code 0420 the code 420, nor "no one" "no 1".
        may_be_name = old.casefold() == "one" or _SPARE_ZERO.fullmatch(old) or _SPARE_ZERO.fullmatch(new)
        if not (isinstance(value, Decimal) and (may_be_name or text[end : end + 1].isalpha())):
            yield Edit(start, end, new)


def date_edits(text: str) -> Iterator[Edit]:
    """Yields edits that spell dates in figures as words, which models read far better."""
    for date, year, month, day in _dates_in_figures(text):
        time = date.groupdict().get("time")
        yield Edit(*date.span(), f"{_MONTHS[month - 1]} {day}, {year}" + (f" {time}" if time else ""))


def _dates_in_figures(text: str) -> Iterator[tuple[re.Match[str], str, int, int]]:
    """Yields each with its year, month and day. 03/04/2025 is ambiguous, and is left out."""
    for date in _NUMERIC_DATE.finditer(text):
        if date["year"]:
            month, day = int(date["month"]), int(date["day"])
        else:
            month, day = sorted((int(date["first"]), int(date["second"])))
        if 1 <= month <= 12 and 1 <= day <= 31 and (date["year"] or day > 12 or day == month):
            yield date, date["year"] or date["last"], month, day
    for date in _HYPHENATED_DATE.finditer(text):
        yield date, date[3], _month_number(date[2]), int(date[1])


def _month_number(name: str) -> int:
    return [month[:3].casefold() for month in _MONTHS].index(name[:3].casefold()) + 1


def _dates(text: str) -> Iterator[Mention]:
    for date, year, month, day in _dates_in_figures(text):
        end = date.start("time") - 1 if date.groupdict().get("time") else date.end()
        yield Mention(("date", month, day, year), date.start(), end)
    for date in _DATE.finditer(text):
        month, day = _month_number(date["month"] or date["month_last"]), int(date["day"] or date["day_first"])
        if date["year"]:
            yield Mention(("date", month, day, date["year"]), *date.span())
        end = date.start() + len(date[0].removesuffix(date["year"] or "").rstrip(", "))
        yield Mention(("date", month, day), date.start(), end)


def _times(text: str) -> Iterator[Mention]:
    times = list(_TIME.finditer(text))
    # Alone, "6:00" may be in the evening.
    has_24_hours = any(t["hour24"] and (t["hour24"][0] == "0" or int(t["hour24"]) > 12) for t in times)
    for time in times:
        if time["word"]:
            yield Mention(("time", 12 if time[0].lower().endswith("noon") else 0, 0), *time.span())
        elif time["half"]:
            hour = int(time["hour"]) % 12 + 12 * (time["half"] in "pP")
            yield Mention(("time", hour, int(time["minute"] or 0)), *time.span())
        elif has_24_hours:
            yield Mention(("time", int(time["hour24"]), int(time["minute24"])), *time.span())


def _quantities(text: str) -> Iterator[Mention]:
    for quantity in _QUANTITY.finditer(text):
        currency, unit = quantity["currency"], quantity["unit"] or ""
        digits = quantity["number"].replace(",", "").casefold()
        words = digits.split("-")
        if not (digits[0].isdigit() or all(word in _NUMBERS for word in words)):
            continue
        amount = Decimal(digits if digits[0].isdigit() else sum(_NUMBERS[word] for word in words))
        amount = amount.scaleb(_SCALES.get((quantity["scale"] or "").strip().lower(), 0))
        if _MINUS.search(text, max(quantity.start() - 1, 0), quantity.start()):
            amount = -amount
        kind, size = _UNITS.get(unit) or _UNITS.get(unit.casefold()) or (unit, Decimal(1))
        if currency:
            kind, size = _CURRENCIES.get(currency, currency) + unit, Decimal(1)
        if kind:
            yield Mention((kind, amount * size), *quantity.span())
        yield Mention(amount, quantity.start("number"), max(quantity.end("number"), quantity.end("scale")))
