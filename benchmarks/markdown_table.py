"""Markdown table output for the benchmarks. Each row is flushed as soon as it is computed."""

import sys


def print_table(headings, rows):
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def print_selected_tables(subcommands):
    """Call each function in `subcommands` whose key is a command-line argument, or all if there are no arguments."""
    for name, print_tables in subcommands.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            print_tables()
