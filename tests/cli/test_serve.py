import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(("patience", "is_closed"), [(600, True), (0.05, False)])
def test_a_server_ends_when_its_input_closes_or_stays_silent(patience, is_closed):
    program = f"from tfload.cli import serve; serve._end_with_input({patience}); raise SystemExit(1)"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, bufsize=0, cwd=ROOT) as process:
        process.stdin.write(b"\n")
        if is_closed:
            process.stdin.close()
        assert process.wait(30) == 0
