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
