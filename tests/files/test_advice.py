"""Each refusal's advice is followed, and must then give the right rows."""

import json

import pytest

from app.data.batch import UNDATED
from app.data.errors import InvalidInput
from app.data.feedback import Kind, RatingRange
from app.data.fields import parse_time

EVENTS, ITEMS = {"kind": "events"}, {"kind": "items"}
DAY = parse_time("2024-02-01")
RATED, VIEWED = [("1", "2", 0, 4, UNDATED)], [("1", "2", Kind.VIEW, 0, UNDATED)]
TITLED = [{"item_id": "1", "title": "Up and away"}]
COUNTS = "".join(f"1,{n},{count}\n" for n, count in enumerate([1] * 6 + [6, 12, 48]))
BOUGHT = [("1", str(n), Kind.PURCHASE, 0, UNDATED) for n in range(9)]
MANY_NAMES = "user,item,event\n" + "".join(f"1,2,e{n}\n" for n in range(60))
NESTED = json.dumps({"user": {"$oid": "1"}, "item": {"name": "Up", "id": 2}, "rating": 4})


def at(time):
    return [("1", "2", 0, 4, time)]


# The file, the options given, the fix to take as it is typed, and the rows that must follow.
CASES = [
    ("1,2,4\n1,3,x\n", {}, "--skip-invalid", RATED),
    ('// a note\n{"user": 1, "item": 2, "rating": 4}', {}, "--skip-invalid", RATED),
    ("1,9.78E+12,4\n", {}, "--keep-ids", [("1", "9.78E+12", 0, 4, UNDATED)]),
    ("a,b,c\n1,2,4\n", {"columns": "user,item,rating"}, "--header", RATED),
    ("view,1,2\n", {}, "--kind events --columns type,user,item", VIEWED),
    ("view,1,2\n", EVENTS, "--columns type,user,item", VIEWED),
    ("sku,isbn,title\n1,9,Up and away\n", {"columns": "item=sku"}, "--kind items", TITLED),
    ("1,2,4,01/02/2024\n", {}, "--date-order dmy", at(DAY)),
    ("1,2,4,2024-02-01 01:00 BST\n", {}, "--zones BST=+01:00", at(DAY)),
    (
        "1,2,4,2024-02-01 00:00 XYZ\n",
        {"zones": "IST=+05:30"},
        "--zones IST=+05:30,XYZ=+00:00",
        at(DAY),
    ),
    ("1,2,4,45316\n", {}, "--columns user=1,item=2,rating=3,time=", RATED),
    ("user,item,rating,time\n1,2,4,soon\n", {"skip_invalid": True}, "--columns time=", RATED),
    (
        "user,item,rating,paid,sent\n1,2,4,2024-02-01,2024-02-03\n",
        {},
        "--columns time=paid",
        at(DAY),
    ),
    ("user,item,rating,score\n1,2,4,5\n", {}, "--columns rating=rating", RATED),
    ("who,note,buyer_user,item,rating\nx,y,1,2,4\n", {}, "--columns user=buyer_user", RATED),
    ("user,item,rating\n1,2,4\n", {"columns": "rating=stars"}, "--columns rating=rating", RATED),
    ("user,item,rating,points\n1,2,good,4\n", {}, "--columns rating=points", RATED),
    (NESTED, {}, "--columns 'user=user.$oid'", RATED),
    (
        "id,title\n1,Léon\n".encode("cp1252"),
        ITEMS | {"encoding": "utf-8"},
        "--encoding cp1252",
        [{"item_id": "1", "title": "Léon"}],
    ),
    # Ratings outside the scale.
    ("user,item,rating\n" + COUNTS, {}, "--kind events --event-type purchase", BOUGHT),
    (COUNTS, {}, "--kind events --columns user=1,item=2,type= --event-type purchase", BOUGHT),
    ("1,2,4\n1,3,0\n", {}, "--unrated 0", RATED),
    (
        "1,2,8\n1,3,-1\n",
        {},
        "--unrated -1 and PREDILECT_RATING_SCALE=0.5,10",
        [("1", "2", 0, 8, UNDATED)],
    ),
    (
        "1,2,0\n1,3,4\n",
        {},
        "PREDILECT_RATING_SCALE=0,5",
        [("1", "2", 0, 0, UNDATED), ("1", "3", 0, 4, UNDATED)],
    ),
    ("1,2,73\n", {}, "PREDILECT_RATING_SCALE=0.5,100", [("1", "2", 0, 73, UNDATED)]),
    ("1,2,4\n" * 999 + "1,3,44\n", {}, "--skip-invalid", RATED),
    # Events.
    ("user,item,event\n1,2,view\n1,,scroll\n", EVENTS, "--event-names scroll=-", VIEWED),
    (
        "user,item,event\n1,2,heard\n1,3,x\n",
        EVENTS | {"event_names": "x=-"},
        "--event-names x=-,heard=view",
        VIEWED,
    ),
    ("user,item,event\n1,2,1\n", EVENTS | {"event_type": "view"}, "--columns type=", VIEWED),
    (MANY_NAMES, EVENTS, "--columns type= --event-type view", VIEWED),
    ("user,item,event\n1,2,\n", EVENTS, "--event-type view", VIEWED),
    ("user,item\n1,2\n", EVENTS, "--event-type view", VIEWED),
    ("1,2,300\n", EVENTS | {"event_type": "view"}, "--columns user,item", VIEWED),
    (
        "1,2024-02-01,2,214536502\n",
        EVENTS | {"event_type": "view"},
        "--columns user,time,item",
        [("1", "2", Kind.VIEW, 0, DAY)],
    ),
    ("1,2,77,pv,x\n", EVENTS, "--columns user,item,-,type", VIEWED),
    ("user,item,event,what\n1,2,struct,play\n", EVENTS, "--columns type=what", VIEWED),
    ("user,item,type\n1,2,view\n1,,\n", EVENTS, "--skip-invalid", VIEWED),
    (
        "user,item,type\n1,2,play\n1,2,book\n",
        EVENTS | {"event_type": "view"},
        "--columns type=",
        VIEWED,
    ),
    # Items.
    ("1|Up and away|2009|http://a\n", ITEMS, "--columns item,title", TITLED),
    ("id,weight\n1,5\n", ITEMS, "--columns title=", [{"item_id": "1"}]),
    ("id,title,available\n1,Up and away,perhaps\n", ITEMS, "--columns available=", TITLED),
    (
        "id,status\n1,active\n2,gone\n",
        ITEMS,
        "--statuses gone=false",
        [{"item_id": "1", "available": True}, {"item_id": "2", "available": False}],
    ),
    ("id,title,hidden\n1,Up and away,perhaps\n", ITEMS, "--columns hidden=", TITLED),
    (
        f"id,tags,genres\n1,{'x' * 256},a\n",
        ITEMS,
        "--columns tags=genres",
        [{"item_id": "1", "tags": ["a"]}],
    ),
    (
        "id,p\n1,7\n1,8\n1,XL\n",
        ITEMS | {"properties": "p"},
        "--properties p:text",
        [{"item_id": "1", "properties": {"p": "XL"}}],
    ),
    (
        "id,cost\n1,7\n",
        ITEMS | {"properties": "p"},
        "--properties p=cost",
        [{"item_id": "1", "properties": {"p": 7}}],
    ),
    (
        "1,Up,7\n",
        ITEMS,
        "--columns item,title,tags",
        [{"item_id": "1", "title": "Up", "tags": ["7"]}],
    ),
    ("user,item,rating,title\nu,1,4,Up and away\n", ITEMS, "--columns title=title", TITLED),
    # The wrong kind of file.
    ("1,2,4\n", ITEMS, "--kind ratings", RATED),
    ("user,item,rating,title\n1,2,4,Great!\n", ITEMS, "--kind ratings", RATED),
    ("user,item,rating\n1,2,4\n", EVENTS, "--kind ratings", RATED),
    ("1,2,view\n", ITEMS, "--kind events", VIEWED),
    ("1,2,view\n", {}, "--kind events", VIEWED),
    ("user,item,type\n1,2,view\n", {}, "--kind events", VIEWED),
    ("user,item\n1,2\n", {"event_type": "view"}, "--kind events", VIEWED),
    ("user,item,plays\n1,0,9\n", {}, "--kind events --event-type purchase", BOUGHT[:1]),
    ("1::Up and away::\n", {}, "--kind items", TITLED),
    ("item,title\n1,Up and away\n", {}, "--kind items", TITLED),
]


def as_options(fix):
    options = {**fix.also, fix.option: fix.choices[0]}
    if scale := options.pop("PREDILECT_RATING_SCALE", None):
        options["scale"] = RatingRange(*map(float, scale.split(",")))
    return {
        name: json.loads(value)
        if name in ("header", "keep_ids", "skip_invalid", "unrated")
        else value
        for name, value in options.items()
    }


@pytest.mark.parametrize(
    ("content", "given", "typed", "rows"), CASES, ids=[case[2] for case in CASES]
)
def test_following_the_advice_gives_the_right_rows(read, content, given, typed, rows):
    with pytest.raises(InvalidInput) as raised:
        read(content, **given)
    fixes = {str(fix): as_options(fix) for fix in raised.value.fixes}
    assert typed in fixes, raised.value.detail
    assert read(content, **given | fixes[typed]) == rows
    assert not [fix for fix in fixes.values() if fix.items() & given.items()]


@pytest.mark.parametrize(
    ("content", "given", "harmful"),
    [
        (COUNTS, {}, "PREDILECT_RATING_SCALE"),
        ("1,2,8\n1,3,-1\n", {}, "-1,"),
        ("1,2,4\n1,3,9\n", {}, "--skip-invalid"),
        ("user,item,event\n1,2,view\n1,2,bought it\n", EVENTS, "--skip-invalid"),
        ("1,2,4\n", ITEMS, "--columns"),
        ("1,2,-1\n1,3,1\n", {}, "--unrated"),
        (
            "id,user,product_id,rating,title\n7,1,2,4,Great!\n",
            ITEMS | {"columns": "item=product_id"},
            "--skip",
        ),
        ("sku,title,stars\n1,Great!,5\n1,Poor,1\n", ITEMS, "--skip"),
        ("u1,i1,2024-01-25\n", ITEMS, "--skip"),
        ("id,title,status\n1,A,1\n2,B,2\n3,C,1\n", ITEMS, "--skip"),
        ("seen_at,user,item,rating\n1706140800,,2,4\n", {"columns": "time="}, "seen_at"),
    ],
)
def test_no_advice_would_damage_the_data(read, content, given, harmful):
    with pytest.raises(InvalidInput) as raised:
        read(content, **given)
    assert harmful not in raised.value.detail


def test_unknown_events_are_named_with_their_counts(read):
    with pytest.raises(InvalidInput, match=r"'scroll' \(2\), 'heard' \(1\).*scroll=-,heard=-"):
        read("user,item,type\n1,2,view\n1,2,heard\n1,2,scroll\n1,3,scroll\n", **EVENTS)


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_file_with_its_items_first_is_noticed_and_the_fix_comes_as_data(client, dry_run):
    client.call("POST", "/items", [{"item_id": f"B{n}"} for n in range(9)])
    swapped, query = "".join(f"B{n},A{n % 2},4\n" for n in range(9)), {"dry_run": dry_run}
    refusal = client.post("/import/ratings", content=swapped, params=query).json()
    choices = ["item,user,rating", "user,item,rating"]
    assert refusal["fixes"] == [{"option": "columns", "choices": choices, "also": {}}]
    summary = client.post(
        "/import/ratings", content=swapped, params=query | {"columns": choices[0]}
    )
    assert (summary.json()["users"], summary.json()["items"]) == (2, 9)


def test_small_numbers_as_both_ids_are_no_swap(client):
    client.call("POST", "/items", [{"item_id": n} for n in range(30)])
    rows = "".join(f"{n % 5},{n},4\n" for n in range(30))
    assert client.post("/import/ratings", content=rows).json()["stored"] == 30
