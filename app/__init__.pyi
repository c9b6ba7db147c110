from . import testing as testing
from .common.report import ModelWarning as ModelWarning, SamplingWarning as SamplingWarning
from .inference.analytic import (
    ExactFit as ExactFit,
    analytic as analytic,
    evidence_approximation as evidence_approximation,
)
from .inference.batch.fit import BatchFit as BatchFit, fit_batch as fit_batch
from .inference.curve_fit import fit_curve as fit_curve
from .inference.groups.fit import GroupedExactFit as GroupedExactFit, GroupedFit as GroupedFit
from .inference.groups.sampling import GroupedSampledFit as GroupedSampledFit
from .inference.mcmc.predictive import PriorDraws as PriorDraws, prior_predictive as prior_predictive
from .inference.mcmc.sampling import SampledFit as SampledFit, sample as sample
from .inference.optimization.least_squares import (
    LikelihoodFit as LikelihoodFit,
    maximum_likelihood as maximum_likelihood,
)
from .inference.optimization.mode import ModeFit as ModeFit, find_map as find_map
from .inference.results.fit import Fit as Fit, Posterior as Posterior
from .inference.results.inversion import Inversion as Inversion, Solution as Solution
from .inference.results.readout import Prediction as Prediction, Readout as Readout
from .inference.results.residuals import Residuals as Residuals
from .inference.results.terms import FittedTerm as FittedTerm
from .inference.selection.automatic.choice import Choice as Choice, auto as auto
from .inference.selection.comparison import Comparison as Comparison, compare as compare
from .inference.teaching.gaussian import GaussianFit as GaussianFit, fit_gaussian as fit_gaussian
from .inference.teaching.joint_table import JointTable as JointTable
from .models.bases.fourier import Fourier as Fourier
from .models.bases.function import Function as Function
from .models.bases.linear import Linear as Linear
from .models.bases.polynomial import Polynomial as Polynomial
from .models.bases.radial import Radial as Radial
from .models.bases.spline import Spline as Spline
from .models.bound import BoundModel as BoundModel
from .models.likelihoods.binomial import Binomial as Binomial
from .models.likelihoods.correlated import Correlated as Correlated
from .models.likelihoods.poisson import NegativeBinomial as NegativeBinomial, Poisson as Poisson
from .models.likelihoods.proportional import Proportional as Proportional
from .models.likelihoods.scatter import Scatter as Scatter
from .models.likelihoods.student import StudentT as StudentT
from .models.likelihoods.varying import Varying as Varying
from .models.model import CurveModel as CurveModel
from .models.nonlinear.breakpoint import Breakpoint as Breakpoint
from .models.nonlinear.decay import Decay as Decay
from .models.nonlinear.function import Nonlinear as Nonlinear
from .models.nonlinear.growth import Growth as Growth
from .models.nonlinear.hill import Hill as Hill
from .models.nonlinear.logistic import Logistic as Logistic
from .models.nonlinear.peak import Peak as Peak
from .models.nonlinear.power_law import PowerLaw as PowerLaw
from .models.nonlinear.saturation import Saturation as Saturation
from .models.nonlinear.sinusoid import Sinusoid as Sinusoid
from .models.priors.bounded import LogUniform as LogUniform, Uniform as Uniform
from .models.priors.coefficient import Positive as Positive
from .models.priors.normal import Normal as Normal
from .models.priors.positive import (
    Exponential as Exponential,
    Flat as Flat,
    Gamma as Gamma,
    HalfCauchy as HalfCauchy,
    HalfNormal as HalfNormal,
)
from .serialization.loading import load as load
from .validation.calibration.calibrate import Calibration as Calibration, calibrate as calibrate
from .validation.gaussian_reference import Exact as Exact
from .validation.pymc_graph import analytic_from_pymc as analytic_from_pymc
from .validation.pymc_graph.posterior import ModelPosterior as ModelPosterior
from .validation.validate import validate as validate
from .validation.verdict import Verdict as Verdict

__version__: str
