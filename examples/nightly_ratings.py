"""Keep a recommender's item and user vectors in one space while it is retrained from scratch.

    python examples/nightly_ratings.py ratings.csv

The ratings are MovieLens's (ml-latest-small, from https://grouplens.org/datasets/movielens/):
F. Maxwell Harper and Joseph A. Konstan, 2015, "The MovieLens Datasets: History and Context",
https://doi.org/10.1145/2827872. Each year from 2013 on stands for a night.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from output import table

import bigalign

DIM, RIDGE, ROUNDS, LEAST_RATINGS = 32, 10.0, 30, 10
FIRST_YEAR = 2013


def train(ratings, seed):
    """Item and user frames, by alternating least squares on who rated what, from a random start."""
    ratings = ratings[ratings.groupby("movieId").userId.transform("size") >= LEAST_RATINGS]
    counts = ratings.groupby(["userId", "movieId"]).size().unstack(fill_value=0)
    rated = counts.to_numpy(np.float32)

    def solve(matrix, fixed):
        return np.linalg.solve(fixed.T @ fixed + RIDGE * np.eye(DIM), fixed.T @ matrix.T).T

    items = np.random.default_rng(seed).normal(size=(rated.shape[1], DIM))
    for _ in range(ROUNDS):
        users = solve(rated, items)
        items = solve(rated.T, users)
    return (
        pd.DataFrame({"movieId": counts.columns, "factors": list(np.float32(items))}),
        pd.DataFrame({"userId": counts.index, "factors": list(np.float32(users))}),
    )


def top_ten(users, items):
    scores = np.stack(users.factors) @ np.stack(items.factors).T
    best = items.movieId.to_numpy()[np.argsort(-scores)[:, :10]]
    return dict(zip(users.userId, map(set, best), strict=True))


def agreement(found, wanted):
    return float(np.mean([len(found[user] & wanted[user]) / 10 for user in found.keys() & wanted]))


def commit(live, items, batch):
    """One version of the table, or none if the items don't resemble those in it."""
    return bigalign.update(live, items, in_place=True, existing="replace", batch=batch)


def nights(ratings, live):
    years = pd.to_datetime(ratings.timestamp, unit="s").dt.year
    items, users = train(ratings[years <= FIRST_YEAR], FIRST_YEAR)
    bigalign.convert(items, live)
    served_users = users
    for year in range(FIRST_YEAR + 1, years.max() + 1):
        trained_before, served_before = users, served_users
        items, users = train(ratings[years <= year], year)
        updated = commit(live, items, str(year))
        served_items = updated.to_pandas()
        served_users = bigalign.apply(updated.map, users, dual=True).to_pandas()
        wanted = top_ten(users, items)
        yield (
            year,
            len(served_items),
            agreement(top_ten(trained_before, items), wanted),
            agreement(top_ten(served_before, served_items), wanted),
            agreement(top_ten(served_users, served_items), wanted),
        )


def bad_nights(ratings, live):
    def served():
        return bigalign.open(live).to_pandas().sort_values("movieId")

    good, version = served(), latest_version(live)

    def state():
        now = served()
        same = now.shape == good.shape and (np.stack(now.factors) == np.stack(good.factors)).all()
        return f"version {latest_version(live)}, {'equal to' if same else 'unlike'} the good one"

    items, _ = train(ratings, seed=0)
    try:
        commit(live, items.assign(movieId=np.roll(items.movieId, 1)), "ids off by one")
    except bigalign.PoorFit as error:
        print(f"\nAn export whose ids are off by one row is refused: {error}")
    print(f"The table is at {state()}.")

    commit(live, train(ratings[ratings.userId % 5 > 0], seed=0)[0], "a shard missing")
    print(f"A model that missed a fifth of the users passes the checks: {state()}.")
    bigalign.restore(live, version=version)
    print(f"After restoring version {version}: {state()}.")


def latest_version(live):
    return bigalign.info(live).details["version"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ratings = pd.read_csv(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        live = f"{folder}/items.lance"
        table(
            "Share of the new model's top ten that a user is served from tonight's items",
            ["Night", "Items", "Last night's users, as trained", "In one space", "Tonight's users"],
            nights(ratings, live),
        )
        bad_nights(ratings, live)
