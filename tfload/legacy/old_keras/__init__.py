"""Stand-ins for Keras 1 and 2. They work on the Keras that the migrated project runs on: Keras 3, or tf-keras."""
