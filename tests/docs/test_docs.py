"""Each page's code blocks run in order, in one scratch folder. A block with a title is a file of that name."""

import importlib
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
from oracles import ROOT

from hmm_sched_experiments.cli import main

BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if "```" in page.read_text()]


def run_command(program, *arguments):
    """Run `hmm-sched`. `make` and `pip` would build whole environments, so what they name only has to exist."""
    if program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
    elif program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert arguments in [("install", f".[{extra}]") for extra in extras]
    else:
        assert program == "hmm-sched" and main(list(arguments)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_code_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    blocks, names = BLOCK.findall(page.read_text()), {}
    assert 2 * len(blocks) == page.read_text().count("```")
    for language, title, code in blocks:
        if title:
            Path(title).write_text(code)
            importlib.invalidate_caches()
        elif language == "python":
            exec(code, names)
        else:
            assert language == "bash"
            for line in code.splitlines():
                run_command(*shlex.split(line, comments=True))
