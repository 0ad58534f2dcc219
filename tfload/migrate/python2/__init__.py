"""The parts of the python2 rule. `syntax` makes a file parse, and the others keep what it meant."""
