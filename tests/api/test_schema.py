import subprocess
from pathlib import Path

from tests.servers import COMMAND, PATIENCE_SECONDS

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_schemathesis_finds_no_error_and_no_reply_outside_the_schema(
    serve, tmp_path, long, demo_url
):
    client = serve(demo_url)
    options = ["--checks", CHECKS, "--seed", "1", "--generation-database", "none", "--no-color"]
    if long:
        options += ["--max-examples", "100", "--request-timeout", str(PATIENCE_SECONDS)]
    else:  # each of these requests would start a process
        options += ["--max-examples", "8", "--phases", "examples,fuzzing"]
        options += ["--exclude-path-regex", "/import|/export|/train"]
    schemathesis = Path(COMMAND).with_name("schemathesis")
    command = [schemathesis, "run", f"{client.base_url}/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
