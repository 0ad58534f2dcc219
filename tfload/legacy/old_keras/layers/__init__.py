"""Layers that are gone or have changed, and what a program's own layers could rely on."""
