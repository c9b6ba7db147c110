"""Transient progress bars."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

DISPLAY_DELAY = 1.0  # seconds before a delayed progress bar appears
PROGRESS_STEP_COUNT = 100


@contextmanager
def show_progress_bar(description: str, total: int, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes the completed count. The bar appears only in a terminal or a notebook."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True) if enabled else None
    if console is None or not (console.is_terminal or console.is_jupyter):
        yield lambda completed: None
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda completed: bar.update(task, completed=completed)


@contextmanager
def show_delayed_progress_bar(description: str, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction. The bar appears after DISPLAY_DELAY seconds."""
    start_time = monotonic()
    update_bar: Callable[[int], None] | None = None
    with ExitStack() as stack:

        def report_progress(fraction: float) -> None:
            nonlocal update_bar
            if update_bar is None and enabled and monotonic() - start_time > DISPLAY_DELAY:
                update_bar = stack.enter_context(show_progress_bar(description, PROGRESS_STEP_COUNT, enabled))
            if update_bar is not None:
                update_bar(round(PROGRESS_STEP_COUNT * min(fraction, 1)))

        yield report_progress
