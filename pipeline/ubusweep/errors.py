"""The two ways in which a command can fail."""

# Scales beyond these are refused. Within them, no intermediate result leaves the range of a double.
SMALLEST, LARGEST = 1e-20, 1e20


class InputError(ValueError):
    """Bad input, found before any work. The message is one line that names the cause. Exit status 2."""


class WorkError(RuntimeError):
    """Work was started and could not be finished. Exit status 1."""
