"""Runs the command as `python -m truecurve`."""

from truecurve.cli import run_console_script

if __name__ == "__main__":
    raise SystemExit(run_console_script())
