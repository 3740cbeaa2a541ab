import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from app.cli.main import main
from app.settings import load_settings
from tests.synthetic import synthetic_ratings

DATA = synthetic_ratings(8000, 200, 200)


def write(name, rows=slice(None), scale=1, dated=True):
    columns = [DATA.users, DATA.items, DATA.values * scale, DATA.times][: 3 + dated]
    header = ",".join(["user", "item", "rating", "timestamp"][: 3 + dated])
    np.savetxt(name, np.column_stack(columns)[rows], "%d", ",", header=header, comments="")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with ratings.csv, and gives its output, or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    write("ratings.csv")

    def run(line, *more, fails=False):
        monkeypatch.setattr("sys.argv", ["predilect", *line.split(), *more])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == fails, err
        return err if fails else json.loads(out) if "--json" in line else out

    return run


def scores(comparison, metric):
    results = [result for result in comparison["results"] if metric in result["scores"]]
    return {result["model"]: result["scores"][metric]["value"] for result in results}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_defaults_are_compared_with_three_baselines(run):
    comparison = run("evaluate ratings.csv --json")
    rmse, ndcg = scores(comparison, "rmse"), scores(comparison, "ndcg")
    assert rmse["bias-svd-bayes"] < rmse["biases only"] < rmse["global mean"]
    assert rmse["global mean"] == pytest.approx(DATA.values.std(), rel=0.05)
    assert ndcg["relevance"] > ndcg["most popular"]
    assert (comparison["data"]["ratings"], comparison["test"]["ratings"]) == (8000, 1600)


def test_tables_fit_a_narrow_terminal_whole(run):
    out = run("evaluate ratings.csv -m bias-svd:factors=8,epochs=5 --split latest")
    assert max(map(len, out.splitlines())) <= 80
    assert "…" not in out
    assert "±" in out
    assert "the latest 20% of each user's rows" in out


def test_folds_score_every_rating_once_on_any_scale(run):
    write("hundreds.csv", scale=100)
    stars, hundreds = (
        run(f"evaluate {name}.csv -m bias-svd --folds 3 --json") for name in ("ratings", "hundreds")
    )
    assert (hundreds["test"]["ratings"], hundreds["test"]["relevant_from"]) == (8000, 400)
    assert scores(hundreds, "mae")["bias-svd"] == pytest.approx(
        100 * scores(stars, "mae")["bias-svd"], rel=0.01
    )


def test_a_test_file_is_filtered_like_the_training_file_and_called_noise_when_tiny(run):
    held = np.arange(len(DATA)) % 400 == 0
    write("train.csv", ~held)
    write("test.csv", held)
    users, items = (np.bincount(column[~held]) >= 20 for column in (DATA.users, DATA.items))
    left = (users[DATA.users] & items[DATA.items])[held].sum()
    out = run("evaluate train.csv --test test.csv --min-ratings 20 -m bias-svd")
    assert 1 < left < held.sum()
    assert f"the test file: {left} ratings" in out
    assert "mostly noise" in out


def test_test_rows_that_training_saw_are_left_out(run):
    write("train.csv", np.arange(len(DATA)) % 10 > 0)
    test = run("evaluate train.csv --test ratings.csv -m bias-svd --json")["test"]
    assert (test["ratings"], test["left_out"]) == (800, 7200)


def test_the_database_gives_the_same_data_as_its_file(run):
    run("import ratings.csv")
    stored, read = (run(f"evaluate {file} -m bias-svd --json") for file in ("", "ratings.csv"))
    assert stored["data"] == read["data"]


def test_events_alone_are_evaluated_by_their_lists(run):
    events = "ratings.csv --kind events --event-type purchase"
    comparison = run(f"evaluate {events} --json")
    assert [result["model"] for result in comparison["results"]] == ["relevance", "most popular"]
    assert "needs ratings" in run(f"evaluate {events} -m bias-svd", fails=True)
    assert "needs ratings" in run(f"tune {events}", fails=True)


def test_tune_finds_the_best_and_survives_a_divergence(run):
    grid = "-g epochs=1,30 -g learning_rate=0.02,5"
    comparison = run(f"tune ratings.csv -m bias-svd:factors=8 {grid} --json")
    assert comparison["best_params"] == {"factors": 8, "epochs": 30, "learning_rate": 0.02}
    assert ["diverged" in str(one["failure"]) for one in comparison["results"]] == [0, 0, 1, 1]
    assert not comparison["results"][1]["scores"]["rmse"]["level_with_best"]
    assert "ndcg" not in comparison["results"][0]["scores"]


def test_tune_agrees_with_evaluate_and_maximises_list_metrics(run):
    tuned = run("tune ratings.csv -m bias-svd -g epochs=1,20 --metric recall --json")
    recalls = [result["scores"]["recall"]["value"] for result in tuned["results"]]
    assert recalls[0] > recalls[1]
    best = f"bias-svd:epochs={tuned['best_params']['epochs']}"
    evaluated = run(f"evaluate ratings.csv -m {best} --folds 3 --json")
    assert scores(evaluated, "recall")["bias-svd"] == pytest.approx(recalls[0])


def test_tune_searches_the_default_model_with_its_own_grid(run):
    comparison = run("tune ratings.csv --split random --json")
    assert comparison["env"][0] == "PREDILECT_MODEL=bias-svd-bayes"
    assert len(comparison["results"]) > 1


def test_the_printed_lines_work_in_dot_env_and_in_a_shell(run):
    out = run("tune ratings.csv -m bias-svd -g factors=8 -g shuffle=false -g penalty=null")
    Path(".env").write_text("\n".join(out.splitlines()[-2:]))
    model = load_settings().rating_model()
    assert (model.factors, model.shuffle, model.penalty) == (8, False, None)
    echoed = subprocess.check_output(["sh", "-c", '. ./.env; echo "$PREDILECT_MODEL_PARAMS"'])
    assert "untuned" in out
    assert json.loads(echoed) == {"factors": 8, "shuffle": False, "penalty": None}


@pytest.mark.parametrize(
    ("line", "words"),
    [("evaluate -m bias-svd", "At a glance"), ("tune -m bias-svd -g epochs=2,4", "each setting")],
)
def test_the_report_stands_alone_and_keeps_text_as_text(run, line, words):
    name = "<script>&amp;.csv"
    write(name)
    run(f"{line} --json --report page.html", name)
    page = Page("page.html")
    assert all(part in page.text for part in (name, words, "Learning curves", "Ratings per item"))
    assert "script" not in page.tags
    assert page.tags.count("svg") >= 5
    assert all(link.startswith("#") for link in page.links)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evaluate ratings.csv -m svd", "Choose from bias-svd-bayes"),
        ("evaluate ratings.csv -m bias-svd:rank=3", "Its settings are"),
        ("evaluate ratings.csv -m relevance:rank=3", "has no settings"),
        ("evaluate ratings.csv -m bias-svd:learning_rate=5", "learning_rate=5"),
        ("evaluate ratings.csv --relevant-from 9", "The highest is 5"),
        ("evaluate ratings.csv --min-ratings 9999", "No rows are left"),
        ("evaluate ratings.csv --test ratings.csv", "in the training file"),
        ("evaluate ratings.csv --test ratings.csv --folds 3", "one or the other"),
        ("evaluate ratings.csv --split latest --folds 3", "k-fold"),
        ("evaluate ratings.csv --test-share 20", "between 0 and 1"),
        ("evaluate ratings.csv --report ratings.csv", ".html"),
        ("evaluate undated.csv --split latest", "timestamps"),
        ("evaluate one.csv", "too little data"),
        ("evaluate --test ratings.csv", "training file"),
        ("tune ratings.csv -g factors", "NAME=VALUE"),
        ("tune ratings.csv -m bias-svd -g factors=8,-1", "factors"),
        ("tune ratings.csv -m bias-svd -g learning_rate=5", "diverged"),
        ("tune ratings.csv -m relevance", "picks its own settings"),
        ("tune ratings.csv --metric mse", "Choose from rmse"),
    ],
)
def test_mistakes_get_a_clear_error(run, line, words):
    write("undated.csv", dated=False)
    write("one.csv", slice(1))
    assert words in run(line, fails=True)


def test_tune_keeps_the_settings_in_use_that_it_does_not_search(run, monkeypatch):
    monkeypatch.setenv("PREDILECT_MODEL", "bias-svd")
    monkeypatch.setenv("PREDILECT_MODEL_PARAMS", '{"epochs": 3, "factors": 5}')
    best = run("tune ratings.csv -g factors=2 --json")["best_params"]
    assert best == {"epochs": 3, "factors": 2}
