"""From the plan of a legacy pipeline to a Dataset."""
