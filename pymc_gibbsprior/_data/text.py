"""Text that is unlikely to be meant as categories, and levels that are unlikely to differ."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from .._validation import listing, warn
from .tables import Label, first_cell

_NUMBER = r"[-+−(]?[$€£]?\s?[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)]?"  # noqa: RUF001
_DATE = r"\d{1,4}[-/]\d{1,2}[-/]\d{1,4}([T\s].*)?"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_DAY = r"\d{1,4}(st|nd|rd|th)?"
_YEAR = r"[12]\d{3}"
_GAP = r"[-/.,\s]*"
_TIME = r"\d{1,3}:\d{2}(:\d{2}(\.\d+)?)?\s?([ap]\.?m\.?)?"
_OTHER_DATES = (
    rf"({_WEEKDAY})?{_DAY}{_GAP}(of\s)?{_MONTH}({_GAP}\d.*)?",
    rf"({_WEEKDAY})?{_MONTH}{_GAP}\d.*",
    rf"{_YEAR}[-/](0?[1-9]|1[0-2])",
    rf"(0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}{_GAP}[qwm]\d{{1,2}}(-\d)?",
    rf"q[1-4]{_GAP}(\d\d|{_YEAR})",
    rf"({_WEEKDAY})?\d{{1,4}}[-/.]\s?\d{{1,2}}[-/.]\s?\d{{1,4}}([t,\s].*)?",
    r"\d{8}t\d{4,6}z?",
    rf"{_YEAR}\s?[年년].*",
    rf"(\d+ days?,? )?{_TIME}",
)
_AMOUNT = r"[-+−]?\d+(?:[.,]\d+)*"  # noqa: RUF001
_SIGN = r"[<>≤≥~≈$€£¥₹₩₽]|usd|eur|gbp|chf|jpy|cad|aud|cny|inr"
_UNIT = r"[^\W\d_]|[°'\"%‰¥₹₩₽]"
_QUANTITY = rf"({_SIGN})\s?{_AMOUNT}\D{{0,12}}|({_AMOUNT}\s?({_UNIT})\D{{0,12}}){{1,3}}[23]?"

_FEW_DATES = 5  # so few can well be the waves of a study
_FEW_AMOUNTS = 10  # or its doses
_IF_CATEGORIES = "If these are categories, give it a categorical dtype."


def check_text(column: pd.Series) -> None:
    """Refuse text that holds numbers, dates, quantities or identifiers."""
    text = column.dropna().astype(str).str.strip()
    text = text[text != ""]
    for pattern, meaning in ((_NUMBER, "numbers"), (_DATE, "dates")):
        matches = text[text.str.fullmatch(pattern)]
        if len(matches) > len(text) / 2 or matches.nunique() > max(text.nunique() / 2, _FEW_DATES):
            raise _looks_like(text, meaning, matches.tolist())
    distinct = list(text.unique())
    dates = _matching("|".join(_OTHER_DATES), distinct)
    if len(dates) > max(len(distinct) / 2, _FEW_DATES):
        raise _looks_like(text, "dates or times", dates)
    quantities = _matching(_QUANTITY, distinct)
    amounts = {tuple(re.findall(_AMOUNT, quantity)) for quantity in quantities}
    if len(quantities) > len(distinct) / 2 and len(amounts) > _FEW_AMOUNTS:
        raise _looks_like(text, "numbers with a unit", quantities)
    if len(text) > max(1, len(column) / 2) and text.is_unique:
        raise ValueError(
            f"Column {column.name!r} is text that differs in every row, like an identifier. "
            f"Drop it. {_IF_CATEGORIES}"
        )


def _matching(pattern: str, texts: Iterable[str]) -> list[str]:
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, texts))


def _looks_like(text: pd.Series, meaning: str, matches: list[str]) -> ValueError:
    """Name the cell that has kept the column from being read, if there is one."""
    fault = f"such as {matches[0]!r}. Convert it or drop it"
    if (is_odd := ~text.isin(matches)).any():
        fault = (
            f"but {first_cell(text, is_odd)}. Correct or blank such cells, then convert the column"
        )
    start = f"Column {text.name!r} is text that looks like {meaning}"
    return ValueError(f"{start}, {fault}. {_IF_CATEGORIES}")


def warn_of_near_copies(name: Label, levels: Iterable[Label]) -> None:
    """Name the levels that differ only in case, spacing or Unicode form."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[" ".join(unicodedata.normalize("NFKC", level).casefold().split())].append(
                level
            )
    if alike := [tuple(group) for group in spellings.values() if len(group) > 1]:
        warn(
            f"Column {name!r} has levels that differ only in case, spacing or Unicode form, and "
            f"they are kept apart: {listing(alike)}. If they mean the same, spell them alike."
        )
