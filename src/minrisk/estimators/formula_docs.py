"""The descriptions of the parameters and attributes that the formula models share."""

from minrisk.estimators.parameter_docs import LABEL_ATTRIBUTES, LABEL_PARAMETERS, PRIOR_ATTRIBUTES
from minrisk.runtime.docstrings import substitute_docstring

SHARED_PARAMETERS = f"""
{LABEL_PARAMETERS.strip()}
max_iter : int, default=200
    The maximum number of Newton or BFGS steps.
"""
SHARED_ATTRIBUTES = f"""
params_, standard_errors_ : Series
    The estimates and their standard errors, by name. Both are NaN for an aliased or separated parameter.
covariance_ : DataFrame
    The covariance of `params_`.
log_likelihood_ : float
    The maximum. Under a survey design it is the pseudo-log-likelihood, with weights of mean 1.
aic_, bic_ : float
    The information criteria. Under a survey design, `aic_` is design-based and `bic_` is absent.
design_df_ : float
    The number of clusters minus the number of strata, or infinity without a survey design.
n_observations_ : int
    The number of fitted rows, or the sum of their frequency weights.
n_dropped_ : int
    The number of rows that were dropped for a missing value.
result_ : Result
    The solver's status. Its gap is an estimate, not a proof.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The columns that a prediction reads.
{LABEL_ATTRIBUTES.strip()}
{PRIOR_ATTRIBUTES.strip()}
"""
DATA = """
data : DataFrame or dict of columns
    The rows: a pandas, Polars or PyArrow table. Columns that the model does not name are ignored.
"""
CONFIDENCE = """
confidence : float, default=0.95
    The coverage of the intervals.
"""

document_formula_model = substitute_docstring(
    shared_parameters=SHARED_PARAMETERS, shared_attributes=SHARED_ATTRIBUTES, data=DATA, confidence=CONFIDENCE
)
