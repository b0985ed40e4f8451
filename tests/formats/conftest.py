import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streams.cli import main


@pytest.fixture
def convert(tmp_path):
    """Save each content as a file, and run `hinrec convert` on them all."""

    def run(*contents, options=""):
        paths = [tmp_path / f"log{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = CliRunner().invoke(main, ["convert", *map(str, paths), *options.split()], catch_exceptions=False)
        events = [json.loads(line) for line in result.stdout_bytes.splitlines()]
        return SimpleNamespace(events=events, said=result.stderr, failed=result.exit_code != 0)

    return run
