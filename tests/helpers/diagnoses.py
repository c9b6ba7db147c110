"""Inspection of a verdict's diagnosis."""


def join_diagnosis(verdict):
    return " ".join(verdict.diagnosis)


def assert_disagrees(verdict, message):
    assert verdict.verdict == "disagrees"
    assert not verdict
    assert message in join_diagnosis(verdict), verdict.diagnosis
