"""The two ways a command can fail. Their messages are written for users and hold no secret."""


class InputError(Exception):
    """Bad usage, configuration or input. Exit status 2."""


class MeasurementError(Exception):
    """The input was fine, but something we depend on kept us from measuring. Exit status 3."""
