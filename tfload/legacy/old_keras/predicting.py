"""The ways to predict that a Sequential model had."""

from typing import Any


def predict_classes(model: Any, *arguments: Any, **keywords: Any) -> Any:
    """The likeliest class, or for one output, whether it is above 0.5. A model with its own method keeps to that."""
    if hasattr(model, "predict_classes"):
        return model.predict_classes(*arguments, **keywords)
    scores = predict_proba(model, *arguments, **keywords)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")


def predict_proba(model: Any, *arguments: Any, **keywords: Any) -> Any:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(*arguments, **keywords)
    return model.predict(
        *arguments, **{"verbose": 0} if len(arguments) < 3 and "verbose" not in keywords else {}, **keywords
    )
