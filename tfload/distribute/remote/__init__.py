"""`tfload.remote`: run Keras steps and datasets on one server."""
