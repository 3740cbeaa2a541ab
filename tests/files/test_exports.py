"""Files as shops, analytics tools and other recommenders write them."""

import json

import duckdb
import pytest

from app.data.batch import UNDATED
from app.data.errors import InvalidInput
from app.data.feedback import Kind
from app.data.fields import parse_time
from app.files.names import usual_event_type

NOON = parse_time("2024-07-25T12:00:00Z")


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


@pytest.mark.parametrize(
    ("type", "names"),
    [
        ("view", "watch,READ,Play,view_item,Product Viewed,detail-page-view,pv"),
        ("click", "Click,select_item,Product Clicked"),
        ("cart", "addtocart,add_to_cart,AddToBasket,Product Added"),
        ("purchase", "transaction,buy,Order Completed,purchased,Placed Order"),
        ("like", "star,bookmark,Favourite,add_to_wishlist,Product Added to Wishlist"),
        ("dismiss", "dislike,Not interested,thumbs_down"),
        (None, "remove_from_cart,view_cart,view_item_list,unlike,Order Refunded,checkout,heard,1"),
    ],
)
def test_the_usual_names_of_events(type, names):
    assert {name: usual_event_type(name) for name in names.split(",")} == dict.fromkeys(
        names.split(","), type
    )


def test_event_names_map_or_drop_and_the_summary_says_so(read):
    log = "user,item,event\n1,a,Heard\n1,,scroll\n1,b,star\n2,a,scroll\n2,b,watch\n"
    rows = read(log, kind="events", event_names="heard=view, SCROLL=-,star=click")
    assert [row[1:3] for row in rows] == [("a", Kind.VIEW), ("b", Kind.CLICK), ("b", Kind.VIEW)]
    summary = read.summary
    assert summary.event_names == {"scroll": "-", "Heard": "view", "star": "click", "watch": "view"}
    assert (summary.received, summary.dropped, summary.invalid) == (5, 2, 0)


@pytest.mark.parametrize("empty", ["NULL", "\\N", "NaN", '=""'])
def test_empty_is_empty_in_every_column_of_text(read, empty):
    text = (
        f"id,title,tags,available,published_at\n1,{empty},{empty},{empty},{empty}\n{empty},B,,,\n"
    )
    assert read(text, kind="items", skip_invalid=True) == [{"item_id": "1"}]


def test_a_nan_is_empty_and_the_text_null_in_json_is_not(read):
    nan = float("nan")
    rows = lines(
        {"id": "NULL", "title": nan, "tags": [nan, "NULL", None]}, {"id": nan, "title": "B"}
    )
    assert read(rows, kind="items", skip_invalid=True) == [{"item_id": "NULL", "tags": ["NULL"]}]
    table = duckdb.sql("FROM (VALUES (7.0::DOUBLE, 'NaN'::DOUBLE), ('NaN', 1)) t(id, title)")
    assert read(table, kind="items", skip_invalid=True) == [{"item_id": "7"}]
    assert read("id,tags\n1,a|NULL|\\N\n", kind="items")[0]["tags"] == ["a"]


@pytest.mark.parametrize(
    ("column", "listed", "withdrawn"),
    [
        ("IsHidden", "false", "true"),
        ("Published", "1", "-1"),
        ("is_active", "t", "f"),
        ("status", "active", "Archived"),
        ("post_status", "publish", "draft"),
        ("availability", "in stock", "out_of_stock"),
        ("Active (0/1)", "1", "0"),
        ("availability", "https://schema.org/InStock", "https://schema.org/OutOfStock"),
        ("in_stock", "12", "0"),
        ("discontinued", "N", "Y"),
        ("deleted_at", "NULL", "2024-01-25 10:00:00"),
    ],
)
def test_withdrawn_items_stay_withdrawn(read, column, listed, withdrawn):
    updates = read(f"id,title,{column}\n1,A,{listed}\n2,B,{withdrawn}\n", kind="items")
    assert [update.get("available", True) for update in updates] == [True, False]
    assert read.summary.withheld == 1


def test_any_column_can_withdraw_an_item_and_another_kind_of_status_does_not(read):
    text = "id,title,published,status\n1,A,true,active\n2,B,true,draft\n3,C,false,active\n"
    assert [update["available"] for update in read(text, kind="items")] == [True, False, False]
    assert read("id,title,status\n1,A,Released\n", kind="items") == [{"item_id": "1", "title": "A"}]
    assert read.summary.ignored_columns == ["status"]


@pytest.mark.parametrize(
    ("header", "cells", "time"),
    [
        ("order_no,Ordered", "1700000001,2024-07-25 12:00", NOON),
        ("birth_date,seen_when", "1990-01-01,1721908800", NOON),
        ("reviewTime,unixReviewTime", '"07 25, 2024",1721908800', NOON),
        ("time,date", "12:00,2024-07-25T12:00", NOON),
        ("order_no,birthday", "1700000001,1990-01-01", UNDATED),
    ],
)
def test_the_time_is_the_column_that_holds_one(read, header, cells, time):
    assert read(f"user,item,rating,{header}\n1,2,3,{cells}\n")[0][4] == time


def test_items_have_usual_names_for_tags_descriptions_and_dates(read):
    text = "sku,name,Labels,main_category,Body (HTML),created_at,release_date,valid_until\n"
    text += "1,A,a|b,b,Text,2020-01-01,2024-07-25T12:00,0\n2,B,,,,,1937-09-21,2030\n"
    assert read(text, kind="items") == [
        {
            "item_id": "1",
            "title": "A",
            "tags": ["a", "b"],
            "description": "Text",
            "published_at": NOON,
        },
        {"item_id": "2", "title": "B", "published_at": 0, "expires_at": parse_time("2030-01-01")},
    ]
    [update] = read(lines({"id": 1, "title": "A", "description": ["One.", "Two."]}), kind="items")
    assert update["description"] == "One.\nTwo."


@pytest.mark.parametrize(
    "cell",
    [
        '[["Sci-Fi, old"], ["Kid\'s"], []]',
        '[{"id": 1, "name": "Sci-Fi, old"}, {"name": "Kid\'s"}]',
        "[{'id': 1, 'name': 'Sci-Fi, old'}, {'name': \"Kid's\", 'id': None}]",
        "['Sci-Fi, old', None, nan, 'Kid\\'s']",
        "['Sci-Fi, old' nan\n \"Kid's\"]",
        "[list(['Sci-Fi, old']) list([\"Kid's\"])]",
        "array(['Sci-Fi, old', \"Kid's\"], dtype='<U11')",
        "[np.str_('Sci-Fi, old'), u\"Kid's\"]",
        "[Row(id=1, name='Sci-Fi, old'), Row(id=2, name=\"Kid's\")]",
        "('Sci-Fi, old', \"Kid's\")",
        '{"Sci-Fi, old",NULL,Kid\'s}',
    ],
)
def test_lists_of_tags(read, cell):
    assert read(f"id,tags\n1,{quoted(cell)}\n", kind="items")[0]["tags"] == ["Sci-Fi, old", "Kid's"]


def test_an_odd_date_neither_withholds_an_item_nor_refuses_it(read):
    text = "id,title,released,expires_at\n1,A,16-Jun-60,1900-01-01\n2,B,Coming soon,\n3,C,1999,\n"
    updates = read(text, kind="items")
    assert [update.get("published_at") for update in updates] == [0, None, parse_time("1999-01-01")]
    assert (read.summary.withheld, read.summary.unread_dates) == (0, 1)


def test_a_header_may_declare_its_types(read):
    text = "item_id:token\tname:token_seq\tclass:token_seq\n1\tSea Tale\tDrama Sea\n"
    assert read(text, kind="items") == [
        {"item_id": "1", "title": "Sea Tale", "tags": ["Drama", "Sea"]}
    ]


def test_ids_as_tools_mangle_them(read):
    rows = read('user,item,rating\n501.0,="007",3\n502.0,"=""1.0""",3\n')
    assert [row[:2] for row in rows] == [("501", "007"), ("502", "1.0")]
    assert [row[0] for row in read("1.0,a,3\n1.5,a,3\n")] == ["1.0", "1.5"]
    table = duckdb.sql("SELECT encode('Zoë') AS user, 7.0::DOUBLE AS item, 3 AS rating")
    assert read(table)[0][:2] == ("Zoë", "7")
    with pytest.raises(InvalidInput, match="rounded"):
        read(duckdb.sql("SELECT 16777217123::FLOAT AS user, 7 AS item, 3 AS rating"))
    with pytest.raises(InvalidInput, match="'user' are nested"):
        read(duckdb.sql("SELECT [1, 2] AS user, 7 AS item, 3 AS rating"))


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("1721908800000999", NOON),
        ("1721908800000999999", NOON),
        ("2024-07-25 12:00:00 +0000 UTC", NOON),
        ("2024-07-25 20:00:00.000123 +0800 CST m=+0.01", NOON),
        ("2024-07-25 12:00:00 UTC", NOON),
        ("2024-07-25 05:00:00 PDT", NOON),
        ("2024-07-25 07:00 est", NOON),
        ("7/25/2024 2:00 PM CEST", NOON),
        ("2024-07-25 13:00:00 Europe/London", NOON),
        ("Thu, 25 Jul 2024 12:00:00 GMT", NOON),
        ("Thu Jul 25 05:00:00 -0700 2024", NOON),
        ("Thu Jul 25 05:00:00 PDT 2024", NOON),
        ("Thu Jul 25 2024 13:00:00 GMT+0100 (British Summer Time)", NOON),
        ("2024-07-25T14:00:00+02:00[Europe/Paris]", NOON),
        ("20240725120000", NOON),
        ("7/25/24, 12:00 PM", NOON),
        ("0001-01-01T00:00:00Z", UNDATED),
        ("0000-00-00 00:00:00", UNDATED),
    ],
)
def test_times(read, cell, time):
    assert read(f'user,item,rating,time\n1,2,3,"{cell}"\n')[0][4] == time


def test_a_folder_of_parts_with_columns_in_its_paths(read, tmp_path):
    scratch, folder = tmp_path / "item=9", tmp_path / "user=9" / "log [1]"
    for path, user in ("type=view/part-0", 1), ("type=Add%20to%20cart/a.parquet", 2), ("_tmp/b", 3):
        (folder / path).parent.mkdir(parents=True)
        duckdb.sql(f"SELECT {user} AS user, 5 AS item").write_parquet(str(folder / path))
    scratch.mkdir()
    (folder / "_SUCCESS").touch()
    rows = read(folder, kind="events", scratch=str(scratch))
    assert sorted(row[:3] for row in rows) == [("1", "5", Kind.VIEW), ("2", "5", Kind.CART)]
    with pytest.raises(InvalidInput, match="no Parquet"):
        read(scratch)


def test_the_name_of_the_temporary_folder_is_no_column(read, tmp_path):
    (scratch := tmp_path / "rating=2" / "c2=2" / "json=2").mkdir(parents=True)
    table = duckdb.sql("SELECT 1 AS user, 2 AS item, 4 AS rating")
    for content in (table, "1,2,4\n", lines({"user": 1, "item": 2, "rating": 4})):
        assert read(content, scratch=str(scratch))[0][3] == 4


def test_dotted_paths_reach_into_objects(read):
    row = {"who": {"id": "ann"}, "a.b": "view", "properties": {"sku": 7}}
    columns = "user=who.id,type=a.b,item=properties.sku"
    late = lines(*[row | {"properties": {}}] * 100, row)
    table = duckdb.sql("""SELECT {id: 'ann'} AS who, 'view' AS "a.b", {sku: 7} AS properties""")
    for content in (late, table):
        rows = read(content, kind="events", columns=columns, skip_invalid=True)
        assert rows == [("ann", "7", Kind.VIEW, 0, UNDATED)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,rating\n1,2,3\n1," + "x" * 3_000_000 + ",3\n", "Line 3 has over a million"),
        ("x" * 1_100_000, "Line 1 has over a million"),
        (lines({"user": "x" * 40_000_000}), "too long for a row"),
        ('{"user": {"0": 1, "1": 2}, "item": {"0": 5, "1": 6}}', "one JSON object for each row"),
        ('{"count": 1, "data": [{"user": 1, "item": 2}]}', "one JSON object for each row"),
    ],
    ids=len,
)
def test_a_file_of_the_wrong_shape_says_so(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)
