"""Things that happen while a user's history is being folded in, or is cached."""

import asyncio
import threading
from unittest.mock import Mock

import pytest

from app.data.batch import Batch, FeedbackRow
from app.data.errors import Unavailable
from app.data.feedback import Kind
from app.lists.recommender import Recommender
from app.service import freshness
from app.service.async_store import AsyncStore
from app.service.freshness import Freshness
from app.store.feedback import write_feedback
from app.store.removal import merge_users


@pytest.fixture
def during_a_fold(store, monkeypatch):
    """Gives the view of user `u` that `change` interrupted, and the next one."""
    monkeypatch.setattr(freshness, "_MAX_INLINE_ROWS", 0)  # so that every fold runs in a thread
    folding, changed = threading.Event(), threading.Event()
    fold = Recommender.profile

    def slow_fold(recommender, history):
        if len(history.items) == 2 and not folding.is_set():
            folding.set()
            changed.wait(60)
        return fold(recommender, history)

    async def run(change):
        copies = Freshness(AsyncStore(store))
        await copies.refresh()
        monkeypatch.setattr(Recommender, "profile", slow_fold)
        interrupted = asyncio.create_task(copies.view(["u"]))
        assert await asyncio.to_thread(folding.wait, 60)
        await asyncio.to_thread(change)
        await copies.refresh()
        changed.set()
        return await interrupted, await copies.view(["u"])

    return lambda change: asyncio.run(run(change))


@pytest.fixture
def trained(client):
    client.rate("u", a=5, b=1)
    client.train()
    return client


def test_a_swap_leaves_each_view_with_the_model_that_its_profile_was_folded_by(
    trained, during_a_fold
):
    views = during_a_fold(trained.train)
    assert [view.version for view in views] == [1, 2]
    for view in views:
        assert view.profiles[0].generation is view.recommender.generation


def test_a_write_is_in_the_next_view(trained, during_a_fold):
    views = during_a_fold(lambda: trained.rate("u", new=3))
    assert [len(view.profiles[0].history.items) for view in views] == [2, 3]


def test_an_erased_user_does_not_come_back(trained, during_a_fold):
    _, after = during_a_fold(lambda: trained.call("DELETE", "/users/u"))
    assert after.profiles == [after.recommender.unknown_user]


@pytest.mark.parametrize("has_refreshed", [True, False])
def test_an_outage_serves_no_removed_user_and_a_removal_spares_the_others(store, has_refreshed):
    rows = [FeedbackRow(user, "item", Kind.VIEW, 0, 0) for user in ("guest", "other")]
    write_feedback(store, Batch.of(rows))

    async def known_in_an_outage():
        copies = Freshness(AsyncStore(store))
        await copies.refresh()
        await copies.view(["guest", "other"])
        merge_users(store, [("ada", "guest")])
        await (copies.refresh() if has_refreshed else copies.view())
        copies._lookups.submit = Mock(side_effect=Unavailable("down"))
        view = await copies.view(["guest", "other"])
        return [len(profile.history.items) > 0 for profile in view.profiles]

    assert asyncio.run(known_in_an_outage()) == [False, has_refreshed]
