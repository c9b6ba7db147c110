"""Reading options, and values from the command line."""

import argparse

import pandas as pd
import pytest

from truecurve.io import ReadOptions, add_reading_options, parse_values


def test_options_are_parsed_from_command_line():
    parser = argparse.ArgumentParser()
    add_reading_options(parser)
    assert "%d/%m/%Y" in parser.format_help()
    assert ReadOptions.from_arguments(parser.parse_args([])) == ReadOptions()
    arguments = parser.parse_args(["--missing", "-99.99", "--missing", "?", "--separator", "tab"])
    assert ReadOptions.from_arguments(arguments) == ReadOptions(missing=("-99.99", "?"), separator="\t")


def test_parse_values_reads_numbers():
    assert parse_values(["1.5", "-2"], ReadOptions()).tolist() == [1.5, -2]


def test_parse_values_reads_formatted_and_iso_dates():
    day_first = ReadOptions(date_format="%d/%m/%Y")
    assert parse_values(["01/02/2030"], day_first).tolist() == [pd.Timestamp(2030, 2, 1)]
    assert parse_values(["2030-02-01"], day_first).tolist() == [pd.Timestamp(2030, 2, 1)]


def test_parse_values_rejects_ambiguous_or_nonfinite_text():
    for text in ["1,234", "01/02/2030", "nan", "inf", "soon"]:
        with pytest.raises(ValueError, match=text):
            parse_values([text], ReadOptions())
