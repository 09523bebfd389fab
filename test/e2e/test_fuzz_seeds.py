"""The fuzzers' entry, on its seeds. A finding goes among them once it is fixed."""

import pytest
from conftest import ROOT


@pytest.mark.parametrize("folder", sorted((ROOT / "test/fuzz/seeds").iterdir()), ids=lambda folder: folder.name)
def test_seeds_do_no_harm(node, folder):
    seeds = list(folder.iterdir())
    assert node.run("fuzz-parsers", *seeds, FUZZ_PARSER=folder.name).stdout.count("did no harm") == len(seeds)
