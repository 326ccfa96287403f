"""Tables from real tools: their clocks, their damage, their formats."""

import csv
import json
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import NAN, REFERENCE, telefill_command
from telefill.errors import TelefillError
from telefill_ground.logs import blocks, delimited, read_log

LOGS = REFERENCE / "data" / "logs"
MAY_31_S = 1717165800  # 2024-05-31 14:30:00 UTC
QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
FORMATS = ["csv", "parquet", "xlsx", "jsonl", "json"]


def read(folder, content, name="flight.csv", **choices):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, **choices)


def table_of(header, rows):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def saved(frame, folder, ending):
    path = folder / f"flight.{ending}"
    method = {"xlsx": "excel", "jsonl": "ndjson"}.get(ending, ending)
    getattr(frame, f"write_{method}")(path)
    return path


def workbook(folder, **sheets):
    with xlsxwriter.Workbook(folder / "book.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return folder / "book.xlsx"


# file, options, seconds from the first good stamp to the last, a channel, its first value
REAL = [
    ("dji/Oct-10th*", [], 203.0, "latitude", 19.28332065),
    ("dji/Oct-1st*", [], 204.3, "pitch(degrees)", -0.3),
    ("dji/P4.csv", [], 106.247, "fc:control_mode", 0),
    ("radio/*134607.csv", [], 822.36, "GPS_lon", -1.264146),
    ("radio/*084257.csv", [], 12.45, "Hdg(°)", 33.8),
    ("radio/Sample*", [], 1922.3, "S1", -942),
    ("qgroundcontrol/*", [], 322.768, "gps.lat", 47.6197395),
    ("ecomapper/*131335*", [], 1818.7, "Temp C", 21.86),
    ("ecomapper/*135713*", [], 419.5, "pH", 8.5),
    ("ecomapper/biscayne*", ["--row-rate", 1], 1016, "pH", 8.2),
    ("weather/*", [], 2161, "XQ-iMet-XQ Pressure", 1011.47),
    ("platypus/*", ["--time-unit", "ms"], 1250.735, "sensor.BATTERY.data[0]", 16.782),
]


@pytest.mark.skipif(not LOGS.exists(), reason="needs the real logs in ../shared")
@pytest.mark.parametrize(
    ("pattern", "options", "duration_s", "channel", "first"), REAL, ids=[case[0] for case in REAL]
)
def test_a_real_log_is_read_to_its_duration_and_values(pattern, options, duration_s, channel, first):
    (path,) = LOGS.glob(pattern)
    keys = {"--row-rate": "row_rate_hz", "--time-unit": "time_unit"}
    table = read_log(path, **({keys[options[0]]: options[1]} if options else {})).table
    time_s = table.time_s[np.abs(table.time_s - np.median(table.time_s)) < 86_400]
    assert np.ptp(time_s) == pytest.approx(duration_s, abs=1e-3)
    assert table.columns[channel][np.isfinite(table.columns[channel])][0] == first
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        for name, cells in zip(header, zip(*rows[: len(table.time_s)], strict=True), strict=True):
            numbers = pl.Series(cells).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
            if name.strip() in table.columns and np.isfinite(numbers).any():
                assert_array_equal(table.columns[name.strip()], numbers, name)


@pytest.mark.parametrize(
    ("name", "cells", "choices", "time_s"),
    [
        ("time", ["23:59:59", "00:00:00", "23:59:59.5", "00:00:01"], {}, [86399, 86400, 86399.5, 86401]),
        ("time", ["14:00:00", "00:00:00", "14:00:02"], {}, [50400, 86400, 50402]),
        ("time", ["59:59.5", "00:00.5", "00:01.5"], {}, [3599.5, 3600.5, 3601.5]),
        ("time", ["11:59:59 PM", "12:00:01 AM"], {}, [86399, 86401]),
        ("time", ["12:30", "12:31"], {"time_unit": "s"}, [750, 751]),
        ("time", ["12:30", "12:31"], {"time_unit": "min"}, [45000, 45060]),
        ("time_ms", [65436, 0, 100], {}, [65.436, 65.536, 65.636]),
        ("time_us", [2**32 - 500, 500, 1500], {}, (2**32 + np.array([-500, 500, 1500])) / 1e6),
        ("time_ms", [2**31 - 10, 10 - 2**31, 30 - 2**31], {}, (2**31 + np.array([-10, 10, 30])) / 1e3),
        ("time_ms", [90000, 90100, 1200, 1300], {}, [90, 90.1, 1.2, 1.3]),
        ("time", ["01/02/1970 00:00:01"], {"date_order": "mdy"}, [86401]),
        ("time", ["01/02/1970 00:00:01"], {"date_order": "dmy"}, [31 * 86400 + 1]),
        ("time", [45443.604166666664], {"time_unit": "days"}, [MAY_31_S]),
        ("Aufnahme", ["31.05.2024 14:30:00", "31.05.2024 14:30:01"], {}, [MAY_31_S, MAY_31_S + 1]),
        ("Date (MM/DD/YYYY)", ["01/02/1970 00:00:01", "01/02/1970 00:00:02"], {}, [86401, 86402]),
        ("time", ["Fri May 31 14:30:00 2024"], {}, [MAY_31_S]),
        ("UTC", ["123058.00", "123059.00", "123100.00"], {}, [45058, 45059, 45060]),
        ("OSD.flyTime [s]", [0.1, 0.2], {}, [0.1, 0.2]),
        ("b", [7, 7, 7], {"row_rate_hz": 2}, [0, 0.5, 1]),
    ],
)
def test_a_clock_becomes_seconds(tmp_path, name, cells, choices, time_s):
    log = read(tmp_path, table_of(f"a,{name}", ((1.5, cell) for cell in cells)), **choices)
    assert_allclose(log.table.time_s, time_s, rtol=0, atol=1e-6)


def test_date_and_time_in_two_columns_pass_midnight(tmp_path):
    rows = [("5/31/24", "23:59:59", 1), ("", "00:00:00", 2), ("6/1/24", "00:00:01", 3)]
    log = read(tmp_path, table_of("Date,Time,a", rows))
    assert (log.table.time_s - MAY_31_S).tolist() == [34199, 34200, 34201]
    assert list(log.table.columns) == ["Date", "a"]


def test_seconds_and_nanoseconds_make_one_stamp(tmp_path):
    rows = [(MAY_31_S + row // 4, row % 4 * 250_000_000, row) for row in range(9)]
    log = read(tmp_path, table_of("header.stamp.sec,header.stamp.nanosec,a", rows))
    assert_array_equal(log.table.time_s - MAY_31_S, np.arange(9) / 4)


def moment(seconds, spelling="%Y-%m-%d %H:%M:%S.%f"):
    return (datetime(2024, 5, 31, 14, 30) + timedelta(seconds=seconds)).strftime(spelling)


@pytest.mark.parametrize(
    ("header", "row", "reason"),
    [
        ("datetime,elapsed", lambda n: (moment(n / 10, "%Y-%m-%d %H:%M:%S"), n / 10), "repeats its stamps"),
        ("datetime,ticks_time", lambda n: (moment(n / 10, "%Y-%m-%d %H:%M:%S"), n * 100), "as ms"),
        ("datetime,elapsed", lambda n: (moment(0), n / 10), "stands still"),
        ("Time,Probe clock", lambda n: (moment(n / 500), moment(n / 10)), "download"),
        ("time,Probe clock", lambda n: (n * 100, moment(n / 10)), "as ms"),
        ("time,Uptime,Time to Empty", lambda n: (n / 10, n * 7, 99 - n), "not 'Uptime'"),
    ],
)
def test_the_measurements_own_clock_is_chosen(tmp_path, header, row, reason):
    log = read(tmp_path, table_of(f"{header},a", ((*row(n), 1.5) for n in range(60))))
    assert_allclose(np.diff(log.table.time_s), 0.1, atol=1e-5)
    assert reason in " ".join(log.notes)


def test_headers_give_units_and_kinds(tmp_path):
    header = "t,Hdg(°),Yaw [rad],lat (deg),alt_m,Temp C,GSpd(kmh),Spin (deg),Sensor A,alt_min,q[0]"
    channels = read(tmp_path, table_of(header, [(0, 350, 3, 47, 1, 1, 1, 720, 1, 1, 1)])).channels
    assert {name: (channel.unit, channel.kind) for name, channel in channels.items()} == {
        "Hdg(°)": ("deg", "angle"),
        "Yaw [rad]": ("rad", "angle"),
        "lat (deg)": ("deg", "latitude"),
        "alt_m": ("m", None),
        "Temp C": ("degC", None),
        "GSpd(kmh)": ("km/h", None),
        "Spin (deg)": ("deg", None),
    }


def test_a_row_of_units_times_the_log(tmp_path):
    log = read(tmp_path, "time,yaw\nms,degrees\n500,10\n")
    assert (log.table.time_s[0], log.channels["yaw"].kind) == (0.5, "angle")


def test_odd_columns_are_made_usable(tmp_path):
    content = "t,GPS,a,a,,h(feet)\n0,54.5 -1.25,1,2,3,Available with any subscription\n1,,ERR,5,6,\n"
    columns = read(tmp_path, content).table.columns
    expected = {
        "GPS_lat": [54.5, NAN],
        "GPS_lon": [-1.25, NAN],
        "a": [1, NAN],
        "a_2": [2, 5],
        "column_5": [3, 6],
    }
    np.testing.assert_equal(columns, expected | {"h(feet)": [NAN, NAN]})


def test_sensors_that_take_turns_get_their_own_channels(tmp_path):
    rows = [(n, "ph" if n % 2 else "volts", 8 if n % 2 else 16) for n in range(4)]
    columns = read(tmp_path, table_of("t,sensor,value", rows)).table.columns
    np.testing.assert_equal(columns, {"volts": [16, NAN, 16, NAN], "ph": [NAN, 8, NAN, 8]})


DAMAGE = [
    b"7,1",
    b"7,1,x,y,z",
    b'7,1,"x',
    b"\0\0\0",
    b"7,\xff\xfe,x",
    b",1,x",
    b"1e99,1,x",
    b"#REF!,1,x",
    b"Total,9,",
]


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_row_loses_only_itself_in_any_block(tmp_path, monkeypatch, damage, at_once):
    for module in (blocks, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "LARGEST_AT_ONCE_BYTES", 10**6 * at_once)
    lines = [b"t,a,mode", *(b"%d,%d.5,M%d" % (n, n, n % 3) for n in range(400))]
    assert read(tmp_path, b"\n".join([*lines, b""])).notes == ()
    for place in (1, 300, 401):
        log = read(tmp_path, b"\n".join([*lines[:place], damage, *lines[place:], b""]))
        assert_array_equal(log.table.time_s, np.arange(400))
        assert_array_equal(log.table.columns["a"], np.arange(400) + 0.5)
        assert log.table.columns["mode"].tolist() == [f"M{n % 3}" for n in range(400)]
        assert len(log.notes) == 1
        assert f"line {place + 1}" in log.notes[0]


@pytest.mark.parametrize("mark", ".,")
def test_text_late_in_a_number_column_spoils_no_other_value(tmp_path, monkeypatch, mark):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    cells = ["no fix" if n == 500 else f"{n}{mark}25" for n in range(700)]
    log = read(tmp_path, "t;a\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    assert_array_equal(log.table.columns["a"], np.where(np.arange(700) == 500, NAN, np.arange(700) + 0.25))


@pytest.mark.parametrize("ending", FORMATS)
def test_every_format_drops_fills_and_keeps_bounds(tmp_path, ending):
    bounds = ["v1:7:0:2:5:0:0.2 a:linear:0.5:0", None, "v1:7:1:2:5:0:0.2 a:linear:0.5:0.4"]
    columns = {"a": [1.5, 2.5, 3.5], "a_filled": [0, 1, 0], "a_std": [0, 0.1, 0.0], "t": [0, 0.2, 0.4]}
    log = read_log(saved(pl.DataFrame(columns | {"telefill_bounds": bounds}, strict=False), tmp_path, ending))
    assert (list(log.table.columns), log.time.position) == (["a", "telefill_bounds"], 1)
    assert_array_equal(log.table.columns["a"], [1.5, NAN, 3.5])
    assert log.table.columns["telefill_bounds"].tolist() == bounds


@pytest.mark.parametrize("ending", FORMATS)
def test_every_format_fills_from_the_command(tmp_path, ending):
    frame = pl.DataFrame({"when": ["01/02/2024 10:00:00", "01/02/2024 10:00:01"], "alt": [1.0, 2.0]})
    arguments = ["--rate", 2, "--date-order", "dmy", "-o", tmp_path / "out.csv"]
    assert not telefill_command("fill", saved(frame, tmp_path, ending), *arguments)
    filled = pl.read_csv(tmp_path / "out.csv")
    assert filled.row(1)[:3] == ("2024-02-01T10:00:00.500", 1.5, 1)


@pytest.mark.parametrize(
    ("columns", "time_s"),
    [
        ({"when": [datetime(2024, 5, 31, 14, 30, s, tzinfo=timezone.utc) for s in (0, 1)]}, MAY_31_S),
        ({"date": [date(2024, 5, 31)] * 2, "time": [time(14, 30), time(14, 30, 1)]}, MAY_31_S),
        ({"time": [timedelta(seconds=2), timedelta(seconds=3)]}, 2),
        ({"time": [MAY_31_S * 10**9, (MAY_31_S + 1) * 10**9]}, MAY_31_S),
    ],
)
def test_parquet_has_typed_times_and_nested_columns(tmp_path, columns, time_s):
    frame = pl.DataFrame(columns | {"pose": [{"p": [1, 2], "ok": True}, None], "image": [b"\xff", b""]})
    table = read_log(saved(frame, tmp_path, "parquet")).table
    assert table.time_s.tolist() == [time_s, time_s + 1]
    assert_array_equal(table.columns["pose.p[1]"], [2, NAN])
    assert table.columns["pose.ok"].tolist() == ["true", None]


def test_a_workbook_may_have_titles_units_and_other_sheets(tmp_path):
    day = date(2024, 5, 31)
    rows = [[], ["Survey 7"], [], ["Date", "Time", "depth", "depth"], ["", "", "m", "ft"]]
    rows += [[day, time(14, 30), 1 / 3, 9], [day, time(14, 30, 1, 500_000), 2.5, "n/a"]]
    log = read_log(workbook(tmp_path, Notes=[["Calm, sunny"]], Empty=[], Data=rows))
    assert (log.table.time_s - MAY_31_S).tolist() == [0, 1.5]
    assert log.table.columns["depth"].tolist() == [1 / 3, 2.5]
    assert_array_equal(log.table.columns["depth_2"], [9, NAN])
    assert log.channels["depth_2"].unit == "ft"


def test_text_in_a_workbooks_column_rounds_none_of_its_numbers(tmp_path):
    rows = [["t", "a"], [0, 1 / 3], [1, "n/a"], [2, 1e-12], [3, "2.5"]]
    assert_array_equal(read_log(workbook(tmp_path, A=rows)).table.columns["a"], [1 / 3, NAN, 1e-12, 2.5])


def test_of_two_sheets_with_logs_the_user_chooses(tmp_path):
    path = workbook(tmp_path, A=[["t", "a"], [0, 1]], B=[["t", "a"], [0, 2]])
    assert read_log(path, sheet="B").table.columns["a"].tolist() == [2]
    for sheet, message in ((None, "'A', 'B'; choose one with --sheet"), ("C", "not in the workbook")):
        with pytest.raises(TelefillError, match=message):
            read_log(path, sheet=sheet)


@pytest.mark.parametrize(
    "second",
    [
        '{"t":1,"p":{"x":NaN,"v":[4,5]}}',
        '{"t":1,"p":{"x":"n/a","v":[4,5]}}',
        '{"t":1,"p":{"x":{},"v":[4,5]}}',
    ],
)
@pytest.mark.parametrize("tail", ["", "\n\n", '\n{"t":2,"p":{"x', "\n\0\0\0"])
def test_json_lines_keep_whatever_is_good(tmp_path, second, tail):
    table = read(tmp_path, '{"t":0,"p":{"x":1.5,"v":[3]}}\n' + second + tail, "flight.log").table
    assert table.time_s.tolist() == [0, 1]
    np.testing.assert_equal(table.columns, {"p.x": [1.5, NAN], "p.v[0]": [3, 4], "p.v[1]": [NAN, 5]})


@pytest.mark.parametrize(
    "prefix", ["{}\tI\t", "[2024-05-31 14:30:0{}] INFO ", "2024-05-31T14:30:0{}Z boat/gps "]
)
def test_text_before_json_may_hold_the_time(tmp_path, prefix):
    log = read(tmp_path, "".join(f'{prefix.format(n)}{{"a":{n}}}\n' for n in range(3)), "log.txt")
    assert np.diff(log.table.time_s).tolist() == [1, 1]
    assert log.table.columns["a"].tolist() == [0, 1, 2]


NUMBERS = st.none() | st.integers(-(10**9), 10**9).map(lambda number: number / 1024)


@pytest.mark.parametrize("ending", FORMATS)
@settings(QUICK, max_examples=15)
@given(rows=st.lists(st.tuples(NUMBERS, st.sampled_from([None, "RTL", 'a "b", c', "é\n{x"])), max_size=6))
def test_every_format_gives_back_what_was_saved(tmp_path_factory, ending, rows):
    values, labels = map(list, zip((0.5, "AUTO"), *rows, strict=True))
    frame = pl.DataFrame({"time": np.arange(len(values)) / 4, "a": values, "mode": labels})
    table = read_log(saved(frame, tmp_path_factory.getbasetemp(), ending)).table
    assert_array_equal(table.time_s, frame["time"])
    assert_array_equal(table.columns["a"], frame["a"].to_numpy())
    assert table.columns["mode"].tolist() == labels


def assert_log_or_one_line(path):
    try:
        table = read_log(path).table
    except TelefillError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert np.isfinite(table.time_s).all()
        assert all(len(values) == len(table.time_s) for values in table.columns.values())


@pytest.mark.parametrize("ending", FORMATS)
@QUICK
@given(at=st.floats(0, 1), lost=st.sampled_from([0, 1, 9, 10**6]), added=st.binary(max_size=3))
def test_any_damage_gives_a_log_or_one_line_of_error(tmp_path_factory, ending, at, lost, added):
    frame = pl.DataFrame({"time": [moment(n) for n in range(4)], "a": [1.5, None, 2, 3], "m": list("wxyz")})
    path = saved(frame, tmp_path_factory.getbasetemp(), ending)
    content = path.read_bytes()
    cut = int(at * len(content))
    path.write_bytes(content[:cut] + added + content[cut + lost :])
    assert_log_or_one_line(path)


KEYS = st.sampled_from(["t", "time", "a", "a.a", "type", "", "gps", "a[0]"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["x", "1", "", "10:00:00", "1.5 2.5"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


@QUICK
@given(rows=st.lists(st.dictionaries(KEYS, JSON, max_size=4), max_size=5))
def test_any_json_gives_a_log_or_one_line_of_error(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text("".join(json.dumps({"t": n} | row) + "\n" for n, row in enumerate(rows)))
    assert_log_or_one_line(path)
