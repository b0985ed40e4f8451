import json
import logging
import sys

from click.testing import CliRunner

from streams.cli import main
from streams.logs import Formatter
from streams.settings import load_settings


def test_config_prints_a_file_that_gives_the_same_settings(tmp_path, monkeypatch):
    variables = {"HINREC_FEED_SIZE": "7", "HINREC_FEED_SIGNALS_OFF": "hits,trust", "HINREC_EMOTION_MODEL": 'a"\\模😀'}
    printed = CliRunner().invoke(main, ["config"], env=variables).stdout
    (tmp_path / "saved.toml").write_text(printed, encoding="utf-8")
    saved = load_settings(tmp_path / "saved.toml")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert saved == load_settings()
    assert "size = 7  # default: 20" in printed


def test_config_hides_secrets():
    printed = CliRunner().invoke(main, ["config"], env={"HINREC_HTTP_READ_TOKEN": "open-sesame"}).output
    assert "read_token is set" in printed
    assert "open-sesame" not in printed


def test_a_misspelt_setting_suggests_the_right_one():
    result = CliRunner().invoke(main, ["config"], env={"HINREC_HTTP_PROT": "1"})
    assert result.exit_code == 1
    assert "did you mean `HINREC_HTTP_PORT`" in result.output


def failing_record():
    try:
        raise ValueError("bad " + "pass\\word")
    except ValueError:
        fields = {"exc_info": sys.exc_info(), "client": {"password": "pass\\word"}, "events": 3, "levelname": "ERROR"}
        return logging.makeLogRecord(fields | {"msg": "to %s\n\x1b[2J", "args": ("http://me:hunter2@host/",)})


def test_json_logs_carry_fields_and_no_secret():
    line = Formatter(["pass\\word"], as_json=True).format(failing_record())
    record = json.loads(line)
    assert (record["level"], record["events"], record["client"]) == ("error", 3, "{'password': '***'}")
    assert record["traceback"].endswith("ValueError: bad ***")
    assert "hunter2" not in line


def test_text_logs_keep_control_characters_as_text():
    first, *trace = Formatter(["pass\\word"], as_json=False).format(failing_record()).split("\n")
    assert r"to http://***@host/\n\x1b[2J client={'password': '***'} events=3" in first
    assert trace[-1] == "  ValueError: bad ***"
