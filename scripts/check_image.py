"""Replays the Dockerfile and the compose files with local processes, for lack of a Docker engine.

Run it as root, with micromamba, docker-compose, nginx and Postgres installed:
    .venv/bin/python -m scripts.check_image

The image's folders move into a temporary one, and every address becomes a loopback one.
Python comes from conda-forge, in the base image's version.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.postgres import Cluster, free_port
from tests.servers import Client, environment, eventually


class Image:
    def __init__(self, root):
        self.root = root
        text = re.sub(r"\\\n", " ", Path("Dockerfile").read_text())
        text = re.sub(r"(?<=[ =])/(src|opt|data)\b", rf"{root}/\1", text)
        for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self.apply(instruction, rest)

    def apply(self, instruction, rest):
        match instruction:
            case "FROM":
                [version] = re.findall(r"^python:([\d.]+)-slim", rest)
                base = self.root / "base"
                create = ["micromamba", "create", "--yes", "--quiet", "--always-copy"]
                source = ["--channel", "conda-forge", f"python={version}"]
                subprocess.run([*create, "--prefix", base, *source], check=True)
                self.env = {"PATH": f"{base}/bin:/usr/bin:/bin"}
            case "WORKDIR":
                self.folder = Path(rest)
                self.folder.mkdir(exist_ok=True)
            case "COPY":
                *sources, target = rest.split()
                subprocess.run(["cp", "-r", *sources, self.folder / target], check=True)
            case "RUN":
                # The host's Rust builds orjson where its glibc is older than the image's.
                env = environment() | {"PATH": f"{self.env['PATH']}:{os.environ['PATH']}"}
                subprocess.run(rest, shell=True, check=True, cwd=self.folder, env=env)
            case "ENV":
                pairs = shlex.split(rest.replace("$PATH", self.env["PATH"]))
                self.env |= dict(pair.split("=", 1) for pair in pairs)
            case "USER":
                self.user, self.group = map(int, rest.split(":"))
                assert self.user != 0
            case "HEALTHCHECK":
                self.health_check = json.loads(rest.partition("CMD")[2])
            case "CMD":
                self.command = json.loads(rest)
            case _:
                assert instruction in ("VOLUME", "EXPOSE"), instruction

    def start(self, stack, command, env):
        identity = {"user": self.user, "group": self.group, "extra_groups": []}
        return start(stack, command, cwd=self.folder, env=self.env | env, **identity)

    def serve(self, stack, env):
        port = free_port()
        command = [part.replace("0.0.0.0", "127.0.0.1") for part in self.command]
        server = self.start(stack, [*command, "--port", str(port)], env)
        eventually(lambda: server.poll() is not None or Client(port).is_ready())
        health_check = [part.replace("8000", str(port)) for part in self.health_check]
        assert self.start(stack, health_check, env).wait() == 0
        return port


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def compose(*files):
    command = ["docker-compose", *(f"--file={file}" for file in files), "config", "--format=json"]
    config = json.loads(subprocess.check_output(command))
    [port] = [port for service in config["services"].values() for port in service.get("ports", [])]
    assert port["host_ip"] == "127.0.0.1"
    return config


def use(port, host):
    with Client(port) as client:
        client.headers["Host"] = host
        client.rate("a/b", liked=5)
        client.call("POST", "/import/ratings", [{"user_id": "c", "item_id": "other", "rating": 4}])
        client.wait_for_version(1)
        assert [client.listed("a%2Fb") for _ in range(4)] == [["other"]] * 4
        assert client.get("/", headers={"Host": host}).is_success
        assert client.get("/model", headers={"Host": "stranger.example"}).status_code == 403


def settings_of(service, local_url):
    url = service["environment"]["PREDILECT_DATABASE_URL"]
    assert re.fullmatch(r"postgresql://predilect:\w+@postgres/predilect", url)
    return service["environment"] | {"PREDILECT_DATABASE_URL": local_url}


def check_replicas(image, stack, url):
    config = compose("docker-compose.yml", "docker-compose.replicas.yml")
    api, worker = config["services"]["predilect"], config["services"]["worker"]
    image.start(stack, worker["command"], settings_of(worker, url))
    ports = [image.serve(stack, settings_of(api, url)) for _ in range(api["deploy"]["replicas"])]
    port = free_port()
    site = config["configs"]["proxy"]["content"].replace("$$", "$")
    site = site.replace("listen 8000", f"listen 127.0.0.1:{port}").replace(
        "predilect:8000", "local"
    )
    site = re.sub("resolver .*", "", site)
    upstream = "".join(f"server 127.0.0.1:{replica};" for replica in ports)
    file = image.root / "nginx.conf"
    file.write_text(
        f"daemon off; pid {file}.pid; events {{}} http {{ upstream local {{ {upstream} }} {site} }}"
    )
    start(stack, ["nginx", "-e", "stderr", "-c", file])
    eventually(Client(port).is_ready)
    use(port, f"localhost:{port}")


def main():
    root = Path(tempfile.mkdtemp(prefix="predilect-image-"))
    root.chmod(0o755)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        image, cluster = Image(root), stack.enter_context(Cluster())
        service = compose("docker-compose.yml")["services"]["predilect"]
        use(image.serve(stack, settings_of(service, cluster.new_database())), "predilect:8000")
        use(image.serve(stack, {"PREDILECT_ALLOW_KEYLESS": "true"}), "localhost")
        assert (root / "data" / "predilect.db").stat().st_uid == image.user
        check_replicas(image, stack, cluster.new_database())
    print("The image's commands work on Postgres, on SQLite, and as replicas with a worker.")


if __name__ == "__main__":
    main()
