"""The two ways in which the sandbox fails. Neither is ever the doing of a command inside it."""


class Unavailable(Exception):
    """The sandbox cannot be set up as asked. The message says what to do."""


class EngineFailure(Exception):
    """The engine broke or was closed during an episode, which therefore measures nothing."""
