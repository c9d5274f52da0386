"""A column of times as seconds. One format holds for the whole column, and one that could be two is refused."""

import calendar
import contextlib
import re
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hmm_sched_env._support.arrays import BoolArray, FloatArray
from hmm_sched_env._support.checks import printable, quoted
from hmm_sched_experiments.logs.cells import as_values, matches
from hmm_sched_experiments.logs.sources import Column

_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9, "days": 86_400.0}
_EPOCH_RANGE = 631_152_000, 4_133_980_800  # the seconds of 1990 to 2100
_SERIAL_DAYS = 32_874, 73_416  # the same years in a spreadsheet
_COMPACT = ("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d%H", "%Y%m%d", "%y%m%d%H%M%S", "%y%m%d%H%M", "%y%m%d")
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
_HAS_OFFSET = r":\d\d(\.\d+)?\s*([AaPp][Mm]\s*)?" + _OFFSET + r"(\s|$)"
_ZONE_NAME = r"^(?P<time>.*?)(?P<zone> [A-Z]{3,5})?$"
_SAMPLE = 2000
_NOT_A_TIME = ", which is not a time like the rest"


def as_seconds(column: Column, starts: BoolArray, time_format: str | None, time_zone: str | None) -> FloatArray:
    """Return each time in seconds from some origin. `starts` marks the first row of each run."""
    zone = _as_zone(time_zone)
    if (blank := pc.equal(column.text, "").to_numpy()).any():
        raise column.fault(blank, "; every row needs a time")
    first = column.text[0].as_py()
    if time_format in _UNITS or (time_format is None and re.fullmatch(r"[+-]?[\d,' ]*[.,]?\d+([eE][+-]?\d+)?", first)):
        return _from_numbers(column, time_format)
    times = _parsed(column, time_format) if time_format else _from_text(column, starts, zone is not None)
    if zone and times.tz is None:
        times = _localised(column, times, starts, zone)
    return _since_first(times)


def _as_zone(name: str | None) -> zoneinfo.ZoneInfo | None:
    try:
        return None if name is None else zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"there is no time zone {quoted(name)}; give a name such as Europe/Berlin") from None


def _since_first(times: pd.DatetimeIndex) -> FloatArray:
    return (times.asi8 - times.asi8[0]) / (np.timedelta64(1, "s") / np.timedelta64(1, times.unit))


def _from_numbers(column: Column, unit: str | None) -> FloatArray:
    values = (
        as_values(column, keep=["-127", "-999", "-9999", "65535"])
        if matches(column.text, r"^[-+\d.,' eE]+$").all()
        else None
    )
    if not isinstance(values, np.ndarray):
        raise column.fault(~matches(column.text, r"^[+-]?\d+([.,]\d+)?$"), _NOT_A_TIME)
    if unit is None:
        _refuse_dates_that_look_like_numbers(column, values)
        fits = {
            name: (_EPOCH_RANGE[0] <= values * size) & (values * size < _EPOCH_RANGE[1])
            for name, size in _UNITS.items()
        }
        unit = next((name for name in list(_UNITS)[:4] if 2 * fits[name].sum() > len(values)), "seconds")
        if unit != "seconds" and not fits[unit].all():
            raise column.fault(~fits[unit], f"{_NOT_A_TIME}, which are epoch {unit}; or give --time-format")
    seconds = (values - values[0]) * _UNITS[unit]
    return seconds.round(2) if unit == "days" else seconds


def _refuse_dates_that_look_like_numbers(column: Column, values: FloatArray) -> None:
    def is_whole(numbers: FloatArray) -> bool:
        return bool((np.abs(numbers - numbers.round()) < 0.05).all())

    everywhere = np.ones(1, bool)
    in_range = _SERIAL_DAYS[0] <= values.min() and values.max() <= _SERIAL_DAYS[1]
    if in_range and is_whole(values * _UNITS["days"]) and not is_whole(values * 1000):
        raise column.fault(
            everywhere,
            ", which could be a spreadsheet's count of days; give --time-format days, or --time-format seconds",
        )
    sample = _sample(column.text)
    for spelling in _COMPACT:
        if matches(sample, rf"^\d{{{len(spelling) + 2 * ('%Y' in spelling)}}}$").all():
            times = _attempt(sample, spelling)
            # An epoch of ten digits could also pass for two-digit years, and is by far the more common.
            is_epoch = "%y" in spelling and _EPOCH_RANGE[0] <= values[0] < _EPOCH_RANGE[1]
            if not (is_epoch or times.hasnans) and times.year.min() >= 1990 and times.year.max() <= 2100:
                raise column.fault(
                    everywhere, f", which looks like a date; give --time-format '{spelling}', or --time-format seconds"
                )


def _from_text(column: Column, starts: BoolArray, knows_zone: bool) -> pd.DatetimeIndex:
    if (times := _from_iso(column.text)) is not None:
        return times
    text = _with_plain_zones(column, knows_zone)
    if (times := _from_iso(text)) is not None:
        return times
    has_offset = matches(text, _HAS_OFFSET)
    if has_offset.any() and not has_offset.all():
        raise column.fault(has_offset != has_offset[0], ", but either every time has an offset from UTC or none has")
    spellings = _spellings(max(text[:50].to_pylist(), key=len))
    failures = {spelling: _attempt(_sample(text), spelling).isna().sum() for spelling in spellings}
    if not failures:
        raise column.fault(
            np.ones(1, bool), ", which is not a time in a known form; give --time-format, such as '%d/%m/%Y %H:%M'"
        )
    likeliest = [spelling for spelling in spellings if failures[spelling] == min(failures.values())]
    attempts = {spelling: _attempt(text, spelling) for spelling in likeliest}
    whole = {spelling: times for spelling, times in attempts.items() if not times.hasnans}
    if not whole:
        raise column.fault(min((times.isna() for times in attempts.values()), key=np.sum), _NOT_A_TIME)
    gaps = {spelling: np.where(starts, 0, np.diff(_since_first(times), prepend=0)) for spelling, times in whole.items()}
    # Clocks go back by hours at most. A format under which the log goes back by a day is not its format.
    spelling, *others = [each for each in whole if gaps[each].min() > -_UNITS["days"] / 2] or whole
    for other in others:
        if (differ := gaps[other] != gaps[spelling]).any():
            advice = f"give --time-format '{printable(spelling)}' or '{printable(other)}'"
            raise column.fault(differ, f", which could have the year, the day or the month first; {advice}")
    return whole[spelling]


def _from_iso(text: pa.ChunkedArray) -> pd.DatetimeIndex | None:
    for timestamp in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:10].cast(timestamp)
            return pd.DatetimeIndex(text.cast(timestamp).to_pandas())
    return None


def _with_plain_zones(column: Column, knows_zone: bool) -> pa.ChunkedArray:
    """Return the times with GMT+0100 as +0100, and without a zone's name, which says nothing if it never changes."""
    text = column.text
    for pattern, plain in [
        (r" \(.*\)$", ""),
        (r"(GMT|UTC)([+-]\d)", r"\2"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"[\s\x{a0}\x{202f}]+", " "),
    ]:
        text = pc.replace_substring_regex(text, pattern, plain) if matches(text, pattern).any() else text
    parts = pc.extract_regex(text, _ZONE_NAME)
    zones = pc.struct_field(parts, "zone")
    if (changes := pc.not_equal(zones, zones[0]).to_numpy()).any() and not knows_zone:
        raise column.fault(changes, ", in another zone than the first row; give --time-zone, such as Europe/Berlin")
    suffix = (
        "Z"
        if zones[0].as_py() in (" UTC", " GMT") and not changes.any() and not matches(text[:1], _HAS_OFFSET)[0]
        else ""
    )
    return pc.binary_join_element_wise(pc.struct_field(parts, "time"), suffix, "")


def _spellings(time: str) -> list[str]:
    """Return the `strptime` formats that a time could be in."""
    if re.match(r"\d{4}-\d\d-\d\d([T ]\d\d:[^APap]*)?$", time):
        return ["ISO8601"]

    def clock(match: re.Match[str]) -> str:
        parts = "%I:%M" if match["half"] else "%H:%M"
        parts += (":%S" if match["s"] else "") + (".%f" if match["f"] else "")
        return parts + re.sub(r"\w+", "%p", match["half"] or "") + re.sub(r"\S+", "%z", match["zone"] or "")

    pattern = r"\d\d?:\d\d(?P<s>:\d\d(?P<f>\.\d+)?)?(?P<half> ?[AaPp][Mm])?(?P<zone> ?" + _OFFSET + r"(?= |$))?"
    spelling = re.sub(pattern, clock, time.replace("%", "%%"))
    for names, code in [
        (calendar.day_name[:], "%A"),
        (calendar.day_abbr[:], "%a"),
        (calendar.month_name[1:], "%B"),
        (calendar.month_abbr[1:], "%b"),
    ]:
        spelling = re.sub(rf"(?i)(?<![a-z%])({'|'.join(names)})(?![a-z])", code, spelling)
    numbers = re.findall(r"\d+", spelling)
    orders = {0: [""], 1: ["8"], 2: ["dy", "yd"] if re.search("%[bB]", spelling) else [], 3: ["dmy", "mdy", "ymd"]}
    spellings = []
    for order in orders.get(len(numbers), []):
        year = "%Y" if "y" in order and len(numbers[order.index("y")]) == 4 else "%y"
        codes = {"8": "%Y%m%d", "d": "%d", "m": "%m", "y": year}
        if not (order == "mdy" and re.search(r"\d\.\d", spelling)):  # Dates with dots never have the month first.
            spellings.append(
                re.sub(r"\d+", "{}", re.sub("[{}]", "?", spelling)).format(*(codes[letter] for letter in order))
            )
    return spellings + [each.replace("%B", "%b") for each in spellings if "%B" in each]  # May is both.


def _sample(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return text.take(np.unique(np.linspace(0, len(text) - 1, _SAMPLE).astype(int)))


def _attempt(text: pa.ChunkedArray, spelling: str) -> pd.DatetimeIndex:
    """Return the times, with NaT for each that is not in this format."""
    has_zone = "%z" in spelling.lower() or (spelling == "ISO8601" and matches(text[:1], _HAS_OFFSET)[0])
    try:
        return pd.DatetimeIndex(
            pd.to_datetime(text.to_pandas(), format=spelling, utc=bool(has_zone), errors="coerce", cache=False)
        )
    except (ValueError, re.error) as error:
        raise ValueError(f"the times cannot be read as {quoted(spelling)} ({printable(error)[:100]})") from None


def _parsed(column: Column, spelling: str) -> pd.DatetimeIndex:
    if (times := _attempt(column.text, spelling)).hasnans:
        raise column.fault(times.isna(), f", which is not a time in the format {quoted(spelling)}")
    return times


def _localised(column: Column, times: pd.DatetimeIndex, starts: BoolArray, zone: zoneinfo.ZoneInfo) -> pd.DatetimeIndex:
    """Return wall-clock times in their zone. In the hour that repeats, the second pass begins where the clock falls."""
    is_repeated = times.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    is_first_pass = np.ones(len(times), bool)
    rows = np.flatnonzero(is_repeated)
    for hour in np.split(rows, np.flatnonzero((np.diff(rows) > 1) | starts[rows[1:]]) + 1):
        changes = np.diff(times.asi8[hour])
        falls = np.flatnonzero(changes <= 0 if len(hour) == 2 else changes < 0)
        is_first_pass[hour[falls[0] + 1 :] if len(falls) else []] = False
    zoned = times.tz_localize(zone, ambiguous=is_first_pass, nonexistent="NaT")
    if zoned.hasnans:
        raise column.fault(zoned.isna(), f", which the clocks of {zone} skipped; is --time-zone right?")
    return zoned
