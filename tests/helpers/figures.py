"""Inspection of Matplotlib axes."""


def render_legend(ax):
    """Render the figure, assert that the x axis has a label, and return the legend's entries as one string."""
    ax.figure.canvas.draw()
    assert ax.get_xlabel()
    return " | ".join(text.get_text() for text in ax.get_legend().get_texts())
