import gzip
import json
from dataclasses import astuple

import duckdb
import numpy as np
import pytest

from app.data.batch import UNDATED, Batch, FeedbackRow, slots, winners
from app.data.errors import InvalidInput, TooLarge
from app.data.feedback import Kind
from app.data.fields import parse_id, parse_past_time
from app.files import spool
from app.files.feedback import read_training_files
from app.files.options import ReadOptions
from app.files.reader import reading

CLEAN = "user,item,rating,time\n1,0104257,4.5,1700000000\n2,Léon,3,\n"
ROWS = [("1", "0104257", 0, 4.5, 1_700_000_000_000), ("2", "Léon", 0, 3, UNDATED)]
BODY = CLEAN.partition("\n")[2]
OBJECTS = [
    {"userId": 1, "movieId": "0104257", "stars": 4.5, "created_at": 1700000000},
    {"movieId": "Léon", "userId": "2", "stars": "3", "note": {"a": 1}},
]


SAME = {
    "no header": BODY,
    "decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "decimal commas, no header": BODY.replace(",", ";").replace("4.5", "4,5"),
    "tabs": BODY.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "colons": BODY.replace(",", "::"),
    "spaces": BODY.replace(",", " "),
    "aligned": " " + CLEAN.replace(",", " \t  "),
    "padding": BODY.replace(",", " , "),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("0\n", "0\r").rstrip(),
    "quotes": '"user","item","rating","time"\r\n'
    '"1", "0104257" ,"4.5","1700000000"\r\n"2","Léon","3",""',
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Ratings\nUser,bob\nExported in 2024\n\n" + CLEAN,
    "sep line": "sep=;\n" + BODY.replace(",", ";"),
    "separator after rows": "user,item,rating,time\n" + BODY.replace("\n", ",\n"),
    "other names": ",Score,Note,ISBN,Created At,User ID\n"
    "0,4.5,a,0104257,1700000000000,1\n1,3,,Léon,,2",
    "name beside id": "user_id,movie,movie_id,rating,date\n1,Up,0104257,4.5,1700000000\n2,,Léon,3",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "json lines": "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
}


@pytest.mark.parametrize("name", SAME)
def test_a_variant_reads_like_the_clean_file(read, name):
    assert read(SAME[name]) == ROWS


def test_parquet(read, tmp_path):
    rows = "(1, '0104257', 4.5::FLOAT, to_timestamp(1700000000)), (2, 'Léon', 3, NULL)"
    duckdb.sql(f"FROM (VALUES {rows}) t(user_id, sku, rating, ts)").write_parquet(f"{tmp_path}/r")
    duckdb.sql("SELECT ['a,b', 'c'] AS tags, 7 AS id").write_parquet(f"{tmp_path}/i")
    assert read((tmp_path / "r").read_bytes()) == ROWS
    assert read((tmp_path / "i").read_bytes(), kind="items") == [
        {"item_id": "7", "tags": ["a,b", "c"]}
    ]
    with pytest.raises(InvalidInput, match="cannot be read"):
        read((tmp_path / "r").read_bytes()[:-20])


@pytest.mark.parametrize(
    ("encoding", "title"),
    [("utf-8", "Gië Dâbô-Loçfégé"), ("cp1252", "Über Misérables"), ("gbk", "霸王别姬")],
)
def test_the_first_accent_may_come_late(read, encoding, title):
    text = "id,title,note\n" + f"1,a,{'x' * 1000}\n" * 1200 + f"2,{title},\n"
    assert read(text.encode(encoding), kind="items")[-1]["title"] == title


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_be_cut_where_the_look_at_the_encoding_ends(
    read, monkeypatch, encoding, shift
):
    monkeypatch.setattr(spool, "BLOCK", 100)
    monkeypatch.setattr(spool, "_ENCODING_BYTES", 150)
    rows = [{"id": n, "title": "a" * shift + "🎬" * 9} for n in range(40)]
    content = json.dumps(rows, ensure_ascii=False).encode(encoding)
    assert read(content, kind="items")[0]["title"] == rows[0]["title"]


@pytest.mark.parametrize("mark", ["ß", "é", "°", "Ö"])
def test_one_stray_accent_among_numbers_is_not_cyrillic(read, mark):
    content = f'"1";"22";"4"\r\n"71";"586{mark}120334";"5"\r\n'.encode("cp1252")
    assert read(content)[1][1] == f"586{mark}120334"


def test_an_encoding_can_be_named(read):
    content = "id,title\n1,Брат\n2,Иван Васильевич меняет профессию\n".encode("cp1251")
    assert read(content, kind="items", encoding="cp1251")[0]["title"] == "Брат"
    with pytest.raises(InvalidInput, match="--encoding"):
        read(content, kind="items")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('" a, b "', " a, b "),
        (" a b ", "a b"),
        ('"a ""b"""', 'a "b"'),
        (r'"\"88\""', '"88"'),
        ('"a\\"', "a\\"),
        ('12" single', '12" single'),
        ('"Weird Al" live', '"Weird Al" live'),
        ('"a\r\n\r\nb"', "a\r\n\r\nb"),
        ("'71", "'71"),
        ("'=1", "=1"),
        ("'NULL", "NULL"),
    ],
)
def test_cells(read, cell, text):
    updates = read(f"id,title\n1,{cell}\n2,b\n", kind="items")
    assert [update["title"] for update in updates] == [text, "b"]


def test_a_quoted_cell_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK", 50)
    updates = read("id,title\n" + "".join(f'{n},"a \r\n b"\r\n' for n in range(99)), kind="items")
    assert [update["title"] for update in updates] == ["a \r\n b"] * 99


REFUSED = [
    ("", {}, "empty"),
    ("user,item,rating\n", {}, "no rows"),
    ("[]", {}, "no rows"),
    (b"PK\x03\x04", {}, "Save it as CSV"),
    (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cut short"),
    ("1,2,34", {"encoding": "utf-16"}, "--encoding"),
    ("1,2\n", {}, "No rating column"),
    (CLEAN, {"encoding": "nope"}, "not a known"),
    (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "Line 3 is not utf-8"),
    ('[{"user": 1}, {"us', {}, "cannot be read"),
    ("user,item,rating,score\n1,2,3,4\n", {}, "'rating' .* and 'score' .* --columns"),
    ("user,artist,weight\n1,2,3\n", {}, "--kind events"),
    ("user,artist,weight\n1,2,3\n", {"kind": "events"}, "--event-type"),
    ("1,2,300\n", {"kind": "events", "event_type": "view"}, "--columns"),
    (CLEAN, {"event_type": "view"}, "--kind events"),
    (CLEAN, {"kind": "items"}, "not a list of items"),
    (CLEAN, {"columns": "rating=stars"}, "must pick one"),
    (CLEAN, {"columns": "user=1,item=1"}, "must pick one"),
    (CLEAN, {"columns": "colour=1"}, "cannot use"),
    ("1|Up|2009|http://a\n", {"kind": "items"}, "--columns"),
    ("nr,titel\n1,Up\n", {"kind": "items"}, "Line 1 .* header or a row"),
    ("0,1,2\n7,8,4\n", {}, "header or a row"),
    ("1,2,3,01/02/2024\n", {}, "line 1: '01/02/2024'.*--date-order"),
    ("1,2,3,13/02/2024\n1,3,3,02/13/2024\n", {}, "either way round"),
    ("1,2,3,45316\n", {}, "day numbers"),
    ("1,2,0\n1,3,10\n1,4,4\n", {}, "from 0 to 10.*PREDILECT_RATING_SCALE"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, **options)


def test_options_settle_what_is_unclear(read):
    row = [("7", "8", 0, 4, UNDATED)]
    assert read("a,b,c\n8,7,4\n", columns="user=b,item=A,rating=c") == row
    assert read("user,item,rating,score\n7,8,1,4\n", columns="rating=score") == row
    assert read("4,x,8,7\n", columns="rating,-,item_id,user_id") == row
    assert read("0,1,2\n7,8,4\n", header=True, columns="user,item,rating") == row
    assert read("a,b,c\n7,8,4\n", header=True, columns="user,item,rating") == row
    assert read("user,item,rating,date\n7,8,4,soon\n", columns="time=") == row
    assert read("0,1,2\n", header=False) == [("0", "1", 0, 2, UNDATED)]
    assert read("7.0,9.78E+12,4\n", keep_ids=True)[0][:2] == ("7.0", "9.78E+12")


def test_invalid_rows_are_listed_by_line(read):
    lines = ["Title", "", "user,item,rating,note", '1,1,4,"two', 'lines"', "", "1,2,x,", "1,3,4,5,"]
    lines += [",4,4,", "1,9.78E+12,4,", "user,item,rating,note", '1,5,"1,234",', '1,"6,4', "1,7,4,"]
    expected = {
        "line 7, rating": "'x' must be a number",
        "line 8": "does not have 4 cells",
        "line 9, user": "must hold an id",
        "line 10, item": "looks rounded",
        "line 11": "repeats the header",
        "line 12, rating": "thousands or decimals",
        "line 13": "never closes",
    }
    with pytest.raises(InvalidInput, match="7 of 9") as refusal:
        read("\n".join(lines))
    assert [row[1] for row in read("\n".join(lines), skip_invalid=True)] == ["1", "7"]
    assert refusal.value.problems == list(map(astuple, read.summary.problems))
    assert [location for location, _ in refusal.value.problems] == list(expected)
    assert all(expected[location] in message for location, message in refusal.value.problems)


def test_broken_json_lines_are_listed_by_line(read):
    good = '{"user": 1, "item": 2, "rating": 3}'
    lines = [good, "", "{oops", "[1]", good.replace("1", "true"), good[:-1] + ', "time": 5}']
    assert read("\n".join(lines), skip_invalid=True) == [("1", "2", 0, 3, 5000)]
    assert [p.location for p in read.summary.problems] == ["line 3", "line 4", "line 5, user"]


def test_rows_above_a_header_are_not_dropped_silently(read):
    text = "Shop,2024\nid,title\n1,Up\n"
    with pytest.raises(InvalidInput, match=r"Line 2 .* header or a row"):
        read(text, kind="items")
    assert read(text, kind="items", header=True) == [{"item_id": "1", "title": "Up"}]
    assert len(read("1,Up\nb,Name\n", kind="items")) == 2


def accepted(parse, values):
    for number, value in enumerate(values):
        try:
            yield str(number), parse(value)
        except ValueError:
            continue


def test_ids_and_times_follow_the_rules_of_the_api(read):
    ids = [
        "007",
        7,
        " a ",
        "é" * 127,
        "é" * 128,
        "",
        ".",
        "..",
        "...",
        "a\n",
        "\x85",
        "\0",
        True,
        [1],
    ]
    times = [0, 1.5, 99_999_999_999, 10**11, 1_700_000_000.1234, "1700000000123", -1, -5, 1e300]
    times += ["2024-02-29", "2023-02-29", "2024-01-15T10:20", "2024-01-15 10:20:30.1239Z", "epoch"]
    times += ["2024-01-15T10:20:30-05:30", "2024-01-15T10:20:30+0100", "20240115T102030Z", "nan"]
    times += ["1969-12-31T23:59:59.999Z", "1960-01-01", "2999-01-01", "infinity", True, "1_000"]
    for field, place, parse, values in [
        ("item", 1, parse_id, ids),
        ("time", 4, parse_past_time, times),
    ]:
        rows = [{"user": n, "item": 1, "rating": 3, field: v} for n, v in enumerate(values)]
        found = [(row[0], row[place]) for row in read(json.dumps(rows), skip_invalid=True)]
        assert found == list(accepted(parse, values))


@pytest.mark.parametrize(
    ("cells", "order", "first"),
    [
        (["01/02/2024", "25/02/2024"], None, "2024-02-01"),
        (["1/2/24 3:04 PM", "2/25/24 3:04 AM"], None, "2024-01-02T15:04"),
        (["01.02.2024 10:30:05"], "dmy", "2024-02-01T10:30:05"),
        (["25 Jan 2024"], None, "2024-01-25"),
        (["20240125"], None, "2024-01-25"),
        (["2024-01-25 10:00:00 +0100"], None, "2024-01-25T09:00"),
    ],
)
def test_dates_as_spreadsheets_write_them(read, cells, order, first):
    text = "".join(f"1,{n},3,{cell}\n" for n, cell in enumerate(cells))
    assert read(text, date_order=order)[0][4] == parse_past_time(first)


def test_repeats_follow_the_rule_of_the_api_across_batches(read):
    rng = np.random.default_rng(0)
    rows = [
        FeedbackRow(str(user), str(item), Kind.RATING, 1 + n / 100, time * 1000 or UNDATED)
        for n, (user, item, time) in enumerate(rng.integers(0, [6, 9, 3], (200, 3)).tolist())
    ]
    batch = Batch.of(rows)
    row_slots = slots(batch.users, batch.kinds, batch.items)
    expected = [rows[n] for n in winners(row_slots, 0 * row_slots, batch.times)]
    text = "".join(f"{u},{i},{v},{t // 1000 if t > 0 else ''}\n" for u, i, _, v, t in rows)
    assert read(text, size=3) == expected
    assert read.summary.repeated == len(rows) - len(expected)


def test_events_take_their_type_from_a_column_or_the_option(read):
    assert [row[2] for row in read("1,2,Purchase\n1,2,view\n", kind="events")] == [1, 3]
    plays = read("userID\tartistID\tweight\n2\t51\t13883\n", kind="events", event_type="click")
    assert plays == [("2", "51", Kind.CLICK, 0, UNDATED)]


@pytest.mark.parametrize(
    "cell",
    ["a b|c", '"{""a b"",c}"', "a b; c", '"a b, c"', '"[""a b"", ""c""]"', "\"['a b', 'c']\""],
)
def test_tags(read, cell):
    assert read(f"id,genres\n1,{cell}\n", kind="items")[0]["tags"] == ["a b", "c"]


def test_items_without_a_header(read):
    for separator in ("::", "\t", ";"):
        text = "01::Good: Bad, Ugly::A|B\n2::Up and away::\n".replace("::", separator)
        assert read(text, kind="items") == [
            {"item_id": "01", "title": "Good: Bad, Ugly", "tags": ["A", "B"]},
            {"item_id": "2", "title": "Up and away"},
        ]


def test_a_repeated_item_takes_its_latest_cells_and_bad_ones_are_listed(read):
    text = "id,title,tags,available,deleted\n1,A,x,no,\n2,B,,,false\n1,C,[],,\n"
    text += f"3,{'t' * 1001},,,\n4,,{'t' * 256},,\n5,,,maybe,\nThe end\n"
    assert read(text, size=1, kind="items", skip_invalid=True) == [
        {"item_id": "1", "title": "C", "tags": [], "available": False},
        {"item_id": "2", "title": "B"},
    ]
    assert (read.summary.received, read.summary.invalid, read.summary.repeated) == (7, 4, 1)


def test_gzip_may_not_expand_past_the_limit(tmp_path):
    (tmp_path / "f").write_bytes(gzip.compress(b"1,2,3\n" * 1000))
    with pytest.raises(TooLarge), reading(tmp_path / "f", ReadOptions(), max_bytes=5000):
        pass


def test_training_files_share_their_numbers(tmp_path):
    (tmp_path / "a").write_text("u1,i1,10,7\nu2,i2,-3,8\nu1,i1,20,6\n")
    (tmp_path / "b").write_text("u3,i2,1\nu2,i3,2\n")
    train, test = read_training_files([tmp_path / "a", tmp_path / "b"], ReadOptions())
    assert (train.values.tolist(), train.times.tolist()) == ([10, -3], [7, 8])
    assert (test.users.tolist(), test.items.tolist()) == ([1, 2], [2, 1])
    assert {(data.user_count, data.item_count) for data in (train, test)} == {(3, 3)}
