"""The `train` command."""

from typer import Exit

from app.cli.shared import open_store, progress_bar, run_until_stopped


def train() -> None:
    """Train and publish one version, and print its report card. Running servers pick it up."""
    import logging

    from app.data.errors import NoData
    from app.service.access import Access
    from app.service.overview import memory_warning, read_versions
    from app.service.trainer import Trainer
    from app.settings import load_settings
    from app.store.lease import read_status

    settings = load_settings()
    store = open_store(settings)
    if not read_status(store).rows:
        raise NoData
    logging.disable(logging.ERROR)  # a failure is raised as well as logged
    with progress_bar() as progress:
        outcome = run_until_stopped(Trainer(Access(store), settings).train_now(progress))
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
        )
    if card.coverage is not None:
        print(f"  Coverage  {card.coverage:.1%} of the catalogue")
    print(card.summary)
    if warning := memory_warning(info):
        print(warning)
    if not outcome.served:
        print(f"It is not served. {outcome.reason}")
