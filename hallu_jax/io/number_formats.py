"""Numbers and times as a spreadsheet shows them, by the format codes of ECMA-376 (part 1, 18.8.31)."""

import datetime
import decimal
import itertools
import re

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_DIGITS = ("0", "#", "?")
# Conditions, scientific notation, fractions, "General" and text.
_NOT_APPLIED = re.compile(r"\[[<>=].*|[Ee/@]")
_ROUNDING = decimal.Context(prec=400, rounding=decimal.ROUND_HALF_UP)  # Room for the largest float.


def shown_number(number: float, code: str) -> str:
    """Returns the number as the format `code` shows it, or as it is stored if the code is of another kind."""
    sections: list[list[str]] = [[]]  # For positive numbers, negative ones, zero and text.
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    section = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    tokens = sections[section]
    places = [place for place, token in enumerate(tokens) if token in _DIGITS]
    # An accountant's dash for zero would read as no value.
    if (
        not places
        or any(map(_NOT_APPLIED.fullmatch, [*sections[0], *tokens]))
        or (section == 2 and "0" not in tokens)
    ):
        return f"{number:.15g}" if isinstance(number, float) else str(number)
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole, fraction = [p for p in places if p < point], [p for p in places if p > point]
    commas = [place for place, token in enumerate(tokens) if token == ","]
    is_grouped = any(whole[0] < comma < whole[-1] for comma in commas) if whole else False
    thousands = len([*itertools.takewhile(",".__eq__, tokens[places[-1] + 1 :])])

    # A spreadsheet keeps 15 digits, so 1.005 rounds up though the nearest float lies below it.
    value = decimal.Decimal(f"{abs(number):.15g}").scaleb(2 * tokens.count("%") - 3 * thousands)
    value = value.quantize(decimal.Decimal(1).scaleb(-len(fraction)), context=_ROUNDING)
    before, _, after = f"{value:f}".partition(".")
    before = before.lstrip("0").zfill(sum(tokens[place] == "0" for place in whole))
    after = after.rstrip("0").ljust(sum(tokens[place] == "0" for place in fraction), "0")

    shown = [*map(_literal, tokens)]
    for place, digit in zip(fraction, after, strict=False):
        shown[place] = digit
    if is_grouped:
        shown[whole[0]] = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    else:  # From the right, between any literals, as in a telephone number. The first takes what is left.
        for place in reversed(whole[1:]):
            before, shown[place] = before[:-1], before[-1:]
        first = whole[0] if whole else point
        shown[first] = before + shown[first]
    sign = "-" if number < 0 and section == 0 and value else ""
    text = "".join(shown).strip()
    # A format may show a loss only by its colour, which a text has not.
    return ("-" if section == 1 and not re.search(r"[-(\u2212]", text) else sign) + text


def shown_time(time: datetime.time, code: str) -> str:
    """Returns a time of day with the clock, and the seconds, that the format `code` shows."""
    code = re.sub(r"\[.*?\]", "", code).lower()
    hour, half = (
        (time.hour % 12 or 12, " PM" if time.hour > 11 else " AM") if "am/pm" in code else (time.hour, "")
    )
    seconds = f":{time.second:02}" if "s" in code else ""
    return f"{hour:0{2 if 'hh' in code else 1}}:{time.minute:02}{seconds}{half}"


def _literal(token: str) -> str:
    if token.startswith("["):  # A currency with its locale, or a colour.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if token in (*_DIGITS, ",") or token[0] in "_*":  # The last two only pad the cell.
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')
