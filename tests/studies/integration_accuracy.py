"""Acceptance bounds for the integrator, and an override of its target error."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from truecurve.inference.integration.integrator import integrate
from truecurve.inference.latent import joint, linearized_joint, quadrature

LOG_EVIDENCE_TOLERANCE = 0.02


def compute_error_bound(reported_error):
    """Return the maximum true error that is consistent with an integral's `reported_error`."""
    return 3 * reported_error + 0.003


@contextmanager
def override_target_error(target_error):
    """Integrate to `target_error` instead of the library's default, to speed up a study that needs less accuracy."""

    def integrate_roughly(density, **options):
        return integrate(density, **options | {"target_error": target_error})

    with ExitStack() as stack:
        for module in (quadrature, joint, linearized_joint):
            stack.enter_context(patch.object(module, "integrate", integrate_roughly))
        yield
