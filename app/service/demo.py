"""Filling an empty database with the demo."""

from app.data.batch import Batch
from app.data.demo import demo_feedback, demo_items
from app.data.errors import InvalidInput
from app.data.fields import now_ms
from app.store.database import Store
from app.store.feedback import write_feedback
from app.store.items import read_item, write_items
from app.store.lease import read_status
from app.store.scale import settle_scale


def fill_with_demo(store: Store) -> bool:
    """False if it is the demo already, which is left as it is: a restart keeps what was tried."""
    items, status = demo_items(), read_status(store)
    if not status.item_count:
        write_items(store, items)
    for key in (0, len(items) - 1):
        found = read_item(store, items[key]["item_id"])
        if found is None or found[0].key != key:
            raise InvalidInput(
                f"{store.name} holds other data, which the demo would mix with. Leave --demo out, "
                "or set PREDILECT_DATABASE_URL=sqlite:///demo.db."
            )
    if not status.rows:
        write_feedback(store, Batch.of(demo_feedback(settle_scale(store, None), now_ms())))
    return not status.rows
