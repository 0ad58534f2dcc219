"""`tfload doctor`."""


def doctor() -> None:
    """Check a TensorFlow installation against its GPU, its packages and the machine."""
