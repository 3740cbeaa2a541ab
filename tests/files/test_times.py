"""The API and files read a timestamp alike, or one of them refuses it."""

import json
from contextlib import suppress
from itertools import product

from app.data.fields import parse_past_time
from app.files.feedback import check_feedback, feedback_batches
from app.files.options import ReadOptions
from app.files.reader import reading

NUMBERS = [20240125, 20240125.0, 20240125.5, 19700101, 20241325, 2024, 202401, 202401251030]
NUMBERS += [0, 1.0005, 1.0015, 1706140800, 1706140800.1239, 1706140800123.5, 1.7e9, 10**11]
DAYS = ["2024-01-25", "20240125", "2024-W04-4", "2024W044", "2024-1-5", "2024-01"]
CLOCKS = ["", "10", "1030", "10:30", "10:30:15", "103015", "10:30:15.1239", "10:30:15,5", "10.5"]
CLOCKS += ["10:30.5", "24:00:00"]
ZONES = ["", "Z", "+02", "+0230", "-02:30", " +02:00", "+02:30:15"]
TEXTS = ["".join(parts) for parts in product(DAYS, ["T", " ", ""], CLOCKS, ZONES)]
TEXTS += [*map(str, NUMBERS), "020240125", "٢٠٢٤٠١٢٥", "1_000", "1e9", " 20240125"]


def test_no_value_has_two_meanings(tmp_path):
    values = [*NUMBERS, *TEXTS]
    rows = [{"user_id": "u", "item_id": n, "rating": 1, "time": v} for n, v in enumerate(values)]
    (tmp_path / "file").write_text("\n".join(map(json.dumps, rows)))
    with reading(tmp_path / "file", ReadOptions(skip_invalid=True)) as file:
        check_feedback(file, None)
        [batch] = feedback_batches(file, lambda: len(values))

    both = {}
    for item, in_file in zip(batch.items, batch.times.tolist(), strict=True):
        value = values[int(batch.item_ids[item])]
        with suppress(ValueError):
            both[value] = parse_past_time(value), in_file
    assert {value: times for value, times in both.items() if times[0] != times[1]} == {}
    assert both["20240125"] == both[20240125] == both["2024-01-25"]
    assert len(both) > 50
