"""What formats share whose records differ in length. Local files are indexed, and others streamed."""
