"""Estimator's names for the modes, which models used without it."""


class ModeKeys:
    TRAIN, EVAL = "train", "eval"
    INFER = PREDICT = "infer"
