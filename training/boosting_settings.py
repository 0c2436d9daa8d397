"""What can be chosen about boosted decision trees. Nothing here imports XGBoost."""

from typing import Annotated

from pydantic import Field

from nn_core.settings import Strict


class Boosting(Strict):
    """Settings of `training.boosting.boost`. Where there is a list, the validation sample chooses from it."""

    depths: tuple[Annotated[int, Field(ge=1, le=14)], ...] = Field(default=(6, 4, 8), min_length=1)
    leaf_weights: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        default=(10, 2, 50), min_length=1, description="XGBoost's min_child_weight, for weights of mean 1"
    )
    learning_rate: float = Field(default=0.07, gt=0, le=1)
    subsample: float = Field(default=0.7, gt=0, le=1, description="the fraction of rows that a tree sees")
    trees: int = Field(default=1000, ge=1, description="at most")
    patience: int = Field(default=20, ge=1, description="stop after this many trees without a better loss")
    tuning_rows: int = Field(default=300_000, ge=100, description="a larger sample is thinned for the search")
