"""A user's project in a folder of its own, driven through the command line."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pandas as pd

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-Pm", "kernelsweep"]
AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in dict(NAME="test", EMAIL="test@example.com").items()
}


@dataclass
class Project:
    folder: Path
    ceilings = None  # a folder of those that this process has measured, which takes seconds

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    def python(self, code, status=0):
        return self._output([sys.executable, "-Pc", code], status, None)

    def command(self, *arguments, status=0, env=None):
        return self._output([*COMMAND, *map(str, arguments)], status, env)

    def shell(self, script, status=0, **env):
        """As typed in this environment, on a machine without a GPU."""
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = AUTHOR | dict(PATH=path, CUDA_VISIBLE_DEVICES="") | env
        return self._output(["bash", "-ec", script], status, env)

    def _output(self, command, status, env):
        """Both output streams as one text. `status` is the exit status to insist on, if any."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        assert status in (None, done.returncode), done.stdout
        return done.stdout

    def run(self, *arguments, status=0, env=None, **config):
        """The workflow, on the CPU unless `devices` says otherwise."""
        settings = [f"{key}={value}" for key, value in ({"devices": "cpu"} | config).items()]
        results, is_whole = self.folder / "results", status == 0 and "-n" not in str(arguments)
        if is_whole:
            self.borrow_ceilings()
        said = self.command("run", *arguments, "--config", *settings, status=status, env=env)
        if is_whole and self.ceilings:
            for own in results.glob("cpu-*/environment-*"):
                kept = self.ceilings / own.relative_to(results)
                if not kept.exists() and "@" not in own.parent.name:
                    shutil.copytree(own, kept)
        return said

    def borrow_ceilings(self):
        if self.ceilings and self.ceilings.exists() and not (self.folder / "results").exists():
            shutil.copytree(self.ceilings, self.folder / "results")

    def table(self, name):
        return pd.read_parquet(self.folder / "results" / f"{name}.parquet")

    def start(self, *arguments, **config):
        """The workflow in the background, as the leader of a process group."""
        settings = [f"{key}={value}" for key, value in ({"devices": "cpu"} | config).items()]
        return subprocess.Popen(
            [*COMMAND, "run", *arguments, "--config", *settings],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text(encoding="utf-8")
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
