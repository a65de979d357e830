"""The base class of rnnfast's scikit-learn estimators: seeds, input checks, saving and loading."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.extras import require
from rnnfast._base.host import gpu_library_name, to_host
from rnnfast._base.types import Array, RandomState
from rnnfast._io.models import Fitted, under

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_PARAMETER_PREFIX = "parameter."  # marks the tensors that hold constructor arguments


def seed_of(random_state: RandomState) -> int:
    """Draw an integer seed. As in scikit-learn, None draws from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**63, dtype=np.int64))
    return checks.draw_seed(random_state, "random_state")


def require_on_host(estimator: object, array: Any) -> None:
    if gpu_library_name(array):
        name = type(estimator).__name__
        raise TypeError(f"{name} takes X and y in host memory, whatever its device")


class Estimator(Fitted, BaseEstimator):  # type: ignore[misc]
    """An estimator on dense or sparse matrices, which `rnnfast.save` can write."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = getattr(self, "device", None) in ("cpu", None)
        return tags

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Restore every attribute if the block fails or is interrupted, keeping the earlier fit."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _validated(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        """Return X, or (X, y), as scikit-learn's checks convert them.

        NaN is let through here, because the kernels find it themselves and can name its row.
        """
        require_on_host(self, X)
        if not reset:
            check_is_fitted(self)
        return validate_data(
            self,
            X,
            *y,
            reset=reset,
            accept_sparse="csr",
            dtype=options.pop("dtype", [np.float64, np.float32]),
            order="C",
            ensure_all_finite=False,
            **options,
        )

    def _column_names(self) -> dict[str, object]:
        """Return the fitted data frame's column names, keyed by how an error refers to each."""
        names = getattr(self, "feature_names_in_", ())
        return {f"the name of column {at}": name for at, name in enumerate(names)}

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the fitted state for a file: the values that JSON can hold, and the tensors."""
        raise NotImplementedError

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        """Check and set the state that `_fitted` returned. `n_features_in_` is already set."""
        raise NotImplementedError

    def _parameters_for_file(self) -> dict[str, Any]:
        """Return the constructor arguments that a file records.

        Generators and functions are left out, because only fitting needs them and a file holds no
        code. The device is left out so that the file opens on any machine.
        """
        parameters = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params(deep=False).items()
            if name != "device"
            and not callable(value)
            and not isinstance(value, np.random.RandomState | np.random.Generator)
        }
        if isinstance(parameters.get("class_weight"), Mapping):  # JSON's keys can only be strings.
            pairs = parameters["class_weight"].items()
            parameters["class_weight"] = [[np.asarray(x).item() for x in pair] for pair in pairs]
        return parameters

    def _to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        check_is_fitted(self)
        fitted, tensors = self._fitted()
        parameters = {}
        for name, value in self._parameters_for_file().items():
            if hasattr(value, "shape"):
                dense = value.toarray() if hasattr(value, "toarray") else value
                tensors[_PARAMETER_PREFIX + name] = np.asarray(to_host(dense))
            else:
                parameters[name] = value
        names = getattr(self, "feature_names_in_", None)
        features = self.n_features_in_ if names is None else list(names)
        return {"parameters": parameters, "features": features, "fitted": fitted}, tensors

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        # An argument that is newer than the file takes its class's value, as it does in a pickle.
        newer = {name: getattr(cls, name) for name in cls._get_param_names() if hasattr(cls, name)}
        model = cls(**newer | config["parameters"], **under(_PARAMETER_PREFIX, tensors))
        if isinstance(pairs := config["parameters"].get("class_weight"), list):
            model.class_weight = dict(pairs)
        features = config["features"]
        if isinstance(features, list):
            model.feature_names_in_, features = np.array(features, object), len(features)
        model.n_features_in_ = checks.integer("features", features, 1)
        model._restore(config["fitted"], tensors)
        return model
