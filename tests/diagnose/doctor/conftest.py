from tests.diagnose.doctor.support import place  # noqa: F401
