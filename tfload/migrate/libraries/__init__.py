"""The parts of the old-libraries rule."""

RULE = "old-libraries"
