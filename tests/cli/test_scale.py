from tests.servers import run_command


def import_ratings(folder, text, *options, **settings):
    (folder / "ratings.csv").write_text(f"user_id,item_id,rating\n{text}")
    return run_command("import", "ratings.csv", *options, cwd=folder, **settings)


def test_the_scale_is_remembered_and_running_servers_follow_it(serve, tmp_path, database_url):
    running = serve(database_url)
    import_ratings(tmp_path, "u,a,0\nu,b,9\n", database_url=database_url, rating_scale="0,10")
    for client in running, serve(database_url):
        assert client.rate("v", a=10)["stored"] == 1
        assert client.model()["rating_scale"] == [0, 10]
    export = running.get("/export/ratings").content
    assert running.post("/import/ratings", content=export).json()["stored"] == 3
    assert import_ratings(tmp_path, "u,c,10\n", "--dry-run", database_url=database_url).stdout


def test_a_scale_that_leaves_out_stored_ratings_stops_start_up(serve, tmp_path):
    serve(rating_scale="0,10").rate("u", a=2, b=9)
    [*_, line] = import_ratings(tmp_path, "u,c,3\n", rating_scale="1,5").stderr.splitlines()
    assert "PREDILECT_RATING_SCALE is 1 to 5, but the stored ratings run from 2 to 9" in line
    assert serve(rating_scale="1,9").model()["rating_scale"] == [1, 9]
