"""Run `tfload migrate` in this process."""

import subprocess

from typer.testing import CliRunner

from tfload.cli import app

OLD = b"import tensorflow as tf\r\ntf.placeholder('float32')"
NEW = b"import tensorflow.compat.v1 as tf\r\ntf.placeholder('float32')"


def migrate(*arguments, status=0, **options):
    result = CliRunner().invoke(app, ["migrate", *arguments], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def git(*arguments, **options):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True, timeout=30, **options)
