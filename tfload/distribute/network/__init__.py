"""Addresses, ports, SSH tunnels, and connections to other TensorFlow processes."""
