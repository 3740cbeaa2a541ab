"""Random writes and random lists, beside a brute-force reference in plain dictionaries."""

import json
import math
import operator
import random
from itertools import pairwise

from app.lists import availability

USERS, TAGS = "abcd", "rstu"
START, STEPS = 1_000_000_000, 300  # the clock gains a second with each step
VALUES = {
    "price": [0, 1, 1.5, 2, 7.25, -3],
    "brand": ["acme", "bolt", "", "true", "1"],
    "sale": [True, False],
    "region": [[], ["eu"], ["eu", "uk"], ["us", "us"], "eu"],
    "mixed": [1, True, "1", ["1"], 0, False],
}
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def is_number(value):
    return type(value) in (int, float)


def passes(value, test):
    if isinstance(test, list):
        return any(passes(value, one) for one in test)
    if isinstance(test, dict):
        return all(
            not passes(value, operand)
            if name == "not"
            else is_number(value) and RANGES[name](value, operand)
            for name, operand in test.items()
        )
    held = value if isinstance(value, list) else [value]
    return any(one == test and is_number(one) == is_number(test) for one in held)


def matches(fields, where):
    return all(
        not matches(fields, test)
        if name == "not"
        else name in fields and passes(fields[name], test)
        for name, test in where.items()
    )


def ids(entries):
    return [entry["item_id"] for entry in entries]


class Site:
    def __init__(self, client):
        self.client, self.rng, self.now = client, random.Random(4), START
        self.items, self.first_seen = {}, {}
        self.rated, self.acted, self.dismissed = set(), set(), set()

    def time(self):
        return START + self.rng.randrange(STEPS)

    def write(self, item_count):
        rng, call = self.rng, self.client.call
        user, item = rng.choice(USERS), str(rng.randrange(item_count))
        pair = {"user_id": user, "item_id": item, "timestamp": self.time()}
        action = rng.choices(range(8), [4, 4, 8, 0.7, 1, 1, 0.2, 0.2])[0]
        if action < 4:
            self.items.setdefault(item, {"tags": [], "available": True, "properties": {}})
            time = pair["timestamp"] if action < 2 else math.inf
            self.first_seen[item] = min(self.first_seen.get(item, math.inf), time)
        if action == 0:
            call("POST", "/ratings", pair | {"rating": rng.randint(1, 5)})
            self.rated.add((user, item))
        elif action == 1:
            kind = rng.choice(["view", "purchase", "purchase", "dismiss"])
            call("POST", "/events", pair | {"type": kind})
            (self.dismissed if kind == "dismiss" else self.acted).add((user, item))
        elif action == 2:
            self.post_item(item)
        elif action == 3:
            call("DELETE", f"/items/{item}")
            self.items[item] = {"tags": [], "available": False, "properties": {}, "deleted": True}
        elif action == 4:
            call("DELETE", f"/users/{user}/ratings/{item}")
            self.rated.discard((user, item))
        elif action == 5:
            call("DELETE", f"/users/{user}/events/{item}")
            self.acted.discard((user, item))
            self.dismissed.discard((user, item))
        elif action == 6:
            call("DELETE", f"/users/{user}")
            self.move_feedback(user, None)
        else:
            account = rng.choice(USERS)
            call("POST", f"/users/{account}/merge", {"from": user})
            self.move_feedback(user, account)

    def move_feedback(self, user, account):
        for pairs in (self.rated, self.acted, self.dismissed):
            theirs = {pair for pair in pairs if pair[0] == user}
            pairs -= theirs
            pairs |= {(account, item) for _, item in theirs if account}

    def post_item(self, item):
        rng, stored = self.rng, self.items[item]
        changes = {name: rng.choice([*VALUES[name], None]) for name in rng.sample([*VALUES], 4)}
        update = {
            "tags": rng.sample(TAGS, rng.randint(0, 3)),
            "available": rng.random() < 0.9,
            rng.choice(["published_at", "expires_at"]): rng.choice([None, self.time()]),
        }
        self.client.call("POST", "/items", {"item_id": item, "properties": changes, **update})
        merged = stored["properties"] | changes
        properties = {name: value for name, value in merged.items() if value is not None}
        stored |= update | {"properties": properties, "deleted": False}

    def published(self, item):
        return self.items[item].get("published_at") or min(self.first_seen[item], 2 * START)

    def matching(self, where):
        return {
            id
            for id, item in self.items.items()
            if matches(
                item["properties"] | {"tags": item["tags"], "published_at": self.published(id)},
                where,
            )
        }

    def on_offer(self):
        return {
            id
            for id, item in self.items.items()
            if item["available"]
            and (item.get("published_at") or 0) <= self.now < (item.get("expires_at") or math.inf)
        }

    def random_where(self):
        rng = self.rng
        names = rng.sample([*VALUES, "tags", "published_at"], rng.choice([0, 1, 1, 1, 2]))
        where = {name: self.random_test(name) for name in names}
        return where | {"not": self.random_where()} if rng.random() < 0.1 else where

    def random_test(self, name):
        rng = self.rng
        values = {"tags": TAGS, "published_at": [self.time()], "region": ["eu", "uk", "us"]}.get(
            name
        ) or [value for value in VALUES[name] if not isinstance(value, list)]
        numbers = [value for value in values if is_number(value)]
        form = rng.random()
        if form < 0.25:
            return {"not": self.random_test(name)}
        if form < 0.75 and numbers:
            return {name: rng.choice(numbers) for name in rng.sample([*RANGES], rng.randint(1, 2))}
        return (
            rng.choices(values, k=rng.randint(0, 4)) if rng.random() < 0.6 else rng.choice(values)
        )

    def allowed_by(self, seen, user, visited=()):
        had = {item for who, item in self.rated | self.acted if who == user} | {*visited}
        allowed = {"hide": self.items.keys() - had, "include": self.items.keys(), "only": had}[seen]
        return allowed - {item for who, item in self.dismissed if who == user}

    def random_route(self, seen):
        """A function that asks for a list, and the items that the route itself allows."""
        rng, user, item = self.rng, self.rng.choice(USERS + "x"), random_item(self.rng)
        route, allowed = (
            rng.choice(["user", "similar", "cart", "visit"]),
            self.allowed_by(seen, user),
        )
        if route == "visit":
            offered = {random_item(rng) for _ in range(50)}
            visit = {"candidates": sorted(offered), "ratings": [{"item_id": item, "rating": 5}]}
            body = visit | {"user_id": user, "seen": seen}

            def post(**parameters):
                return self.client.call("POST", "/recommendations", body | parameters)["items"]

            return route, post, self.allowed_by(seen, user, [item]) & offered

        path, fixed = {
            "user": (f"/users/{user}/recommendations", {}),
            "similar": (f"/items/{item}/similar", {"user_id": user}),
            "cart": ("/bought-together", {"user_id": user, "item_id": [item, "0"]}),
        }[route]

        def get(**given):
            query = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in given.items()}
            return self.client.call("GET", path, seen=seen, **fixed, **query)["items"]

        return route, get, allowed - {*{"user": [], "similar": [item], "cart": [item, "0"]}[route]}

    def check_a_list(self):
        """Gives how many items were eligible."""
        rng = self.rng
        route, ask, allowed = self.random_route(rng.choice(["hide", "hide", "include", "only"]))
        filters = {
            "tag": rng.sample(TAGS, rng.choice([0, 0, 0, 1])),
            "exclude_tag": rng.sample(TAGS, rng.choice([0, 0, 0, 1])),
            "exclude": [random_item(rng) for _ in range(rng.randrange(3))],
            "where": self.random_where(),
        }
        eligible = allowed & self.on_offer() & self.matching(filters["where"])
        eligible &= self.matching({"tags": {"not": filters["exclude_tag"]}})
        eligible &= self.matching({"tags": filters["tag"]} if filters["tag"] else {})
        eligible -= {*filters["exclude"]}

        rankings = (
            ["relevance"] if route == "cart" else ["relevance", "rating", "trending", "newest"]
        )
        order = {"rank_by": rng.choice(rankings)}
        adjustments = {
            "promote": {"where": self.random_where(), "share": rng.choice([0.2, 0.5, 1])},
            "diversity": rng.random(),
            "rotate": str(rng.random()),
        }
        adjusted = dict(rng.sample([*adjustments.items()], rng.choice([0, 0, 0, 1, 2, 3])))
        whole = ask(n=1000, **order, **filters, **adjusted)
        assert sorted(ids(whole)) == sorted(eligible)
        n, offset = rng.randint(1, 12), rng.choice([0, 0, 3, 10])
        assert ask(n=n, offset=offset, **order, **filters, **adjusted) == whole[offset : offset + n]

        if "promote" in adjusted:
            promoted = {entry["item_id"] for entry in whole if entry["promoted"]}
            assert promoted <= self.matching(adjusted["promote"]["where"])
        if not adjusted:
            assert all(a["score"] >= b["score"] for a, b in pairwise(whole))
        if not adjusted and route != "cart":
            assert [id for id in ids(ask(n=1000, **order)) if id in eligible] == ids(whole)
        if not adjusted and order["rank_by"] == "newest":
            assert all(a >= b for a, b in pairwise(map(self.published, ids(whole))))
        return len(eligible)

    def check_the_catalogue(self):
        where = self.random_where()
        found = self.client.call("GET", "/items", where=json.dumps(where))["items"]
        expected = {id for id in self.matching(where) if not self.items[id].get("deleted")}
        assert {item["item_id"]: item["properties"] for item in found} == {
            id: self.items[id]["properties"] for id in expected
        }


def random_item(rng):
    return str(rng.randrange(50))


def test_every_list_matches_a_brute_force_reference(client, monkeypatch):
    site, lengths = Site(client), []
    monkeypatch.setattr(availability, "now_ms", lambda: 1000 * site.now)
    for step in range(STEPS):
        site.write(item_count=10 + step // 8)
        site.now += 1
        lengths.append(site.check_a_list())
        if step % 4 == 0:
            site.check_the_catalogue()
        if step == STEPS // 2:
            client.train()
    assert sum(length > 3 for length in lengths) > STEPS / 5
