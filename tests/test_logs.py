"""Logs as people save them give the clean file's table, or a message that says why not."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from telefill.errors import TelefillError
from telefill.table import Table
from telefill_ground.logs import Log, check_log_output, find_logs, read_log, write_log

NAN = np.nan
CLEAN = "time,alt,mode\n0.0,1.5,AUTO\n0.5,,\n1.0,-2.25,RTL\n"
MAY_31_S = 1717165800  # 2024-05-31 14:30:00 UTC
QUICK = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def read(folder: Path, content: str | bytes, **options: str) -> Log:
    path = folder / "flight.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, **options)


def written(log: Log, table: Table | None = None, *, same_rows: bool = True, name: str = "out.csv") -> str:
    path = log.path.parent / name
    write_log(path, table or log.table, log, same_rows=same_rows)
    return path.read_text(encoding="utf-8")


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'time,alt,mode\n"0,0","1,5",AUTO\n"0,5",,\n"1,0","-2,25",RTL\n',
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "time with a unit": CLEAN.replace("time", "Time (s)"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Flight 7, morning\nDate,2024-05-31\n\n" + CLEAN,
    "comments": "# time, in seconds, then the rest\n" + CLEAN.replace("0.5,", "# gust, strong\n0.5,"),
    "header as a comment": "# " + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": CLEAN.replace("\n", ",\n").replace("mode,", "mode"),
    "NA and null": CLEAN.replace(",,", ",NA,null"),
    "nan and dash": CLEAN.replace(",,", ",nan,-"),
    "None": CLEAN.replace(",,", ",None,"),
    "infinity": CLEAN.replace(",,", ",-inf,"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "cut-off line": CLEAN + "1.5,3",
    "total row": CLEAN + "Total,-0.75,\n",
    "zero bytes": CLEAN + "1.5,3.5,RT" + "\0" * 99,
    "no last line ending": CLEAN.rstrip(),
    "repeated header": CLEAN.replace("1.0,", "time,alt,mode\n1.0,"),
    "row of units": CLEAN.replace("mode\n", "mode\n[s],[m],\n"),
    "logger's preamble": '"TOA5","site","CR1000","os","program","T"\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "aligned with spaces": "My time log\n#time  alt mode\n 0.0  1.5 AUTO\n 0.5  NaN -\n 1.0 -2.25 RTL\n",
    "dashes": CLEAN.replace(",,", ",--.--,--:--:--"),
    "units in cells": CLEAN.replace("1.5", "1.5 m").replace("2.25", "2.25m"),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "padded quotes": CLEAN.replace("AUTO", ' "AUTO" '),
    "row numbers": ",time,alt,mode\n0,0.0,1.5,AUTO\n1,0.5,,\n2,1.0,-2.25,RTL\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_gives_the_clean_table(tmp_path, form):
    table = read(tmp_path, SAVED_FORMS[form]).table
    assert table.time_s.tolist() == [0, 0.5, 1]
    assert list(table.columns) == ["alt", "mode"]
    assert_array_equal(table.columns["alt"], [1.5, NAN, -2.25])
    assert table.columns["mode"].tolist() == ["AUTO", None, "RTL"]


def test_only_what_was_chosen_or_skipped_is_noted(tmp_path):
    assert read(tmp_path, CLEAN).notes == ()
    assert read(tmp_path, CLEAN + "1.5,3").notes[0].startswith("skipped damaged rows (1): line 5")
    assert "not 't'" in read(tmp_path, "t,time\n20.5,0\n").notes[0]
    assert "200000 s apart" in read(tmp_path, "timestamp,a\n100000,1\n300000,2\n").notes[0]
    assert "unit m" in read(tmp_path, "time,alt\n0,1.5 m\n1,2 m\n").notes[0]


def test_rows_stay_in_file_order(tmp_path):
    assert read(tmp_path, "t,a\n2,1\n1,2\n1,3\n").table.time_s.tolist() == [2, 1, 1]


def test_flags_labels_and_huge_integers_are_text(tmp_path):
    content = "tag,t,armed,fix,serial\n#1,0,true,NONE,9007199254740993\n#2,1,false,NONE,7\n"
    assert {name: values.tolist() for name, values in read(tmp_path, content).table.columns.items()} == {
        "tag": ["#1", "#2"],
        "armed": ["true", "false"],
        "fix": ["NONE", "NONE"],
        "serial": ["9007199254740993", "7"],
    }


@pytest.mark.parametrize(
    ("content", "value"),
    [("t;a\n0,5;1,250\n", 1.25), ("t;a\n0;1.234,5\n", 1234.5), ('t,a\n0,"1,234.5"\n', 1234.5)],
)
def test_the_rest_of_the_file_settles_what_a_comma_means(tmp_path, content, value):
    assert read(tmp_path, content).table.columns["a"].tolist() == [value]


@pytest.mark.parametrize(
    ("name", "cell", "time_s"),
    [
        ("time_ms", "1500", 1.5),
        ("TimeUS", "1500000", 1.5),
        ("Time [µs]", "1500000", 1.5),
        ("time_boot_ms", "1500", 1.5),
        ("Time (min)", "1.5", 90),
        ("timestamp", "1717165800.25", MAY_31_S + 0.25),
        ("timestamp", "1717165800250", MAY_31_S + 0.25),
        ("timestamp", "1717165800250000", MAY_31_S + 0.25),
        ("timestamp", "1717165800250000000", MAY_31_S + 0.25),
        ("datetime", "2024-05-31T14:30:00.25Z", MAY_31_S + 0.25),
        ("datetime", "2024-05-31 16:30:00+02:00", MAY_31_S),
        ("datetime", "2024-05-31 09:00:00 -0530", MAY_31_S),
        ("datetime", "20240531T143000Z", MAY_31_S),
        ("datetime", "31.05.2024 14:30:00,25", MAY_31_S + 0.25),
        ("datetime", "5/31/2024 2:30 PM", MAY_31_S),
        ("datetime", "Fri, 31 May 2024 14:30:00 GMT", MAY_31_S),
        ("time", "14:30:00.25", 52200.25),
    ],
)
def test_times_become_seconds(tmp_path, name, cell, time_s):
    assert read(tmp_path, f"{name};a\n{cell};1\n").table.time_s.tolist() == [time_s]


def test_options_beat_the_header(tmp_path):
    table = read(tmp_path, "time,Tick_ms\n7,1500\n", time_column="tick_ms", time_unit="us").table
    assert table.time_s.tolist() == [0.0015]
    assert table.columns["time"].tolist() == [7]
    with pytest.raises(TelefillError, match="did you mean 'time'"):
        read(tmp_path, CLEAN, time_column="tmie")
    with pytest.raises(TelefillError, match="s, ms, us, ns"):
        read(tmp_path, CLEAN, time_unit="weeks")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,a\n", "no rows"),
        ("0,1\n1,2\n", "no header"),
        ("a,b\n1,2\n", "no time column among 'a', 'b'.*--time-column"),
        ("time,a,b\n0,1,2\ntime,b,a\n1,2,3\n", "line 3 starts a different header"),
        ('time,a\n0,"x\n', "line 2 has a stray quote"),
        ("time;a\n0;1,250\n", "line 2.*'1,250' may have a decimal or a thousands comma"),
        ("time,a\n01/02/2024 10:00:00,1\n", "day first or month first.*--date-order"),
        ("time,a\n2024-02-30 10:00:00,1\n", "line 2.*not a time"),
        ("time,a\n12:30,1\n", "--time-unit s.*--time-unit min"),
        ("time,a,b\n0,1\n1,2\n2,3\n", "line 2 has 2 cells"),
        ("time,a\n0,1,5\n1,2,5\n2,3,5\n3,4\n", "line 2 has 3 cells"),
        ("time,a\n" + "".join(f"{100 * row},1\n" for row in range(30)), "steps by 100.*--time-unit"),
        ("time,a\n" + "".join(f"{10**9 + 4000 * row},1\n" for row in range(30)), "--time-unit"),
        ("date,a\n" + "2024-05-31,1\n" * 30, "same in every row.*--row-rate"),
        ("T,a\n" + "20.5,1\n20.6,1\n" * 30, "no time column"),
        ("hour,minute,seconds,a\n1,2,3,4\n", "no time column"),
        ("time,a\n45443.60417,1\n45443.60418,2\n", "day number"),
        ("datetime,a\n45443.604,1\n", "day number"),
        ("time,a\n0,é\n".encode("latin-1"), "line 2 is not UTF-8"),
        ("time" + ",a" * 6000, "more than 5000 columns"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(TelefillError, match=rf"flight\.csv: .*{message}"):
        read(tmp_path, content)


def test_a_table_past_the_size_limit_is_refused(tmp_path):
    with pytest.raises(TelefillError, match="cells; split it"):
        read(tmp_path, "time" + ",a" * 4000 + "\n" + "1,2\n" * 200_000)


def test_filled_values_never_become_truth(tmp_path):
    log = read(tmp_path, "a,a_filled,a_std,t,m,m_filled\n1.5,0,0,0,X,0\n2.5,1,0.1,1,X,1\n,,,2,,\n")
    assert "2 filled values" in log.notes[0]
    assert written(log) == "a,t,m\n1.5,0,X\n,1,\n,2,\n"


def test_a_users_own_filled_column_is_kept(tmp_path):
    assert list(read(tmp_path, "t,tank,tank_filled\n0,5,1\n").table.columns) == ["tank", "tank_filled"]


def test_a_folder_gives_its_logs_sorted_and_once(tmp_path):
    (tmp_path / "inner.csv").mkdir()
    for name in ("b.CSV", "a.tsv", ".hidden.csv", "photo.jpg", "inner.csv/c.csv"):
        (tmp_path / name).touch()
    assert find_logs([tmp_path, tmp_path / "inner.csv/../a.tsv"]) == [tmp_path / "a.tsv", tmp_path / "b.CSV"]


def test_a_folder_may_hold_other_things(tmp_path):
    others = {
        "README.txt": "Logs, by time of take-off.\nTime, wind and 2 pilots are listed.\n1 flight.",
        "README.md": "|time|alt|\n|-|-|\n|0|1|\n|1|2|\n",
        "LICENSE": "Copyright 2024, the pilots\n",
        "fleet.toml": "rate_hz = 5\n",
        "camera.json": '{"time": 1, "iso": 100}',
        "console.log": "12:00:01 starting\n12:00:02 ready, waiting\n",
        "photo.png": "\x89PNG\r\n\x1a\n\0\0",
        "~$book.xlsx": "lock",
    }
    logs = {"a.dat": CLEAN, "b": CLEAN, "c.txt": '1 {"a":1}\n2 {"a":2}\n', "d.log": CLEAN.replace(",", ";")}
    for name, content in (others | logs).items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    assert [path.name for path in find_logs([tmp_path])] == list(logs)


def test_a_path_without_logs_is_refused(tmp_path):
    for name, message in (("gone.csv", "does not exist"), (".", "holds no logs")):
        with pytest.raises(TelefillError, match=message):
            find_logs([tmp_path / name])
    with pytest.raises(TelefillError, match="No such file"):
        read_log(tmp_path / "gone.csv")


def test_the_same_rows_keep_their_time_cells_and_integers(tmp_path):
    content = "sats,Time (ms),alt\n9,0100,2.0\n,0200.50,\n"
    log = read(tmp_path, content)
    assert written(log) == content
    assert written(log, name="out.TSV") == content.replace(",", "\t")


def test_each_column_type_is_written_with_empty_cells_for_missing(tmp_path):
    log = read(tmp_path, "t,sats\n0,9\n1,\n")
    columns = {
        "sats": np.array([9, 9.5]),
        "std": np.array([0.1, NAN], np.float32),
        "flag": np.array([-1, 1], np.int8),
        "mode": np.array(["a,b", None], object),
    }
    assert (
        written(log, Table(log.table.time_s, columns))
        == 't,sats,std,flag,mode\n0,9.0,0.1,,"a,b"\n1,9.5,,1,\n'
    )


@pytest.mark.parametrize(
    ("name", "cell", "later"),
    [
        ("time", "1", "1.25"),
        ("time_ms", "1000", "1250"),
        ("time_ms", "0.5", "250.5"),
        ("time", "1717165800000000000", "1717165800250000000"),
        ("time", "31.05.2024 14:30", "2024-05-31T14:30:00.250"),
        ("time", "2024-05-31T16:30:00+02:00", "2024-05-31T14:30:00.250Z"),
    ],
)
def test_new_rows_are_timed_in_the_logs_unit(tmp_path, name, cell, later):
    log = read(tmp_path, f"{name},a\n{cell},1\n")
    table = Table(log.table.time_s + 0.25, log.table.columns)
    assert written(log, table, same_rows=False) == f"{name},a\n{later},1\n"


def test_text_cannot_become_a_formula(tmp_path):
    log = read(tmp_path, "t,=sum\n0,=1+1\n1,@home\n2,-x\n3,'tis\n")
    assert written(log) == "t,'=sum\n0,'=1+1\n1,'@home\n2,'-x\n3,'tis\n"


def test_an_output_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(TelefillError, match=r"\.csv, \.tsv, \.txt"):
        check_log_output(tmp_path / "out.xlsx")
    with pytest.raises(TelefillError, match="cannot write"):
        written(read(tmp_path, CLEAN), name="flight.csv/out.csv")


LABELS = st.one_of(
    st.sampled_from(["NA", "'NA", "-", "null", "nan", "#1", "''=x"]),
    st.text("ab=+-@#'\",;\t\n é", min_size=1).filter(lambda text: text == text.strip()),
)


@QUICK
@given(
    rows=st.lists(
        st.tuples(st.floats(-9e9, 9e9), st.none() | st.floats(allow_infinity=False), st.none() | LABELS),
        max_size=6,
    ),
    name=st.sampled_from(["mode", "=mode", "#mode", "'-mode", "a;b,c"]),
    ending=st.sampled_from([".csv", ".tsv"]),
)
def test_a_written_table_reads_back_exactly(tmp_path_factory, rows, name, ending):
    like = read(tmp_path_factory.getbasetemp(), "m,time_s\nx,0\n")
    times, values, labels = zip((0.0, 1.0, "AUTO"), *rows, strict=True)
    columns = {name: np.array(labels, object), "alt": np.array(values, float)}
    path = like.path.with_name("out" + ending)
    write_log(path, Table(np.array(times), columns), like, same_rows=False)
    table = read_log(path).table
    assert table.time_s.tolist() == list(times)
    assert table.columns[name].tolist() == list(labels)
    assert_array_equal(table.columns["alt"], columns["alt"])


PIECES = st.sampled_from(
    [*",,,;\t\n\n\n\r\"'#-. \0", "time", "a", "0", "1", "1,5", "1e999", "NA", "2024-05-31", " 10:00:00", "Z"]
)
SCRAPS = st.lists(PIECES, max_size=20).map(lambda pieces: "".join(pieces).encode())


@QUICK
@given(start=st.sampled_from([b"", b"time,a\n", b"a;t\n1;"]), rest=st.binary() | SCRAPS)
def test_any_bytes_give_a_log_or_one_line_of_error(tmp_path_factory, start, rest):
    try:
        table = read(tmp_path_factory.getbasetemp(), start + rest).table
    except TelefillError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert np.isfinite(table.time_s).all()
        assert all(len(values) == len(table.time_s) for values in table.columns.values())
