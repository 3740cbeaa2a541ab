import pytest

from app.data.feedback import DEFAULT_SCALE
from app.files.feedback import check_feedback, feedback_batches
from app.files.items import check_items, item_batches
from app.files.options import ReadOptions
from app.files.reader import reading


@pytest.fixture
def read(tmp_path):
    """Gives a file's updates of items, or its rows as (user, item, kind, value, time).

    The content is text, bytes, a DuckDB relation to write as Parquet, or a folder.
    """

    def read(content, size=1000, scale=DEFAULT_SCALE, scratch=None, **options):
        path = tmp_path / "a [1]*.txt"
        if isinstance(content, str | bytes):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        elif hasattr(content, "write_parquet"):
            content.write_parquet(str(path))
        else:
            path = content
        with reading(path, ReadOptions(**options), scratch=scratch) as file:
            assert path.exists()
            read.summary = file.summary
            if options.get("kind") == "items":
                check_items(file)
                return [update for batch in item_batches(file, lambda: size) for update in batch]
            check_feedback(file, scale)
            return [
                (b.user_ids[user], b.item_ids[item], *rest)
                for b in feedback_batches(file, lambda: size)
                for user, item, *rest in zip(
                    b.users, b.items, b.kinds, b.values, b.times, strict=True
                )
            ]

    return read
