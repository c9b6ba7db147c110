"""SIGINT stops sampling and optimization, and leaves global state unchanged."""

import signal
import sys
import threading

import pytensor
import pytest
from helpers.sampler_options import SAMPLER_OPTIONS
from helpers.threaded_fits import make_line_problem

import truecurve as tc

# The function that runs the main loop, for each entry of SAMPLER_OPTIONS.
LOOP_FUNCTIONS = ["Sampler.wait", "Sampler.wait", "_iter_sample", "_iter_sample", "_iterate_with_loss"]


def assert_interruptible(function_name, call):
    """Run `call`, and send SIGINT once when `function_name` is on the main thread's stack."""
    main_thread_id, finished = threading.main_thread().ident, threading.Event()

    def send_sigint():
        while not finished.wait(0.001):
            frame = sys._current_frames()[main_thread_id]
            while frame and not frame.f_code.co_qualname.endswith(function_name):
                frame = frame.f_back
            if frame:
                signal.pthread_kill(main_thread_id, signal.SIGINT)
                return

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    initial_state = signal.getsignal(signal.SIGINT), pytensor.config.mode
    sender = threading.Thread(target=send_sigint)
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        finished.set()
        sender.join()
    assert signal.getsignal(signal.SIGINT) is initial_state[0]
    assert pytensor.config.mode == initial_state[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "loop_function"), list(zip(SAMPLER_OPTIONS, LOOP_FUNCTIONS, strict=True)), ids=str
)
def test_sigint_stops_every_sampler(options, loop_function):
    assert_interruptible(
        loop_function, lambda: tc.sample(*make_line_problem(), tune=200_000, seed=0, **options)
    )


@pytest.mark.slow
def test_sigint_stops_optimizer():
    _, x, t = make_line_problem()
    robust_model = tc.CurveModel(tc.Polynomial(5), noise=tc.StudentT())
    assert_interruptible("_minimize_bfgs", lambda: tc.find_map(robust_model, x, t))
