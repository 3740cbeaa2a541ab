"""The commands that train: `train` and `worker`."""

import logging

from typer import Exit

from app.cli.shared import open_store, progress_bar, run_until_stopped
from app.data.aliases import quiet
from app.data.errors import NoData
from app.service.async_store import AsyncStore
from app.service.demo import fill_with_demo
from app.service.overview import memory_warning, read_versions
from app.service.process import start_logging
from app.service.trainer import Trainer
from app.settings import Settings, load_settings
from app.store.database import Store
from app.store.lease import read_status, working


def train() -> None:
    settings = load_settings()
    store = open_store(settings)
    if not read_status(store).rows:
        raise NoData
    logging.disable(logging.ERROR)  # a failure is raised as well as logged
    with progress_bar() as progress:
        outcome = run_until_stopped(Trainer(AsyncStore(store), settings).train_now(progress))
    if outcome is None:
        raise Exit(1)

    info = next(info for info in read_versions(store) if info.version == outcome.version)
    data, card = info.data, info.report_card
    print(
        f"Trained version {info.version} ({info.model}) in {info.training_seconds:.1f} s, on "
        f"{data.ratings:,} ratings and {data.events:,} events by {data.users:,} users."
    )
    if card.rmse is not None:
        print(f"  RMSE      {card.rmse:.4f}   biases only  {card.biases_only_rmse:.4f}")
    if card.ndcg_at_10 is not None:
        print(
            f"  NDCG@10   {card.ndcg_at_10:.4f}   most popular {card.most_popular_ndcg_at_10:.4f}"
            f"   trending {card.trending_ndcg_at_10:.4f}"
        )
        shares = sorted(card.signal_shares.items(), key=lambda pair: -pair[1])
        print(f"  Signals   {', '.join(f'{name} {share:.0%}' for name, share in shares)}")
    if card.coverage is not None:
        print(f"  Coverage  {card.coverage:.1%} of the catalogue")
    print(card.summary)
    if warning := memory_warning(info):
        print(warning)
    if not outcome.served:
        print(f"It is not served. {outcome.reason}")


def worker() -> None:
    settings = load_settings()
    settings.rating_model()
    start_logging(settings.log_format)
    store = open_store(settings, create=True, report=logging.getLogger(__name__).info)
    with working(store):
        run_until_stopped(Trainer(AsyncStore(store), settings).keep_training(as_worker=True))


def prepare_demo(store: Store, settings: Settings) -> None:
    """Fills the database and trains, so that the very first request gets a personal answer."""
    is_new = fill_with_demo(store)
    if is_new and not run_until_stopped(Trainer(AsyncStore(store), settings).train_now(quiet)):
        raise Exit(1)
