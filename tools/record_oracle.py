"""Run the legacy programs of the tests on the real old installations, and record what they compute.

`make oracle` installs those and calls this: python tools/record_oracle.py FOLDER [PROGRAM ...]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ORACLE = Path(__file__).parent.parent / "tests/migrate/oracle"
# A program's folder says what it runs on: the Python below FOLDER, and what comes first on its path.
INSTALLATIONS = {
    "python2": ("py27", ""),  # TensorFlow 1.15.0, Keras 2.2.4
    "python3": ("py37", ""),  # TensorFlow 1.15.5, Keras 2.2.4
    "keras1": ("py27", "keras1"),  # Keras 1.2.2
}


def record(program: Path, installations: Path) -> None:
    python, first = INSTALLATIONS[program.parent.name]
    path = [str(ORACLE / "programs"), *[str(installations / first)] * bool(first)]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": os.pathsep.join(path), "HOME": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [installations / python / "bin/python", program.resolve()],
            cwd=folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if done.returncode:
            raise SystemExit(f"{program} failed:\n{done.stderr[-9000:]}")
        values = json.loads(Path(folder, "recorded.json").read_text())
    lines = [f"{json.dumps(name)}: {json.dumps(value, sort_keys=True)}" for name, value in values]
    (ORACLE / "records" / f"{program.stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{program.name}: {len(values)} values")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installations", type=Path)
    parser.add_argument("programs", nargs="*", type=Path)
    arguments = parser.parse_args()
    for program in arguments.programs or sorted(ORACLE.glob("programs/*/*.py")):
        record(program, arguments.installations.resolve())


if __name__ == "__main__":
    main()
