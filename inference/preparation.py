"""Prepares a model and its rows for any method of inference."""

from truecurve.inference.algorithms import adapt_model, check_source, retain_rows
from truecurve.models.data.rows import RowSource
from truecurve.models.summary import DataSummary, Model, Purpose, summarize_data


def prepare_data(model: Model, source: RowSource, purpose: Purpose = "posterior") -> DataSummary:
    """Scan the rows, bind the model to them, and retain the rows that its algorithm needs."""
    check_source(model, source)
    return adapt_model(retain_rows(summarize_data(model, source, purpose), source))
