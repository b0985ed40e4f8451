import json
import os
import re
import subprocess
import sys
import time
import urllib.request

DEMO = [sys.executable, "-m", "streams", "demo"]


def test_the_demo_shows_a_list_changing_and_leaves_nothing(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    demo = subprocess.run(DEMO, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (demo.returncode, demo.stderr) == (0, "")
    before, after = map(int, re.search(r"(\d+) before, (\d+) now", demo.stdout).groups())
    assert after > before
    steps = re.split(r"^\d\. ", demo.stdout, flags=re.MULTILINE)[1:]
    _, liked, hidden, blocked = (re.findall(r"^ \d .*?(p\d+) +(u\d+)", step, re.MULTILINE) for step in steps)
    assert len(liked) == len(hidden) == len(blocked) == 6
    assert liked[0] not in hidden
    assert hidden[0][1] not in [author for _, author in blocked]
    assert list(tmp_path.iterdir()) == []


def test_serve_stays_up_with_events_flowing_until_it_is_stopped(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*DEMO, "--serve", "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            url = next(re.search(r"http://[^/]+", line)[0] for line in demo.stdout if "Dashboard" in line)
            counts = set()
            for _ in range(300):
                with urllib.request.urlopen(f"{url}/health") as health:
                    counts.add(json.load(health)["events"])
                if len(counts) == 3:
                    break
                time.sleep(0.1)
        finally:
            demo.terminate()
    assert (len(counts), demo.returncode) == (3, 0)
    assert list(tmp_path.iterdir()) == []
