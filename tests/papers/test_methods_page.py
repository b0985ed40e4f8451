import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_code_and_tests_that_the_methods_page_names_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (ROOT / "docs/methods.md").read_text(encoding="utf-8"))
    assert len(named) > 40
    for path, name in named:
        source = ROOT / ("tests" if name.startswith("test_") else "hinrec_stream") / path
        assert re.search(rf"(def|class) {name}\b", source.read_text(encoding="utf-8")), f"{path}::{name}"
