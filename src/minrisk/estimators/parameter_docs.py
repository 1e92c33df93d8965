"""The descriptions of the parameters and attributes that several estimators share."""

from minrisk.runtime.docstrings import substitute_docstring

ORDER = """
order : list, default=None
    All the levels, lowest first. Numeric labels and ordered categoricals need none.
"""
COST = """
cost : str, callable, DataFrame or array-like of shape (n_classes, n_classes)
    The cost of each prediction, `cost[true, predicted]`: "absolute", "squared", "zero_one", a function of
    two positions, or a table. The default is "absolute" on ordered models, and otherwise "zero_one".
    A cell of a DataFrame may be a linear expression in the columns of X, such as "0.6*Amount + 50". On
    probabilistic models and `MSVM`, a column that names no class is another action, such as "refer".
"""
PRIORS = """
priors : dict, default=None
    `{label: proportion}` where the model will be used. The proportions need not sum to 1.
"""
POSITIONS = """
positions : {"auto", "value", "rank"}, default="auto"
    The coordinates of the levels in bases and named costs. "auto" uses the values of monotonic numeric
    levels, and otherwise the ranks.
"""
LABEL_PARAMETERS = "\n".join(text.strip() for text in (ORDER, COST, PRIORS, POSITIONS))

CONVEX_PARAMETERS = f"""
{LABEL_PARAMETERS}
alpha : float or "auto", default="auto"
    The strength of the penalty alpha/2 ||W||^2 on the weighted mean loss. "auto" is inversely
    proportional to the number of observations, and larger where the features are nearly as many.
kernel : {{"linear", "rbf", "poly", "laplacian", "precomputed"}} or callable
    The kernel, as in `sklearn.svm.SVC`. The default is "rbf" on `MSVM`, and otherwise "linear".
gamma : float, "scale" or "auto", default="scale"
    The coefficient of the "rbf", "poly" and "laplacian" kernels, as in `sklearn.svm.SVC`.
degree : int, default=3
    The degree of the "poly" kernel.
coef0 : float, default=0.0
    The constant term of the "poly" kernel.
rank : int, default=None
    The rank of a Nystroem approximation of the kernel. None uses the exact kernel: at any size for
    a hinge model, and otherwise if its Gram matrix fits in `kernel_memory`. If it does not, the rank
    doubles until the cost on held-out rows stops falling.
kernel_memory : float, default=None
    The memory limit, in gigabytes, of the kernel values or their low-rank factor. None is 0.2 for the
    row cache of a single hinge fit, and 2 otherwise and for `MSVM` with three or more scores.
standardize : bool or "auto", default="auto"
    Whether to scale the features to unit variance. A sparse matrix is never centered, and "auto" leaves
    its indicator and text features as they are. Fitted coefficients are in the units of X.
penalize_intercept : bool, default=False
    Whether to add alpha/2 ||b||^2 to the objective.
tol : float
    The relative duality gap at which the solver stops. The default is 3e-5 for a hinge loss on ordered
    levels, 1e-4 for any other hinge loss, and 1e-8 for a smooth loss.
solver : {{"auto", "coordinate", "newton", "admm", "bmrm", "accpm"}}, default="auto"
    The algorithm. The values other than "auto" exist for comparison. Smooth losses take "auto" or "newton".
max_iter : int, default=10000
    The maximum number of Newton steps plus passes over the rows.
n_jobs : int, default=None
    The number of threads. None is 1, and -1 is one for each core.
verbose : int, default=0
    If positive, a progress bar shows the duality gap.
random_state : int or RandomState, default=None
    The seed of the order of coordinate updates and of kernel landmarks. None is a fixed seed.
"""

LABEL_ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,)
    The levels in sorted order, which all per-class outputs follow.
order_ : ndarray of shape (n_classes,)
    The levels, lowest first.
class_ranks_ : ndarray of shape (n_classes,)
    The index in `order_` of each of `classes_`.
actions_ : ndarray of shape (n_actions,)
    The possible predictions: `classes_`, or the columns of a cost table that has other actions.
cost_ : ndarray of shape (n_classes, n_actions)
    The cost matrix, following `classes_` and `actions_`. For cost expressions, their constant terms.
"""

CONVEX_ATTRIBUTES = f"""
{LABEL_ATTRIBUTES.strip()}
coef_ : ndarray of shape (n_projections, n_features)
    The weight vectors of a linear model: the scores are `X @ coef_.T @ basis_.T + intercept_`.
basis_ : ndarray of shape (n_classes, n_projections)
    The map from projections to scores.
intercept_ : ndarray of shape (n_classes,)
    The constant term of each score.
thresholds_ : ndarray of shape (n_classes - 1,)
    On ordered models with one weight vector, the boundaries between levels on the projection.
dual_coef_ : ndarray of shape (n_projections, n_support)
    On kernel models, the coefficients of the support vectors, in place of `coef_`.
support_ : ndarray of shape (n_support,)
    On kernel models, the indices of the support vectors among the training rows.
alpha_ : float
    The penalty that was used.
result_ : Result
    The solver's status, objective and proven relative gap, and whether the features are approximate.
n_iter_ : int
    The number of Newton steps plus passes over the rows.
n_features_in_ : int
    The number of features in training.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those features, if X was a data frame.
"""

PRIOR_ATTRIBUTES = """
class_shares_ : ndarray of shape (n_classes,)
    On probabilistic models, the class proportions in training.
priors_ : ndarray of shape (n_classes,)
    On probabilistic models, the class proportions that `predict_proba` reflects.
"""

CONSTRAINT_PARAMETERS = """
max_rate : dict, default=None
    `{action: proportion}`. The expected proportion of rows that get the action is at most this.
min_recall : dict, default=None
    `{label: proportion}`. P(prediction = label | truth = label) is at least this. For ordered labels, it
    bounds P(prediction >= label | truth >= label).
confidence : float, default=None
    The probability with which `min_recall` holds on new rows, by an exact binomial bound. None makes it
    hold on the held-out rows.
coverage : float, default=None
    Enables `predict_set` and `predict_interval`, whose sets hold the true class with this probability.
"""
CONSTRAINT_ATTRIBUTES = """
constraints_ : DataFrame
    For each constraint: its limit, the value achieved on the held-out rows, its Lagrange multiplier, and
    what it adds to the mean expected cost.
"""

RESCALE = """
rescale : {"auto", "margin", "slack", "distance", "thresholds"}, default="auto"
    How the cost enters the hinge loss. "margin" is the MORD paper's loss, and "distance" suits asymmetric
    costs. "thresholds", for models with one weight vector, refits the thresholds to minimize the training
    cost after the solve, so `result_.scope` is "weights". "auto" chooses by the cost and the number of
    features. It is "margin" for the absolute cost, except in `RoundedRegression`.
"""

FEATURES = """
X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
    The rows. They are never modified.
"""
LABELS = """
y : array-like of shape (n_samples,)
    The label of each row.
"""
SAMPLE_WEIGHT = """
sample_weight : array-like of shape (n_samples,), default=None
    A nonnegative weight for each row. Integer weights are repeats, and the scale of others is irrelevant.
"""

document_estimator = substitute_docstring(
    label_parameters=LABEL_PARAMETERS,
    convex_parameters=CONVEX_PARAMETERS,
    label_attributes=LABEL_ATTRIBUTES,
    convex_attributes=CONVEX_ATTRIBUTES,
    prior_attributes=PRIOR_ATTRIBUTES,
    constraint_parameters=CONSTRAINT_PARAMETERS,
    constraint_attributes=CONSTRAINT_ATTRIBUTES,
    rescale=RESCALE,
    X=FEATURES,
    y=LABELS,
    sample_weight=SAMPLE_WEIGHT,
)
