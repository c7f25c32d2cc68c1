"""`python -m dmhant` is `dmhant`."""

from dmhant.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
