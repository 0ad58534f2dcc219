import gzip
import io
import os

import pytest

import tfload
from tfload import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet", "is_shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_long_work_at_a_call_shows_a_bar_on_a_terminal(tmp_path, monkeypatch, stream, quiet, is_shown):
    (tmp_path / "[red]\x1b.gz").write_bytes(gzip.compress(os.urandom(2**20)))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", output := stream())
    tfload.from_fixed_records(tmp_path, 16)
    assert ("Reading [red]\\x1b.gz" in output.getvalue()) is is_shown is bool(output.getvalue())
