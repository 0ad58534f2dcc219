"""TF1's names, with TF1's signatures."""
