"""Behind a real nginx."""

import re
from urllib.parse import quote

STRIPPING = "location /reco/ { proxy_pass http://127.0.0.1:8000/; }"


def test_the_recipe_keeps_every_id_and_page_working(serve, nginx):
    client = nginx(serve(root_path="/reco", api_keys="key"))
    client.headers["X-API-Key"] = "key"
    client.rate("bob", liked=5)
    for id in ("../../bob", "a/b", "a//b", "%2F", "é ?#"):
        path = quote(id, safe="")
        client.rate("ann", **{id: 4})
        assert client.call("GET", f"/items/{path}")["item_id"] == id
        client.call("DELETE", f"/users/ann/ratings/{path}")
        assert client.model()["data"]["ratings"] == 1
    assert client.call("GET", "/users/bob/ratings")["total"] == 1

    for page in ("/docs", "/"):
        reply = client.get(page)
        links = re.findall(r"""(?:src=|href=|url: )["']([^"'#]+)""", reply.text)
        assert len(links) > 2
        assert [link for link in links if not client.get(reply.url.join(link)).is_success] == []
    assert client.call("GET", "/openapi.json")["servers"] == [{"url": "/reco"}]


def test_a_proxy_that_strips_the_root_path_is_told_so(serve, nginx):
    server = serve(root_path="/reco", allow_keyless=True)
    server.rate("bob", liked=5)
    reply = nginx(server, STRIPPING).delete("/users/ann/ratings/..%2F..%2Fbob")
    assert (reply.status_code, "proxy_pass" in reply.json()["detail"]) == (404, True)
    assert server.model()["data"]["users"] == 1


def test_a_server_without_keys_gives_nothing_to_a_proxy(serve, nginx):
    reply = nginx(serve(), STRIPPING).get("/export/ratings")
    assert (reply.status_code, "PREDILECT_API_KEYS" in reply.text) == (403, True)
