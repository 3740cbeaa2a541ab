import gzip

import pytest
from typer.testing import CliRunner

from app.cli.main import COMMANDS, build_cli
from app.data.errors import InvalidInput, Unavailable
from app.service import transfer

RATINGS = "user,item,rating,note\n1,007,4,a\n1,007,5,b\n1,8,x,c\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli = build_cli(COMMANDS)
    return lambda line, given=None: CliRunner().invoke(cli, line, given, catch_exceptions=False)


def test_standard_input_to_a_file(run, tmp_path):
    lines = run("import - --skip-invalid", RATINGS).stdout.splitlines()
    assert lines[:3] == [
        "Format:  text separated by ',', utf-8, header on line 1",
        "Columns: user = user, item = item, rating = rating",
        "Ignored: note",
    ]
    assert lines[-3:] == [
        "Invalid: line 4, rating: 'x' must be a number",
        "Skipped: 1 invalid, 1 repeated in the file",
        "Stored 1 rating.",
    ]
    run("export out.JSONL.gz")
    assert b'"item_id":"007","rating":5.0' in gzip.decompress(
        (tmp_path / "out.JSONL.gz").read_bytes()
    )
    assert run("export - --kind events").stdout == "user_id,item_id,type,timestamp\n"


def test_a_dry_run_or_a_missing_file_makes_no_database(run, tmp_path):
    assert '"item_id": "007"' in run("import - --dry-run --skip-invalid", RATINGS).stdout
    with pytest.raises(InvalidInput, match="no file"):
        run("import nothing.csv")
    assert not list(tmp_path.iterdir())


def test_a_failed_export_leaves_the_old_file(run, tmp_path, monkeypatch):
    def fail(*_):
        raise Unavailable("gone")

    run("import -", "1,2,3\n")
    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(transfer, "lines", fail)
    with pytest.raises(Unavailable):
        run("export out.csv")
    with pytest.raises(InvalidInput, match="--format"):
        run("export out.xlsx")
    assert (tmp_path / "out.csv").read_text() == "old"
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
