import re
from pathlib import Path

from command import get_error_line, run_adrost

TUTORIAL = (Path(__file__).parents[3] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def test_short_rehearsal_passes_and_runs_the_tutorial_commands(tmp_path, monkeypatch):
    for name in ("ADROST_CONFIG", "STATE_DIRECTORY", "ADROST_TOKEN"):  # as on an installed node
        monkeypatch.setenv(name, "not-for-the-bench")
    transcript = run_adrost("bench", "cruise", "--short", cwd=tmp_path).stdout
    assert "Every check has passed" in transcript
    executed_commands = re.findall(r"^ *([\w-]+\$ adrost .*)", transcript, re.MULTILINE)
    documented_commands = re.findall(r"^([\w-]+\$ adrost .*)", TUTORIAL, re.MULTILINE)
    assert len(documented_commands) > 10
    assert [command for command in documented_commands if command not in executed_commands] == []
    assert not any("Traceback" in log_path.read_text() for log_path in tmp_path.rglob("messages.log"))
    assert "is not empty" in get_error_line("bench", "cruise", cwd=tmp_path)
