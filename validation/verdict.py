"""The verdict on a set of draws, and its text, table and JSON representations."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.models.data.axis import Axis
from truecurve.validation.hypothesis_tests.checks import Check
from truecurve.validation.hypothesis_tests.distribution_shape import ShapeStatistics
from truecurve.validation.hypothesis_tests.statistics import MomentStatistics
from truecurve.validation.scores.scores import Scores

if TYPE_CHECKING:
    import pandas as pd

type Outcome = Literal["agrees", "consistent", "disagrees", "inconclusive"]

SCOPE_NOTE = "A verdict is about the sampler. It does not say that the model suits the data."


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Printable):
    """Whether draws match the exact posterior. It is truthy only if `verdict` is "agrees".

    "consistent" means that the chains have converged and no test rejects, but that agreement is not shown.
    `diagnosis` holds the messages that explain the verdict. `draws_needed` is the estimated number of draws per
    chain that would give "agrees" or "disagrees", or None. `level` is the family-wise significance level: the
    probability of "disagrees" for correct draws. `method` names the check, for a PyMC model.
    """

    verdict: Outcome
    diagnosis: tuple[str, ...]
    chains: int
    draws: int
    weights: int
    level: float
    draws_needed: int | None = None
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    scores: Scores | None = None
    errors: dict[str, MomentStatistics] = field(default_factory=dict)
    axis: Axis | None = None
    shapes: dict[str, ShapeStatistics] = field(default_factory=dict)
    method: str = ""

    def __bool__(self) -> bool:
        return self.verdict == "agrees"

    @property
    def table(self) -> "pd.DataFrame":
        """A row per parameter and grid point: sampled and exact moments, and normal score errors in MCSE units."""
        import pandas as pd

        return pd.DataFrame(self._build_quantity_rows())

    @property
    def tests(self) -> "pd.DataFrame":
        """A row per test: its p-value, adjusted for multiple testing, and whether it passes."""
        return build_data_frame(
            [
                ("test", [check.name for check in self.checks]),
                ("adjusted p", [check.p for check in self.checks]),
                ("result", ["passes" if check.p >= self.level else "rejects" for check in self.checks]),
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-serialisable dict."""
        scalars = {
            name: getattr(self, name)
            for name in ("verdict", "method", "chains", "draws", "weights", "level", "draws_needed")
        }
        tests = [{"name": check.name, "p": check.p, "rejects": check.p < self.level} for check in self.checks]
        messages = {"diagnosis": list(self.diagnosis), "notes": [*self.notes, SCOPE_NOTE]}
        return scalars | messages | {"tests": tests, "quantities": self._build_quantity_rows()}

    def plot(self, kind: Literal["all", "error", "ecdf", "convergence"] = "all", *, ax: Any = None) -> Any:
        """Plot the error along x, ECDF differences, or error against the number of draws, and return the axes.

        `kind="all"` plots the three side by side; `ax` is then three axes.
        """
        if self.scores is None:
            raise ValueError(
                "No reference was compared, so there is nothing to plot. " + " ".join(self.diagnosis)
            )
        from truecurve.validation.figures import VerdictPlotData, plot_verdict

        plot_data = VerdictPlotData(self.scores, self.errors, self.shapes, self.level, self.axis)
        return plot_verdict(plot_data, f"Verdict: {self.verdict}", kind, ax)

    def build_report(self) -> Report:
        summary = f"Read {self.chains:,} chain(s) of {self.draws:,} draws of {self.weights} parameter(s)."
        if self.checks:
            summary += (
                f" {sum(check.p >= self.level for check in self.checks)} of {len(self.checks)} tests pass."
            )
        summary += f" Checked by {self.method}." * bool(self.method)
        return Report(f"Verdict: {self.verdict}", self.diagnosis, None, (summary, *self.notes, SCOPE_NOTE))

    def _build_quantity_rows(self) -> list[dict[str, Any]]:
        rows = []
        for key, group in ({} if self.scores is None else self.scores.groups).items():
            errors = self.errors[key]
            standardized = (group.values - group.mean[:, None, None]) / group.sd[:, None, None]
            columns = {
                "exact mean": group.mean,
                "sampled mean": group.values.mean(axis=(1, 2)),
                "mean error / MCSE": errors.mean_z,
                "exact sd": group.sd,
                "sampled sd": group.sd * standardized.std(axis=(1, 2), ddof=1),
                "sd error / MCSE": errors.sd_z,
                "ESS": errors.ess,
            }
            for index, (name, qualifier) in enumerate(zip(group.names, group.qualifiers, strict=True)):
                numbers = {
                    title: float(column[index]) if np.isfinite(column[index]) else None
                    for title, column in columns.items()
                }
                rows.append({"quantity": name + qualifier} | numbers)
        return rows
