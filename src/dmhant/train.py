"""`python -m dmhant.train` is `dmhant train`."""

import sys

from dmhant.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
