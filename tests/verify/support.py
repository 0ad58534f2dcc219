import types
from pathlib import Path

from tfload.verify import probe_client
from tfload.verify.comparison import compare
from tfload.verify.side import Side


def compared(probes, old, new, call, new_call=None, timeout=120):
    """The report's checks, by name, as (verdict, detail), and its own verdict under "all"."""
    sides = (
        Side(probes[0], Path(old), call, [], True, timeout),
        Side(probes[1], Path(new), new_call or call, [], False, timeout),
    )
    report = compare(*sides, seconds=0.1, progress=print)
    return {"all": report.verdict.value, **{check.name: (check.verdict.value, check.detail) for check in report.checks}}


def lend(monkeypatch, *probes):
    """Have the command use these, which have imported TensorFlow already, and not close them. None starts a new one."""
    remaining, start = iter(probes), probe_client.ProbeProcess

    def next_probe(*arguments):
        probe = next(remaining)
        return types.SimpleNamespace(ask=probe.ask, close=lambda: None) if probe else start(*arguments)

    monkeypatch.setattr(probe_client, "ProbeProcess", next_probe)
