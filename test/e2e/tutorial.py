"""The commands of docs/tutorial.md."""

import re
import shutil

import pytest
from conftest import ROOT

TEXT = (ROOT / "docs/tutorial.md").read_text()


def commands(*steps):
    """Those of the numbered sections, as one script."""
    sections = (re.search(rf"^## {step}\. .*?(?=^## )", TEXT, re.M | re.S)[0] for step in steps)
    return "".join(block for section in sections for block in re.findall(r"```sh\n(.*?)```", section, re.S))


def prepare(node):
    if not shutil.which("jq"):
        pytest.skip("jq is not installed")
    shutil.copytree(ROOT / "examples/nbody", node.folder, dirs_exist_ok=True)
