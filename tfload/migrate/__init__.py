"""The codemod: source text in, source text out. It never imports TensorFlow or runs the code that it reads."""
