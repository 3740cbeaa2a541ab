import duckdb
import pytest

from app.data.errors import InvalidInput


@pytest.fixture
def read(read):
    return lambda content, properties=None: read(content, kind="items", properties=properties)


def column(cells, separator="\t"):
    return f"id{separator}p\n" + "".join(f"i{n}{separator}{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4.5", "12", "-0.25", "1e3", "", "N/A", "NULL"], [4.5, 12, -0.25, 1000.0, *[None] * 3]),
        (["$4.50", "1,299.00", "1,299"], [4.5, 1299.0, 1299]),
        (["4,50 €", "1.299,00", "1.299"], [4.5, 1299.0, 1299]),
        (["12.99 USD", "1 299.5", "#N/A"], [12.99, 1299.5, None]),
        (["TRUE", "no", "f"], [True, False, False]),
        (["['eu', 'uk']", "{eu,uk}", "eu,uk"], [["eu", "uk"]] * 3),
        (["01234", "99501"], ["01234", "99501"]),
        (["Acme", "3", "NA", "Bolt | Sons"], ["Acme", "3", "NA", "Bolt | Sons"]),
        (["eu|uk", "us", '["a, b"]', "[]"], [["eu", "uk"], ["us"], ["a, b"], []]),
    ],
)
def test_a_column_of_text_gets_one_type(read, cells, expected):
    values = [update.get("properties", {}).get("p") for update in read(column(cells), "p")]
    assert [(value, type(value)) for value in values] == [(one, type(one)) for one in expected]


def test_marks_that_could_be_thousands_or_decimals_are_refused_beside_semicolons(read):
    with pytest.raises(InvalidInput, match=r"'1\.299' is no number"):
        read(column(["1.299", "999"], ";"), "p")


def test_ones_and_zeros_are_booleans_under_the_name_of_a_flag(read):
    [update] = read("id,in_stock,count\n1,1,1\n", "in_stock,count")
    assert [type(value) for value in update["properties"].values()] == [bool, int]


def test_only_named_columns_are_taken_and_they_keep_their_other_roles(read):
    file = "sku,Variant Price,category,in_stock,cost\na,3,tea,false,1\n"
    properties = {"price": 3, "category": "tea", "in_stock": False}
    assert read(file, "price=variant price, category,in_stock") == [
        {"item_id": "a", "tags": ["tea"], "properties": properties}
    ]
    with pytest.raises(InvalidInput, match="colour=colour must pick one of 'sku'"):
        read(file, "colour")


def test_json_and_parquet_keep_their_types(read):
    given = {"size": "38", "price": 4.99, "sale": True, "region": ["eu"]}
    expected = [{"item_id": "a", "properties": given}]
    line = '{"id": "a", "size": "38", "price": 4.99, "sale": true, "region": ["eu"], "none": null}'
    table = duckdb.sql(
        "SELECT 'a' id, '38' size, 4.99::FLOAT price, true sale, ['eu'] region, 'NaN'::DOUBLE none"
    )
    for content in (line, table):
        assert read(content, "size,price,sale,region,none") == expected
        assert read(content, "size:number")[0]["properties"] == {"size": 38}


@pytest.mark.parametrize(
    "cell", ['{"a": {"b": 1}}', '{"tags": 1}', "[1]", f'{{"a": "{"x" * 8190}"}}'], ids=len
)
def test_a_wrong_object_of_properties_is_refused(read, cell):
    with pytest.raises(InvalidInput, match="Invalid rows: 1 of 1"):
        read(f'{{"id": "a", "properties": {cell}}}')


def test_dates_are_read_as_times_are(read):
    file = "id,title,published_at,expires_at\na,A,01/02/2024,25/02/2024\nb,B,,4102444800\n"
    dates = [(update.get("published_at"), update["expires_at"]) for update in read(file)]
    assert dates == [(1706745600_000, 1708819200_000), (None, 4102444800_000)]
