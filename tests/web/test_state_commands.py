"""`hinrec inspect` and `hinrec snapshot`, beside a running service."""

import json
import subprocess
import sys

from hinrec_stream.simulation import simulate


def hinrec(*arguments):
    return subprocess.run([sys.executable, "-m", "streams", *map(str, arguments)], capture_output=True, text=True)


def test_a_snapshot_holds_the_journal_too_and_can_be_started_from(start, tmp_path):
    events = list(simulate(900))
    live = start()
    live.send(*events[:300])
    live.run(live.service.checkpoint())
    live.send(*events[300:600])
    expected = {"events": 600, "digest": live.service.engine.digest()}
    assert json.loads(hinrec("inspect", "--state", tmp_path / "state").stdout).items() >= expected.items()
    copied = hinrec("snapshot", "--state", tmp_path / "state", "--out", tmp_path / "backups/copy")
    assert json.loads(copied.stdout).items() >= expected.items()
    live.send(*events[600:])
    final = live.service.engine.digest()
    live.stop()

    (tmp_path / "state").rename(tmp_path / "abandoned")
    (tmp_path / "backups/copy").rename(tmp_path / "state")
    rolled_back = start()
    assert rolled_back.service.engine.digest() == expected["digest"]
    rolled_back.send(*events[600:])
    assert json.loads(hinrec("inspect", "--state", tmp_path / "state").stdout)["digest"] == final


def test_wrong_folders_are_named_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "is not a state folder" in hinrec("inspect", "--state", tmp_path / "missing").stderr
    assert "overwrites nothing" in hinrec("snapshot", "--state", tmp_path / "missing", "--out", tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
