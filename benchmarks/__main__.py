"""Every benchmark in turn, each in a process of its own. Prints the tables of docs/performance.md.

python -m benchmarks [FOLDER of legacy projects, for benchmarks.migrate]
"""

import subprocess
import sys
import time

COMMANDS = [
    ["fit"],
    ["fixed_records", "--only", "steady"],
    ["fixed_records", "--only", "epochs", "--rounds", "3", "--bytes", "12"],
    ["fixed_records", "--only", "epochs", "--rounds", "3", "--bytes", "3073", "--scale", "0.5"],
    ["parsed_files"],
    ["tables_and_arrays"],
    ["images"],
    ["generators"],
    ["read_ahead"],
    ["leaks", "leak"],
    ["leaks", "flat"],
    ["drop_ins"],
    ["native"],
    ["monitor"],
    ["remote"],
    ["cluster"],
    ["migrate", *sys.argv[1:]],
    ["threads"],
]


def main() -> int:
    """One that fails does not cost the others' results."""
    failed = []
    for name, *arguments in COMMANDS:
        print(f"## {' '.join([name, *arguments])}\n", flush=True)
        start = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=False).returncode:
            failed.append(name)
        print(f"  {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
