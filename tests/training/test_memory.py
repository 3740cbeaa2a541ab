import tracemalloc

import numpy as np
import pytest

from app.data.aliases import quiet
from app.data.batch import Batch, FeedbackRow
from app.data.feedback import Kind
from app.service import trainer
from app.settings import Settings
from app.store import histories, lease
from app.store.feedback import write_feedback
from app.training import memory
from app.training.asks import windows_of
from app.training.backtest import grading_of
from app.training.held_out import catalogue_of
from tests.synthetic import synthetic_ratings

GB = 10**9


def limit_files(root, memberships, groups):
    (root / "proc/self").mkdir(parents=True)
    (root / "proc/self/cgroup").write_text(memberships)
    for group, files in groups.items():
        (root / "sys/fs/cgroup" / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (root / "sys/fs/cgroup" / group / f"memory.{name}").write_text(f"{content}\n")


V2 = {"max": GB, "current": GB // 2, "stat": "anon 7\nactive_file 100\ninactive_file 20"}
V1 = {"limit_in_bytes": GB, "usage_in_bytes": GB // 2, "stat": "total_inactive_file 120"}


@pytest.mark.parametrize(
    ("memberships", "groups"),
    [
        ("0::/\n", {"": V2}),
        ("0::/a.slice/b.service\n", {"a.slice": V2, "a.slice/b.service": V2 | {"max": "max"}}),
        ("5:cpu:/docker/1\n4:memory:/docker/1\n0::/\n", {"memory": V1}),
    ],
    ids=["container", "systemd slice", "cgroups v1"],
)
def test_a_groups_limit_is_found(tmp_path, memberships, groups):
    limit_files(tmp_path, memberships, groups)
    assert list(memory._free_in_cgroups(tmp_path)) == [GB // 2 + 120]
    assert memory.available_memory(tmp_path) < memory.available_memory(tmp_path / "no cgroups")


def test_the_rows_that_were_measured_to_fit_do_so_with_a_little_to_spare():
    large = 500_000, 100_000
    assert memory.rows_that_fit(3.42 * GB, *large) < 10**7 < memory.rows_that_fit(4 * GB, *large)
    assert memory.rows_that_fit(4 * GB, *large, characters=10**8) < 10**7
    assert memory.rows_that_fit(0, *large) == memory.MIN_ROWS


def test_the_newest_rows_that_fit_are_trained_on(serve, database_url, store, monkeypatch):
    times = 1000 * (1 + np.random.default_rng(0).permutation(600))
    rows = [
        FeedbackRow(f"u{n // 20}", f"i{n % 20}", Kind.RATING, 5 if time > 500_000 else 1, time)
        for n, time in enumerate(times.tolist())
    ]
    write_feedback(store, Batch.of(rows))
    monkeypatch.setattr(histories, "_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(memory, "MIN_ROWS", 100)
    monkeypatch.setattr(trainer, "available_memory", lambda: 0)
    held = lease.take(store, "a", lease.read_status(store), asked=True)
    trainer.train_and_publish(store, held, Settings(_env_file=None), 0, quiet)

    client = serve(database_url)
    model = client.model()
    assert "newest 100 of 600 rows" in model["warning"]
    assert model["active"]["rating_distribution"] == [{"rating": 5, "count": 100}]
    assert client.listed("u0") == [], "the user's older ratings still count"


def test_a_backtest_keeps_no_copy_of_the_rows_while_its_models_are_fitted():
    data = synthetic_ratings(600_000, 5000, 1000).in_time_order()
    catalogue, grading = catalogue_of(data), grading_of(data)
    windows_of(data, catalogue, grading)  # compiles the kernels

    tracemalloc.start()
    kept = windows_of(data.in_time_order(), catalogue, grading)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len([*kept[0].asks()]) > 1000
    assert held < 5 * len(data), "a row itself takes 17 bytes"
