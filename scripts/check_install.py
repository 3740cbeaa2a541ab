"""Installs with pip outside the checkout, from the wheel and from git; imports, trains and serves.

.venv/bin/python -m scripts.check_install
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import Server, environment


def use(folder, command):
    folder.mkdir()
    (folder / "app.py").write_text("raise SystemExit('a file of the same name was imported')")
    rows = (f"{n % 40},{n % 23},{1 + n % 5}\n" for n in range(500))
    (folder / "ratings.csv").write_text("userId,movieId,rating\n" + "".join(rows))
    for arguments in (["import", "ratings.csv"], ["train"]):
        subprocess.run([command, *arguments], cwd=folder, env=environment(), check=True)
    with Server(cwd=folder, command=command) as server:
        client = server.ready()
        assert client.predict("1", "2")["model_version"] == 1
        assert len(client.listed("1", n=3)) == 3
        assert all(client.get(page).is_success for page in ("/", "/docs"))
        assert client.train()["version"] == 2


def main():
    with tempfile.TemporaryDirectory(prefix="predilect-install-") as name:
        root = Path(name)
        pip = [root / "env/bin/pip", "--quiet"]
        subprocess.run([sys.executable, "-m", "venv", root / "env"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", root, "."], check=True)
        [wheel] = root.glob("*.whl")
        for kind, source in (("wheel", wheel), ("git", f"git+{Path.cwd().as_uri()}")):
            subprocess.run([*pip, "install", source], cwd=root, check=True)
            use(root / kind, root / "env/bin/predilect")
            subprocess.run([*pip, "uninstall", "--yes", "predilect"], check=True)
    print("Installed from the wheel and from git, it imports, trains and serves.")


if __name__ == "__main__":
    main()
