"""Runs memsync on Linux for a test that is running under Wine. Each request is a JSON file in a folder."""

import json
import subprocess
import sys
import time
from pathlib import Path


def serve(folder):
    repository = Path(__file__).resolve().parents[2]
    while folder.exists():
        for path in folder.glob("*.request"):
            request = json.loads(path.read_text())
            path.unlink()
            env = {"HOME": request["home"], "LANG": "C.UTF-8", "PYTHONPATH": str(repository)}
            command = [sys.executable, *request["arguments"]]
            done = subprocess.run(command, cwd=request["home"], env=env, capture_output=True, encoding="utf-8")
            path.with_suffix(".partial").write_text(json.dumps([done.returncode, done.stdout + done.stderr]))
            path.with_suffix(".partial").rename(path.with_suffix(".reply"))
        time.sleep(0.02)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
