"""`AutoClassifier`."""

from typing import TYPE_CHECKING, Self

from sklearn.utils import Tags

from minrisk.auto.cost_columns import parse_cost_columns
from minrisk.auto.parameters import AutoParameters
from minrisk.estimators.base import CostClassifier, lazy_on_dask
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.linalg.validation import is_dask_collection
from minrisk.predictors.base import ScoreFunction
from minrisk.preprocessing.raw_table import TableLike
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import Array, CostLike, MatrixLike, VectorLike
from minrisk.targets.cost_matrix import resolve_cost

if TYPE_CHECKING:
    import pandas as pd


@document_estimator
class AutoClassifier(AutoParameters):
    """Encode a raw table, tune and compare models by cross-validated cost, and pool the best.

    Parameters
    ----------
    order : list, default=None
        All the levels, lowest first. The labels are ordered only with this, an ordered column, a cost that
        depends on distance, or an ordinal family in `models`.
    cost : str, callable, DataFrame or array-like, default=None
        Any form that the models take. By default "absolute" for ordered labels, otherwise "zero_one".
    priors : dict, default=None
        `{label: proportion}` where the model will be used.
    time_limit : float or None, default=60
        The duration of `fit` in seconds. It returns earlier if the search is complete.
    models : list of str, default=None
        The families to search, among `minrisk.auto.families.FAMILY_NAMES`. By default, those that suit the
        labels.
    positions : {"auto", "value", "rank"}, default="auto"
        Whether the distance between numeric levels is that of their values or of their ranks.
    kinds : dict, default=None
        Maps a column's name to "number", "category", "date", "time", "duration", "text" or "ignore", in
        place of the inferred kind.
    decimal : {".", ","}, default=None
        The decimal mark of numbers in text. By default it is inferred.
    day_first : bool, default=None
        Whether 03/04/2024 is 3 April. By default it is inferred.
    group_column : str, default=None
        The column whose rows with the same value are held out together. It is not a feature.
    time_column : str, default=None
        A column of dates or numbers. Each fold is validated on rows later than those it trained on.
    cv : int, splitter or list of (train, test) indices, default=None
        The folds. By default their number depends on the size of the table and on `time_limit`.
    monotonic_cst : dict, default=None
        Maps a column's name to 1 or -1. As the column rises, every P(level >= k) then never falls (1) or
        never rises (-1).
    $constraint_parameters
    n_jobs : int, default=-1
        The number of threads. -1 is one for each core. If a Dask client is active, the trials run on its
        workers, with their threads.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does if standard error is a terminal.
    random_state : int or RandomState, default=None
        Seeds the folds and the trees. None is a fixed seed.

    Attributes
    ----------
    encoder_ : TableEncoder
        The fitted encoder.
    model_ : classifier
        The selected model, which takes the output of `encoder_`.
    baseline_ : ndarray of shape (n_encoded_features,)
        The features of the row of medians and most frequent categories, from which `explain` measures.
    family_ : str
        The name of its family, or "blend" for an ensemble.
    leaderboard_ : DataFrame
        The out-of-fold cost and standard error of each family, and of the best constant prediction.
        `reason` says why the row that is `chosen` was selected.
    notes_ : list of str
        Sentences on what was assumed, left out or cut short.
    ordered_ : bool
        Whether the labels were treated as ordered.
    target_name_ : str or None
        The name of `y`.
    $label_attributes
    $prior_attributes
    $constraint_attributes

    Examples
    --------
    >>> from minrisk import AutoClassifier
    >>> table = {"soil": ["clay", "sand", "loam"] * 10}
    >>> grade = ["poor", "fair", "good"] * 10
    >>> model = AutoClassifier(["poor", "fair", "good"], models=["ordinal-logistic"]).fit(table, grade)
    >>> model.predict({"soil": ["loam", "clay"]}).tolist()
    ['good', 'poor']
    """

    encoder_: TableEncoder
    model_: CostClassifier
    family_: str
    leaderboard_: pd.DataFrame
    notes_: list[str]
    ordered_: bool
    target_name_: str | None

    @document_estimator
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
    ) -> Self:
        """Search the families, and build the model that validates best.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict or list of dicts
            The raw table. A large Dask DataFrame is never held in memory: the model is selected on a sample,
            and then fitted to every partition.
        $y
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each row. The scale has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        # A process that only predicts does not import the search.
        from minrisk.auto.fitting import fit_best_model, store_fitted_attributes
        from minrisk.auto.prediction_profile import profile_predictions

        if is_dask_collection(X):
            from minrisk.auto.dask_input import fit_dask_collection

            store_fitted_attributes(self, fit_dask_collection(self, X, y, sample_weight, groups))
        else:
            outcome = fit_best_model(self, X, y, sample_weight, groups)
            store_fitted_attributes(self, outcome.attributes)
            profile_predictions(self, outcome)
        return self

    @property
    def is_probabilistic(self) -> bool:
        return "model_" in vars(self) and self.model_.is_probabilistic

    @property
    def effective_cost(self) -> CostLike:
        return resolve_cost(self.cost, vars(self).get("ordered_", self.order is not None))

    def read_cost_columns(self, X: MatrixLike, names: tuple[str, ...]) -> Array:
        return parse_cost_columns(self.encoder_, X, names)

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        return self.resolve_fitted().model_.map_scores(self.encoder_.encode(X), function)

    @lazy_on_dask
    @document_estimator
    def decision_function(self, X: MatrixLike) -> Array:
        """Return a score for each action, whose maximum is the prediction.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_actions) or (n_samples,)
            Minus the expected costs if `model_` is probabilistic, and otherwise its decision function.
        """
        if self.resolve_fitted().is_probabilistic:
            return super().decision_function(X)
        return self.model_.decision_function(self.encoder_.encode(X))

    def explain(self, X: TableLike, top_k: int | None = 3) -> pd.DataFrame:
        """Return the columns that contribute most to each row's decision.

        Over all the columns, a row's contributions sum to the expected-cost advantage of its action over the
        next best, less the advantage of that action over that one on `baseline_`. For a model without
        probabilities, the advantage is the difference of the two scores.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict or list of dicts
            The raw table.
        top_k : int or None, default=3
            The number of columns for each row, in order of decreasing magnitude. None gives all in use.

        Returns
        -------
        DataFrame
            `row` is the index of the row in X, `column` a column's name and `value` its cell. A positive
            `contribution` favors the row's action.

        Examples
        --------
        >>> from minrisk import AutoClassifier
        >>> table = {"debt": [0.1, 0.3, 0.5, 2.0, 2.5] * 6, "age": [30.0, 50.0] * 15}
        >>> outcome = ["good", "good", "good", "bad", "bad"] * 6
        >>> model = AutoClassifier(models=["multinomial-logistic"]).fit(table, outcome)
        >>> model.explain({"debt": 3.0, "age": 40.0}, top_k=1)[["row", "column", "value"]].values.tolist()
        [[0, 'debt', 3.0]]
        """
        from minrisk.auto.explanation import explain_decisions

        policy = self.policy if self.resolve_fitted().is_probabilistic else None
        return explain_decisions(self.model_, policy, self.encoder_, vars(self).get("baseline_"), X, top_k)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags
