"""The package's own warnings and errors."""


class NotDifferentiable(ValueError):
    """A derivative does not exist, or cannot be computed accurately.

    The message names the parameter or the input, the cause, and a remedy.
    """


class CollapseWarning(UserWarning):
    """The fitted model has learnt nothing. The message names the parameter to change.

    The model may be a constant or cut off only the labelled rows; or, with ``balance=False``, put
    nearly all unlabelled rows in one class.
    """


class SaturationWarning(UserWarning):
    """More features were asked for than the ℓ1 penalty can give a non-zero weight."""


class UnreachedWarning(UserWarning):
    """Some rows have no path along the graph to a labelled row; ``unreached_`` marks them.

    Their predictions rest on the features alone: on the kernel, or on the nearest other rows.
    """


class InputWarning(UserWarning):
    """The input is used as it is, but probably does not do what was meant.

    A parameter may have no effect, such as ``class_weight``, or a fixed ``gamma_i`` on tiny edge
    weights. All rows may be labelled with two classes, of which the dominant one looks like a
    marker of unlabelled rows. Or a downloaded data set may differ from the original.
    """
