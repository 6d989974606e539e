"""`skyground train` as a script, for `accelerate launch train.py`."""

import sys

from skyground.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
