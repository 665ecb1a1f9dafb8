"""The one exception that means "the input is wrong", as opposed to "the code is wrong"."""


class WorldloomError(Exception):
    """A problem that the user can fix. The message names the file or key, and the cause."""
