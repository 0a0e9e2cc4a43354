"""The two ways a command can fail. Their messages are written for users and hold no secret."""

from monitor.domain.text import storable


class InputError(Exception):
    """Bad usage, configuration or input. Exit status 2."""

    def __str__(self) -> str:
        """It may quote any input, and may be stored in an alert."""
        return storable(super().__str__())


class MeasurementError(Exception):
    """The input was fine, but something we depend on kept us from measuring. Exit status 3."""
