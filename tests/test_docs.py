import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from app.cli.main import COMMANDS
from app.ratings.models.registry import MODELS
from app.settings import Settings
from tests.servers import COMMAND, environment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / name).read_text()


def example(name, containing, client=None):
    [block] = [b for b in re.findall(r"```\w+\n(.*?)```", page(name), re.DOTALL) if containing in b]
    return block.replace("localhost:8000", f"127.0.0.1:{client.base_url.port}") if client else block


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_first_example(demo):
    script = example("README.md", "curl", demo).replace("curl", "curl -sSf --noproxy '*' -w '\\n'")
    written, listed, predicted = map(json.loads, run("sh", "-ec", script).splitlines())
    assert written["stored"] == 1
    assert [(e["item_id"][:5], e["because"]) for e in listed["items"]] == [
        ("space", ["space-1"])
    ] * 3
    assert predicted["basis"] == "personal"


def test_the_import_example(tmp_path, serve):
    (tmp_path / "ratings.csv").write_text("user_id,item_id,rating\nada,1,5\n")
    (tmp_path / "movies.csv").write_text("item_id,title,tags\n1,Metropolis,silent\n")
    script = example("README.md", "predilect import").replace(".venv/bin/predilect", COMMAND)
    run("sh", "-ec", script, cwd=tmp_path, env=environment())
    item = serve().call("GET", "/items/1")
    assert (item["title"], item["rating_count"]) == ("Metropolis", 1)


def test_the_filtering_example(serve, demo_url):
    client = serve(demo_url)
    client.call("POST", "/items", json.loads(example("docs/controls.md", '"Green tea"')))
    script = example("docs/controls.md", "curl", client).replace("curl", "curl -sSf --noproxy '*'")
    [entry] = json.loads(run("sh", "-ec", script))["items"]
    assert (entry["item_id"], entry["properties"]) == ("tea-7", {"price": 4.5})


def test_the_results_example(serve):
    client = serve(control_share=0.1)
    script = "".join(example("docs/results.md", part, client) for part in ("=home", "/results"))
    output = run("sh", "-ec", script.replace("curl", "curl -sSf --noproxy '*'"))
    assert "too early" in output
    assert "1 from 1 list" in output


def test_the_recipes(serve, demo_url, stack, monkeypatch):
    client, site = serve(demo_url), SimpleNamespace()
    code = "".join(re.findall(r"```python\n(.*?)```", page("docs/integrating.md"), re.DOTALL))
    monkeypatch.setenv("NO_PROXY", "*")
    exec(code.replace("localhost:8000", f"127.0.0.1:{client.base_url.port}"), vars(site))
    stack.callback(site.predilect.close)
    offers = [
        {"item_id": f"crime-{n}", "properties": {"price": n / 9, "in_stock": n % 2 == 0}}
        for n in range(1, 41)
    ]
    client.call("POST", "/items", offers)

    rows = site.home_page("space-fan-1").values()
    assert len({item for row in rows for item in row}) == 5 * 6

    shown = []
    for _ in range(3):
        shown += site.next_page("scroller", shown)
        site.record("scroller", shown[-1], "click")
    assert len({*shown}) == 3 * 20

    rows = site.product_page("guest-7", "western-1").values()
    assert len({item for row in rows for item in row if item.startswith("western")}) == 3 + 6
    assert [int(item[6:]) % 2 for item in site.cart_extras(["crime-1", "crime-2"])] == [0] * 4

    site.log_in("grace/1", "guest-7")
    found = ["unknown", "crime-3", "western-2"]
    assert site.rerank("grace/1", found) == found[::-1]

    site.publish("post", "Breaking news")
    assert site.feed("space-fan-1", [])[2] == "post"

    mails = {}
    site.weekly_mail(mails.__setitem__)
    assert (len(mails["grace/1"]), "guest-7" in mails) == (5, False)


def test_every_setting_command_and_model_is_documented():
    assert {*re.findall(r"^\| `PREDILECT_(\w+)`", page("docs/settings.md"), re.MULTILINE)} == {
        name.upper() for name in Settings.model_fields
    }
    for command in COMMANDS:
        assert f"`predilect {command}`" in page("docs/settings.md")
    assert [name for name in MODELS if f"`{name}`" not in page("docs/models.md")] == []


def test_every_route_and_metric_is_documented(demo):
    paths = demo.call("GET", "/openapi.json")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert {*re.findall(r"`([A-Z]+ /[^`?]*)", page("docs/api.md"))} == routes
    metrics = re.findall(r"^# TYPE (\w+)", demo.get("/metrics").text, re.MULTILINE)
    assert metrics
    assert [name for name in metrics if f"`{name}`" not in page("docs/operations.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    assert path.name == "README.md" or f"docs/{path.name}" in page("README.md")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_is_short():
    assert len(page("README.md").split()) < 1000
