"""The one error that the driver reports without a traceback."""


class BenchError(Exception):
    """A benchmark cannot run, or its figures could not be trusted. The message says why."""
