from numpy import *
from recording import record

print "names that are gone, and built-ins that were not hidden"
record("gone", [product([2, 3]), alltrue([1, 0]), -Inf < 0, asscalar(ones(1)), math.factorial(3), mat([1, 2]).shape])
record("built-ins", [max(-1, 0), min(3, 0), round(2.5), sum([[1, 2], [3, 4]])])
