"""From a checkpoint to an estimator."""

from os import PathLike
from typing import Any

from clipcore.estimators import classifier, mean, regressors
from clipcore.estimators.base import adopt
from clipcore.model import Model

BY_TITLE = vars(mean) | vars(regressors) | vars(classifier)


def load(path: str | PathLike[str]) -> Any:
    """Return the estimator that `save` wrote, which can go on learning.

    Nothing in the file is executed. One that is damaged, inconsistent or from a newer version of
    the format raises ValueError.
    """
    model = Model.load(path)
    return adopt(BY_TITLE[model.kind.title](**model.parameters), model)
