"""What the machine allows: CPUs and memory."""
