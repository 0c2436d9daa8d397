"""The faults that a user can mend. Each message names the cause and, where there is one, the remedy."""


class Error(Exception):
    """A fault in what the user gave us, as opposed to a bug of ours."""


class LoadError(Error, ValueError):
    """A model is damaged, inconsistent or uses something that is not supported."""


class InputError(Error, ValueError):
    """The data or the settings do not fit what was asked."""
