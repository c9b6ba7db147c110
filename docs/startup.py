"""Runs before each page's examples: a warning is shown as its text, without the path of a scratch file."""

import textwrap
import warnings

warnings.formatwarning = lambda message, kind, *_: textwrap.fill(f"{kind.__name__}: {message}", 88) + "\n"
warnings.filterwarnings("ignore", ".*DataTree.ds")  # a deprecation in xarray, reached inside ArviZ
