"""The parts of the docstrings that the estimators share."""

import inspect
from dataclasses import dataclass, fields
from textwrap import indent
from typing import Any, TypeVar, dataclass_transform

from sklearn.base import ClassifierMixin, RegressorMixin

Estimator = TypeVar("Estimator", bound=type)

#: The type and the meaning of each parameter. Its default comes from the estimator's field.
_PARAMETERS = {
    "n_components": ("int", "The number of eigenvectors."),
    "n_features": ("int", "How many features to select."),
    "n_kernels": ("int", "How many kernels the sampler draws. Up to 48 of them are fitted."),
    "column_types": (
        "dict or None",
        'The type of any column of X, by its name, or by its index in an array: "number",\n'
        '"category", "datetime", "text" or "drop". A format may follow a colon: the decimal\n'
        'mark, as in "number:,"; the unit of "12:34", as in "number:mm:ss"; the field order, as\n'
        'in "datetime:dmy"; or a ``strptime`` pattern, as in "datetime:%b-%y".',
    ),
    "alpha": (
        "float",
        "α. By default a tenth of the α that leaves no feature; with n_features, it is halved\n"
        "until there are enough.",
    ),
    "C": ("float", "The weight of the loss."),
    "unlabeled_weight": (
        "float",
        "The weight of all unlabelled rows over that of all labels, so that C* is this times Cl/u.",
    ),
    "s": ("float", "Above −1 and at most 0. The ramp is flat within −s of the boundary."),
    "gamma_a": (
        "float",
        'γ_A, the weight of the kernel norm λᵀKλ. "auto" falls with n, or in a regressor\n'
        "follows the noise. The fitted ``gamma_a_`` has the value.",
    ),
    "gamma_i": (
        "float",
        'γ_I, the weight of the graph term. "auto" is inversely proportional to the scale of the\n'
        "edges: the median of the nodes' strongest weights, rounded to a power of ten if a\n"
        "builder made them. In the Laplacian classifiers it also grows with n. In all Laplacian\n"
        "learners it suits the regularizer's steepness, and in a regressor the unit of y. It\n"
        "cancels neither the weight of a summand nor a hyperparameter that acts as one, so a sum\n"
        "gets the value that suits its steepest summand. The fitted ``gamma_i_`` has the value.",
    ),
    "epsilon": ("float", "ε, in the units of y. None means 0.4 standard deviations of y."),
    "intercept_penalty": ("float", "p, the weight of b²/2. At 0 the intercept is free."),
    "terms": (
        "dict of str to Term or Regularizer",
        "The objective; search it as ``terms__<name>__<parameter>``. None means the squared loss,\n"
        "with 1e-5 times the kernel norm and 1e-4 times the Laplacian on unit edges. A regressor\n"
        "chooses those two weights from the labels, until you set a parameter of a term.",
    ),
    "fit_intercept": ("bool", "If False, b is 0. ``balance`` and ``class_prior`` may still shift."),
    "regularizer": ("Regularizer", "Replaces the graph term of the formula, and keeps its weight."),
    "extra_terms": (
        "dict of str to Term or Regularizer",
        "Added to the objective, each with its own weight and no other. Search them as\n"
        "``extra_terms__<name>__<parameter>``.",
    ),
    "kernel": (
        "str, callable or GraphKernel",
        'A kernel of scikit-learn by name, "precomputed", a function of two matrices as in SVC,\n'
        "or one of :mod:`lapmcm.kernels`. Where the default is None, it draws many kernels, and\n"
        "the only other choice is one of :mod:`lapmcm.kernels`.\n"
        "\n"
        "The matrix must be positive semidefinite; negative eigenvalues down to 1e-5 of the\n"
        'largest are set to zero. With "precomputed", the graph is built on the distances that\n'
        "the kernel implies. The linear and polynomial kernels refuse X on which their largest\n"
        "value is above 1e13 or below 1e-13.",
    ),
    "gamma": (
        'float, array-like, "neighbors", "spread", "scale" or "auto"',
        "The kernel width, or a rule for it.\n"
        "\n"
        '- An array gives "rbf" one width for each feature: exp(−Σₖ gammaₖ (xₖ − x′ₖ)²). A dict\n'
        "  or a Series is matched to the columns of X by name. Graphs are then built in that\n"
        "  metric, from the features times √(gamma / mean(gamma)).\n"
        '- "neighbors": the kernel falls to 1/e at three times the median distance to the k-th\n'
        "  neighbour, where k is a hundredth of the rows, from 10 to 200. It suits manifolds.\n"
        '- "spread": 1 / the sum of the columns\' variances, or for the "laplacian" kernel of\n'
        "  their standard deviations. Offsets and constant columns do not change it.\n"
        '- "scale" and "auto": as in SVC. For kernels other than "rbf" and "laplacian", the\n'
        '  first two rules also mean "scale".\n'
        "\n"
        'On a given graph that links under half of the rows to their nearest in X, "rbf" with\n'
        "one of the first two rules gains a kernel on the nodes, so that f can follow the graph\n"
        "whatever X says. That is 0.1 times the identity; or 3 times ``SpectralKernel()`` in\n"
        "``LapRLSRegressor``, ``TFMCMRegressor``, and ``TFMCM`` with its own ℓ1 term. A number\n"
        "gives the RBF kernel alone.",
    ),
    "degree": ("float", "The degree of the polynomial kernel."),
    "coef0": ("float", "The constant in the polynomial and sigmoid kernels."),
    "rank": (
        'int, "auto" or "exact"',
        "Replace K by a Nyström approximation of this rank plus a diagonal, whose memory is\n"
        "linear in n. The certificate is then for that kernel. A number takes random landmark\n"
        "rows; a kernel of the graph keeps that many eigenvectors.\n"
        "\n"
        '"auto" is exact up to 2000 rows in a graph classifier with the default kernel and width,\n'
        "and the rank then falls gradually, so that no further row changes the model much. Other\n"
        "kernels are exact up to 5000 rows. Above that the rank follows the number of labels, up\n"
        "to 1024, and the labelled rows are the first landmarks. Where the graph term leads, as\n"
        "with the default weights, it falls further from 128 at about 130,000 rows to 16 at a\n"
        "million, which saves memory. Where it does not lead, a kernel of your own width stays\n"
        "exact if that rank would lose over a quarter of its diagonal between nearest neighbours.",
    ),
    "graph": (
        "GraphBuilder or Graph",
        "How to link the rows. None means ``KNNGraph()``, or with views ``MultiViewGraph()``.\n"
        "The automatic and the self-tuning learners then use several graphs of their own.",
    ),
    "view_sizes": (
        "list of int",
        "The widths of views that stand side by side in X, the primary one first. This form\n"
        "survives pipelines and cross-validation. Prediction takes all columns, or the first view.",
    ),
    "solver": (
        "str or Solver",
        '"auto"; one of "direct", "newton", "cd", "sumt", "cg", "interior-point", "interior-cg",\n'
        '"splitting", "mincut" and "working-set"; or the reference: "cvxpy", "clarabel", "osqp",\n'
        '"ecos", "scs", "piqp", "qoco", "proxqp" or another back end of CVXPY.',
    ),
    "solver_options": ("dict", "Options for a CVXPY back end, which override those set from tol."),
    "n_folds": ("int", "Folds of the labels, where leave-one-out has no closed form."),
    "tol": ("float", "The bound on the relative duality gap."),
    "max_iter": ("int", "The most iterations for each class."),
    "time_limit": (
        "float",
        "Seconds after which the fit stops, at the end of an iteration or of a batch of rows.\n"
        "If they run out before the graph is built, the model is zero.",
    ),
    "warm_start": ("bool", "Let the solver start from the last fit, if that had as many rows."),
    "unlabeled": (
        "object",
        "The value in y that marks unlabelled rows, or a list of them, beside missing values\n"
        'such as NaN and None. In a classifier "auto" is −1, unless the labels are exactly {−1,\n'
        "+1}; in a regressor it is no value. So {−1, 0, +1} are the classes 0 and +1, unless\n"
        "you pass 0. None takes every other value as a label, just as it is written.",
    ),
    "random_state": ("int or RandomState", "Seeds the order of coordinate descent, and any folds."),
    "n_jobs": (
        "int",
        "How many of joblib's workers share the candidates, or on many rows the neighbour search\n"
        "and the classes.",
    ),
    "verbose": ("int", "1 reports progress, and 2 reports every iteration."),
    "balance": (
        'bool or "auto"',
        "How the decision values are shifted after the solve, since few labels leave their\n"
        "offset nearly arbitrary. The shift is ``offset_``; the other attributes keep the\n"
        "optimum.\n"
        "\n"
        "- False: not at all, as in the published model.\n"
        "- True: each class's mean over all rows becomes the one that the fit gave the labelled\n"
        "  rows. This assumes that the labels have the classes' proportions.\n"
        '- "auto": only if other classes have a clearly lower normalised cut of the graph. The\n'
        "  shift minimises the logarithm of that cut, plus a penalty on its size that grows with\n"
        "  the number of labels.\n"
        "\n"
        "Unless it is False, a component of the graph that neither a label nor the kernel reaches\n"
        "also takes the mean decision values of the nearest other rows.",
    ),
    "class_prior": (
        '"uniform", "labels", dict or array-like',
        'The share of each class among all training rows, if you know it even roughly; "labels"\n'
        "takes those of the labels. The decision values are shifted to give them, whatever\n"
        "``balance`` says. With several labels a row, it is the share of the rows that have\n"
        "each label.",
    ),
    "class_weight": (
        'dict or "balanced"',
        "Factors on the weights of each class's labels. They count only where labels conflict;\n"
        "to make a class larger or smaller, use ``class_prior``. It needs one class a row.",
    ),
    "self_training": (
        "int",
        "Rounds in which the surest unlabelled rows of each class get a pseudo-label, and the\n"
        "model is fitted again. They are half of the class at first and then four fifths, among\n"
        "at most 2000 rows. A pseudo-label weighs a tenth of a label, except in\n"
        "``AutoClassifier``. The classes keep the sizes that ``class_prior`` gives; without it,\n"
        "the rounds can deepen a wrong threshold as well as mend it.",
    ),
    "scoring": (
        "str, callable, list or dict",
        "A scorer of scikit-learn, for all held-out values together; or a list or dict of them,\n"
        "of which the first decides. None is the learner's loss.",
    ),
}

_SHARED_ATTRIBUTES = """\
labeled_ : ndarray of shape (n,)
    Which training rows counted as labelled.
unreached_ : ndarray of shape (n,)
    Which training rows have no path along the graph to a labelled one.
graph_ : Graph
    The graph over the training rows.
"""
_KERNEL_ATTRIBUTES = """\
dual_coef_ : ndarray of shape (n,), or (n, n_classes) with more than two classes
    λ, over all training rows.
intercept_ : float or ndarray of shape (n_classes,)
    b.
offset_ : float or ndarray of shape (n_classes,)
    What ``balance`` or ``class_prior`` adds to f + b in the decision values, and otherwise 0.
support_ : ndarray
    The labelled rows that hold the model in place: those with a margin of at most 1 or at h, or
    all of them under a loss without margins. λ itself is dense; see ``compress``.
h_ : float or ndarray of shape (n_classes,)
    The bound on the margins, in a minimal complexity machine.
result_ : Result
    The objective, gap, status and history of the solve.
rank_ : int or None
    The rank of the kernel that was used, or None if it was exact.
gamma_ : float, ndarray or None
    The kernel width that was used.
gamma_a_, gamma_i_ : float
    The weights that were used, in a learner that has these parameters.
X_fit_ : ndarray, sparse matrix or None
    The rows that λ belongs to, or None with a precomputed kernel.
n_iter_ : int
    The most iterations that any class took.
"""
_SEARCH_ATTRIBUTES = """\
best_estimator_ : estimator
    The best learner, fitted on all labels.
best_params_ : dict
best_score_ : float
    Its negative held-out loss or first score, or NaN if there were too few labels to search.
cv_results_ : dict
    As in ``GridSearchCV``; a classifier adds "mean_test_accuracy".
dual_coef_, intercept_, result_, support_, rank_
    These, and its other fitted attributes, are those of the best learner.
"""
_TRANSDUCTION = "transduction_ : ndarray of shape (n,)\n    The prediction for each training row.\n"
_CLASSES = """\
classes_ : ndarray
    The classes, sorted.
overruled_ : ndarray of shape (n,)
    Which training rows have a label, and another class in ``transduction_``.
guessed_ : ndarray of shape (n,)
    Which training rows had a pseudo-label, in the last round of self-training.
"""
_CLASSIFIER = """\
>>> from sklearn.datasets import make_moons
>>> from lapmcm import {name}
>>> from lapmcm.model_selection import hide_labels
>>> X, truth = make_moons(120, noise=0.05, random_state=0)
>>> y = hide_labels(truth, per_class=10, random_state=0)  # -1 marks the other rows.
>>> model = {name}().fit(X, y)
>>> model.predict([[-1.0, 0.2], [2.0, 0.3]]).tolist()
[0, 1]
"""
_REGRESSOR = """\
>>> import numpy as np
>>> from lapmcm import {name}
>>> X = np.linspace(0, 6, 100)[:, None]
>>> y = np.where(np.arange(100) % 4 == 0, np.sin(X[:, 0]), np.nan)  # NaN marks the other rows.
>>> {name}().fit(X, y).score(X, np.sin(X[:, 0])) > 0.9
True
"""
_SELECTOR = """\
>>> import numpy as np
>>> from lapmcm import {name}
>>> truth, X = np.arange(100) % 2, np.random.default_rng(0).normal(size=(100, 20))
>>> X[:, :2] += 3 * truth[:, None] - 1.5
>>> y = np.where(np.arange(100) < 30, truth, -1)  # -1 marks the unlabelled rows.
>>> {name}(n_features=2).fit(X, y).get_support(indices=True).tolist()
[0, 1]
"""
_EXAMPLES = {ClassifierMixin: _CLASSIFIER, RegressorMixin: _REGRESSOR, object: _SELECTOR}
_ATTRIBUTES, _NOTES = "\n\nAttributes\n----------\n", "\n\nNotes\n-----\n"


@dataclass_transform(kw_only_default=True, eq_default=False)
def documented(estimator: Estimator) -> Estimator:
    """Make the annotated attributes parameters, and list them and the fitted ones in the docstring.

    An estimator that lists attributes of its own gets those in place of a kernel learner's.
    Any Notes section must come last.
    """
    cls: Any = dataclass(kw_only=True, repr=False, eq=False)(estimator)
    text, _, notes = inspect.cleandoc(cls.__doc__ or "").partition(_NOTES)
    summary, _, own = text.partition(_ATTRIBUTES)
    defaults = {field.name: field.default for field in fields(cls)}
    is_search = hasattr(cls, "_SEARCHED")
    lists = dict.fromkeys(getattr(cls, "_SEARCHED", ()), ", or a list of them")
    parameters = "\n".join(
        f"{name} : {kind}{lists.get(name, '')}, "
        f"default={defaults.pop(name)!r}\n{indent(meaning, '    ')}"
        for name, (kind, meaning) in _PARAMETERS.items()
        if name in defaults
    )
    assert not defaults, f"Undocumented parameters: {list(defaults)}"
    attributes = f"{own}\n" if own else _SEARCH_ATTRIBUTES if is_search else _KERNEL_ATTRIBUTES
    attributes += _SHARED_ATTRIBUTES + _TRANSDUCTION * hasattr(cls, "predict")
    attributes += _CLASSES * issubclass(cls, ClassifierMixin)
    cls.__doc__ = f"{summary}\n\nParameters\n----------\n{parameters}{_ATTRIBUTES}{attributes}"
    if notes:
        cls.__doc__ = f"{cls.__doc__.rstrip()}{_NOTES}{notes}\n"
    example = next(text for kind, text in _EXAMPLES.items() if issubclass(cls, kind))
    cls.__doc__ += f"\nExamples\n--------\n{example.format(name=cls.__name__)}"
    return estimator
