"""`python -m tests.run_script FOLDER SCRIPT [ARGUMENT ...]`: the script as a user runs it, in that folder."""

import os
import runpy
import sys

_, folder, script, *arguments = sys.argv
os.chdir(folder)
sys.argv, sys.dont_write_bytecode = [script, *arguments], True
sys.path.insert(0, os.path.dirname(script))
runpy.run_path(script, run_name="__main__")
