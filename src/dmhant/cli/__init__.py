"""The `dmhant` command. Each subcommand's module is imported only when it runs, so `--help` is instant."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dmhant.cli.parser import parse
from dmhant.util.errors import DmhantError
from dmhant.util.text import shortened


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Ids and tables are not all in a narrower code page.
    module, function = arguments.handler.split(":")
    try:
        return getattr(import_module(f"dmhant.cli.{module}"), function)(arguments) or 0
    except BrokenPipeError:  # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (DmhantError, OSError) as error:
        print(f"dmhant: error: {shortened(str(error), 2000)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return 130
