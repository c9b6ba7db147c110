"""The `truecurve` command."""

import gc
import importlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from truecurve.cli.parser import EXIT_BAD_INPUT, EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED, build_parser
from truecurve.common.garbage_collection import raise_gc_threshold


def run_console_script() -> int:
    """Run `main` with garbage collection tuned for a process that exits afterwards."""
    with raise_gc_threshold():
        status = main()
    gc.freeze()  # skips the garbage collection of every module at interpreter shutdown
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status. Invalid input prints one message and no traceback."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from truecurve.common.report import ModelWarning, SamplingWarning

        with warnings.catch_warnings():
            for category in (ModelWarning, SamplingWarning):  # the output already reports these
                warnings.simplefilter("ignore", category)
            status = int(importlib.import_module(f"truecurve.cli.{arguments.command}").run_command(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("truecurve: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # the downstream process, such as head, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_INTERRUPTED
    except (ValueError, OSError) as error:
        from truecurve.common.report import escape_control_characters

        print(f"truecurve: {escape_control_characters(str(error))}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except Exception:  # Python would exit with 1, which here means "disagrees"
        traceback.print_exc()
        return EXIT_INTERNAL_ERROR
    return status
