"""`skyground eval` as a script, for `accelerate launch eval.py`."""

import sys

from skyground.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
