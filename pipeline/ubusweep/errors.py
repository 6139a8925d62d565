"""The two ways in which a command can fail."""


class InputError(ValueError):
    """Bad input, found before any work. The message is one line that names the cause. Exit status 2."""


class WorkError(RuntimeError):
    """Work was started and could not be finished. Exit status 1."""
