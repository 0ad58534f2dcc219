"""Each legacy program, once migrated, computes what it did on the real old installation. `make oracle` records that."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli.support import migrate
from tests.support import run_forked

HERE = Path(__file__).parent


def flat(value, place=""):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in flat(item, f"{place}/{name}").items()}
    return {place: str(value) if isinstance(value, dict | list) else value}


@pytest.mark.slow
@pytest.mark.parametrize("program", sorted(HERE.glob("programs/*/*.py")), ids=lambda program: program.stem)
def test_same_results(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(program, "program.py")
    migrate("program.py")
    migrate("--check", "program.py")
    assert ("use_tf_keras" in Path("program.py").read_text()) == program.stem.endswith("on_tf_keras")
    shutil.copy(HERE / "programs/recording.py", tmp_path)
    run_forked("tests.run_script", tmp_path, tmp_path / "program.py")
    results = flat(dict(json.loads(Path("recorded.json").read_text())))
    expected = flat(json.loads((HERE / "records" / f"{program.stem}.json").read_text()))
    numbers = {place: value for place, value in expected.items() if isinstance(value, float)}
    assert results == expected | {place: pytest.approx(value, rel=1e-4, abs=1e-5) for place, value in numbers.items()}
