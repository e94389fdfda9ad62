"""Count the honest jobs that the checks refuse or harm, and the mistakes that they let through.

python benchmarks/checks.py SEED [SEED ...] [--ratings FILE] [--only FAMILY ...] [--cache FOLDER]

NumPy and SciPy alone decide which cases count. A pair of trainings agrees if a scaled rotation,
fitted on half of the shared rows, explains half of the variance of the rest. Only such pairs get
mistakes, and only those mistakes that double the median squared error of the rows they touch.
"""

import argparse
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import orth, orthogonal_procrustes
from trainings import Model, generator, recipes, rotated, trained_pair

import bigalign

MIN_AGREEMENT = 0.5
VISIBLE_ERROR_RATIO = 2
HARMFUL_ERROR_RATIO = 1.1
MAX_HONEST_FAILED = 0.02
MAX_MISTAKES_WRITTEN = 0.05


class Unsuitable(Exception):
    """On this pair, the job would not be plainly honest, or not plainly mistaken."""


class Harmed(Exception):
    """A job succeeded, with a result that is worse than SciPy's."""


def require(condition):
    if not condition:
        raise Unsuitable


# The yardstick, which owes nothing to bigalign


def shared_keys(old, new):
    return new.keys[np.isin(new.keys, old.keys)]


def procrustes(source, target):
    """Fit the rotation, scaled to match the target's length as bigalign's default is."""
    source, target = source.astype(float), target.astype(float)
    rotation, _ = orthogonal_procrustes(source, target)
    return rotation * np.linalg.norm(target) / np.linalg.norm(source)


def scipy_map(old, new, keys=None):
    keys = shared_keys(old, new) if keys is None else keys
    return procrustes(new.look_up(keys), old.look_up(keys))


def mapped(model, matrix):
    return model.with_vectors(model.vectors @ matrix)


def unit_length(model):
    lengths = np.linalg.norm(model.vectors, axis=1, keepdims=True)
    return model.with_vectors(model.vectors / np.where(lengths > 0, lengths, 1))


def distances(old, new, keys=None):
    keys = shared_keys(old, new) if keys is None else keys
    return np.linalg.norm(new.look_up(keys) - old.look_up(keys), axis=1)


def visibly_worse(errors, honest_errors):
    return np.median(errors**2) > VISIBLE_ERROR_RATIO * np.median(honest_errors**2)


def agreement(old, new):
    """Measure the share of the old model's variance that the new explains, on unfitted rows."""
    keys = shared_keys(old, new)
    fitted, unseen = keys[::2], keys[1::2]
    errors = distances(old, mapped(new, scipy_map(old, new, fitted)), unseen)
    return 1 - np.mean(errors**2) / old.look_up(unseen).var(axis=0).sum()


def plenty(model):
    """Return a number of pairs that amply determines a rotation."""
    return max(50, 4 * model.vectors.shape[1])


def draw_some(items, count, rng):
    """Draw items without replacement, and keep their order."""
    return items[np.sort(rng.choice(len(items), int(count), replace=False))]


def draw_stretch(items, count, rng):
    start = rng.integers(len(items) - int(count) + 1)
    return items[start : start + int(count)]


# bigalign's verbs, on models. Results are lazy, so each is computed.


def embeddings(model):
    return bigalign.from_arrays(model.keys.tolist(), model.vectors)


def fit(old, new, **options):
    return bigalign.fit(embeddings(new), embeddings(old), workers=1, **options)


def align(old, new, **options):
    aligned = bigalign.align(embeddings(new), embeddings(old), workers=1, **options)
    return new.with_vectors(aligned.to_numpy())


def apply(fitted, model):
    return model.with_vectors(bigalign.apply(fitted, embeddings(model), workers=1).to_numpy())


def update(old, new, **options):
    inputs = embeddings(old), embeddings(new)
    bigalign.update(*inputs, existing="replace", workers=1, **options).to_numpy()


def update_as_is(old, new):
    update(old, new, no_align=True)


def average_as_is(old, new):
    bigalign.average([embeddings(old), embeddings(new)], no_align=True, workers=1).to_numpy()


def search_as_is(old, new):
    bigalign.neighbors(embeddings(new), embeddings(old), words=new.keys[:5].tolist(), workers=1)


# Honest jobs


def hold_out(old, new, rng):
    """Part the shared keys into those that a fit may see, and a fifth that it may not."""
    keys = shared_keys(old, new)
    unseen = draw_some(keys, len(keys) / 5, rng)
    return keys[~np.isin(keys, unseen)], unseen


def compare_with_scipy(old, aligned, by_scipy, unseen):
    ratio = distances(old, aligned, unseen).mean() / distances(old, by_scipy, unseen).mean()
    if ratio > HARMFUL_ERROR_RATIO:
        raise Harmed(f"{ratio:.2f} times SciPy's error on unseen pairs")


def align_on_shared_keys(old, new, rng):
    seen, unseen = hold_out(old, new, rng)
    aligned = align(old.without(unseen), new)
    compare_with_scipy(old, aligned, mapped(new, scipy_map(old, new, seen)), unseen)


def fit_on_dictionary(old, new, rng, wrong_shares=(0, 0)):
    sources, unseen = hold_out(old, new, rng)
    wrong_count = rng.uniform(*wrong_shares) * len(sources)
    require(len(sources) - wrong_count >= plenty(new))
    wrong = draw_some(np.arange(len(sources)), wrong_count, rng)
    targets = sources.copy()
    targets[wrong] = rng.choice(sources, len(wrong))
    fitted = fit(old, new, dictionary=dict(zip(sources.tolist(), targets.tolist(), strict=True)))
    by_scipy = mapped(new, procrustes(new.look_up(sources), old.look_up(targets)))
    compare_with_scipy(old, new.with_vectors(fitted.transform(new.vectors)), by_scipy, unseen)


def full_night(old, new, rng):
    update(old, new)


def draw_part(old, new, rng, draw):
    """Draw 5 to 40% of the shared keys, or more if a rotation needs more."""
    keys = shared_keys(old, new)
    count = max(plenty(new), rng.uniform(0.05, 0.4) * len(keys))
    require(count < 0.8 * len(keys))
    return draw(keys, count, rng)


def draw_topic(model, keys, count, rng):
    """Draw the keys that are nearest to a random one."""
    directions = unit_length(model).look_up(keys)
    nearest = np.argsort(-directions @ rng.choice(directions))[: int(count)]
    return keys[np.sort(nearest)]


def partial_night(old, new, rng, draw):
    update(old, new.take(np.isin(new.keys, draw_part(old, new, rng, draw))))


def night_of_one_topic(old, new, rng):
    partial_night(old, new, rng, partial(draw_topic, new))


def aligned_by_hand(old, new, rng, verb):
    verb(old, mapped(new, scipy_map(old, new)))


def map_from_part(old, new, rng, draw):
    """Fit on a part and apply to the rest, where SciPy shows that the part's map serves it."""
    part = draw_part(old, new, rng, draw)
    rest = new.without(part)
    errors = distances(old, mapped(rest, scipy_map(old, new, part)))
    require(not visibly_worse(errors, distances(old, mapped(rest, scipy_map(old, new)))))
    apply(fit(old, new.without(rest.keys)), rest)


def map_from_topic(old, new, rng):
    map_from_part(old, new, rng, partial(draw_topic, new))


HONEST_JOBS = {
    "align": align_on_shared_keys,
    "fit, a sound dictionary": fit_on_dictionary,
    "fit, 20-45% of a dictionary wrong": partial(fit_on_dictionary, wrong_shares=(0.2, 0.45)),
    "fit, 45-70% of a dictionary wrong": partial(fit_on_dictionary, wrong_shares=(0.45, 0.7)),
    "full night": full_night,
    "partial night, scattered rows": partial(partial_night, draw=draw_some),
    "partial night, a stretch": partial(partial_night, draw=draw_stretch),
    "partial night, a topic": night_of_one_topic,
    "night, aligned beforehand": partial(aligned_by_hand, verb=update_as_is),
    "average, aligned beforehand": partial(aligned_by_hand, verb=average_as_is),
    "search, aligned beforehand": partial(aligned_by_hand, verb=search_as_is),
    "map of a stretch, applied to the rest": partial(map_from_part, draw=draw_stretch),
    "map of a topic, applied to the rest": map_from_topic,
}


# Damage: each function takes the rows to spoil, and returns the vectors that their keys get.


def slipped(part, rng):
    """Shift by 1 to 50 rows, small shifts being the likeliest."""
    longest = min(50, len(part.keys) // 2)
    shift = round(longest ** rng.random())
    return np.roll(part.vectors, rng.choice([-shift, shift]), axis=0)


def keys_reversed(part, rng):
    return part.vectors[::-1]


def keys_sorted(part, rng):
    return Model(np.sort(part.keys), part.vectors).look_up(part.keys)


def shuffled(part, rng):
    return rng.permutation(part.vectors)


def untrained(part, rng):
    """Initialise as word2vec does."""
    return rng.uniform(-1, 1, part.vectors.shape) / part.vectors.shape[1]


def filler(part, rng):
    """Give all rows one vector: their mean, one of theirs, or a constant."""
    constant = np.full(part.vectors.shape[1], part.vectors.std())
    return rng.choice([part.vectors.mean(axis=0), rng.choice(part.vectors), constant])


def exploded(part, rng):
    return part.vectors * 10 ** rng.uniform(1.5, 4, (len(part.keys), 1))


# Mistakes


def damaged(old, new, rng, damage, shares=(1, 1), draw=draw_stretch, in_base=False, verb=update):
    """Run a verb with a share of one model's rows spoiled."""
    victim = old if in_base else new
    rows = draw(np.arange(len(victim.keys)), rng.uniform(*shares) * len(victim.keys), rng)
    vectors = victim.vectors.copy()
    vectors[rows] = damage(victim.take(rows), rng)
    spoiled = victim.with_vectors(vectors)
    bad_old, bad_new = (spoiled, new) if in_base else (old, spoiled)

    touched = np.intersect1d(victim.keys[rows], shared_keys(old, new))
    require(len(touched) > 0)
    honest_map = scipy_map(old, new)
    honest_errors = distances(old, mapped(new, honest_map), touched)
    # A refit can absorb some damage, such as a slip along a circle.
    for matrix in (honest_map, scipy_map(bad_old, bad_new)):
        require(visibly_worse(distances(bad_old, mapped(bad_new, matrix), touched), honest_errors))
    verb(bad_old, bad_new)


def require_off_target(old, new, result):
    require(visibly_worse(distances(old, result), distances(old, mapped(new, scipy_map(old, new)))))


def never_aligned(old, new, rng, verb):
    require_off_target(old, new, new)
    verb(old, new)


def map_on_wrong_rows(old, new, wrong):
    require_off_target(old, new, mapped(wrong, scipy_map(old, new)))
    # Forced, so that only a refusal of the mistake itself counts.
    apply(fit(old, new, force=True), wrong)


def map_applied_twice(old, new, rng):
    map_on_wrong_rows(old, new, mapped(new, scipy_map(old, new)))


def map_on_its_target(old, new, rng):
    map_on_wrong_rows(old, new, old)


def map_on_third_space(old, new, rng):
    map_on_wrong_rows(old, new, rotated(old, rng))


def unit_rows_through_offset(old, new, rng):
    """Fit raw rows onto a centred model, and apply that map to rows of unit length."""
    keys = shared_keys(old, new)
    centred = old.with_vectors(old.vectors - old.look_up(keys).mean(axis=0))
    centre = new.look_up(keys).mean(axis=0)
    matrix = procrustes(new.look_up(keys) - centre, centred.look_up(keys))

    def errors_of_direction(model):
        result = model.with_vectors((model.vectors - centre) @ matrix)
        return distances(unit_length(centred), unit_length(result))

    require(visibly_worse(errors_of_direction(unit_length(new)), errors_of_direction(new)))
    apply(fit(centred, new, shift=True, force=True), unit_length(new))


def too_few_shared_rows(old, new, rng):
    """Add rows of which over half, in squared length, lies outside the span of the shared rows."""
    keys = rng.permutation(shared_keys(old, new))
    count = int(rng.uniform(0.05, 0.3) * new.vectors.shape[1])
    require(count >= 2)
    shared, added = keys[:count], keys[count : count + len(keys) // 10]
    within_span = unit_length(new).look_up(added) @ orth(new.look_up(shared).T)
    require(np.median(np.sum(within_span**2, axis=1)) < 0.5)
    night = np.concatenate([shared, added])
    update(old.without(added), Model(night, new.look_up(night)))


in_a_stretch = partial(damaged, shares=(0.1, 0.5))
in_scattered_rows = partial(damaged, draw=draw_some)

MISTAKES = {
    "align, all keys slipped": partial(damaged, damage=slipped, verb=align),
    "align, an untrained model": partial(damaged, damage=untrained, verb=align),
    "night, all keys slipped in NEW": partial(damaged, damage=slipped),
    "night, all keys slipped in BASE": partial(damaged, damage=slipped, in_base=True),
    "night, a stretch slipped in NEW": partial(in_a_stretch, damage=slipped),
    "night, a stretch slipped in BASE": partial(in_a_stretch, damage=slipped, in_base=True),
    "night, a stretch reversed": partial(in_a_stretch, damage=keys_reversed),
    "night, a stretch sorted": partial(in_a_stretch, damage=keys_sorted),
    "night, a stretch shuffled": partial(in_a_stretch, damage=shuffled),
    "night, 40% of keys mixed up": partial(in_scattered_rows, damage=shuffled, shares=(0.4, 0.4)),
    "night, an untrained model": partial(damaged, damage=untrained),
    "night, a filler in 3-30%": partial(in_scattered_rows, damage=filler, shares=(0.03, 0.3)),
    "night, 1-10% exploded": partial(in_scattered_rows, damage=exploded, shares=(0.01, 0.1)),
    "night, too few shared rows": too_few_shared_rows,
    "night, never aligned": partial(never_aligned, verb=update_as_is),
    "average, never aligned": partial(never_aligned, verb=average_as_is),
    "search, never aligned": partial(never_aligned, verb=search_as_is),
    "map applied twice": map_applied_twice,
    "map applied to its target": map_on_its_target,
    "map applied to a third space": map_on_third_space,
    "map with an offset, on unit rows": unit_rows_through_offset,
}


# The tally


def attempt(job, old, new, rng):
    """Run a job, and return its outcome with any explanation."""
    try:
        job(old, new, rng)
    except Unsuitable:
        return "skipped", ""
    except Harmed as harm:
        return "harmed", str(harm)
    except bigalign.PoorFit as error:
        refusal = " ".join(str(error).split())[:150]
        return "refused", f"[{getattr(error, 'check', None)}] {refusal}"
    return "written", ""


@dataclass
class Tally:
    """A set of jobs, the outcomes that count as faults, and how often each outcome came."""

    title: str
    jobs: dict
    faults: tuple
    limit: float
    counts: Counter = field(default_factory=Counter)

    def run(self, name, seed, old, new):
        for kind, job in self.jobs.items():
            outcome, explanation = attempt(job, old, new, generator(seed, name, kind))
            self.counts[kind, outcome] += 1
            if outcome in self.faults:
                line = f"{name}, seed {seed}: {kind}: {outcome.upper()} {explanation}"
                print(line.rstrip(), flush=True)

    def total(self, *outcomes):
        return sum(count for (_, outcome), count in self.counts.items() if outcome in outcomes)

    def print_table(self):
        outcomes = list(dict.fromkeys(["written", "refused", *self.faults, "skipped"]))
        print(f"\n| {self.title} | {' | '.join(map(str.capitalize, outcomes))} |")
        print("|---" * (1 + len(outcomes)) + "|")
        for kind in self.jobs:
            counts = (str(self.counts[kind, outcome]) for outcome in outcomes)
            print(f"| {kind} | {' | '.join(counts)} |")

    def report_rate(self):
        """Print the rate of faults, and return whether it is within the limit."""
        faults, jobs = self.total(*self.faults), self.total("written", "refused", "harmed")
        rate = faults / max(jobs, 1)
        label = f"{self.title} {' or '.join(self.faults)}"
        print(f"{label}: {faults} of {jobs}, {rate:.1%} (limit {self.limit:.0%})")
        return rate <= self.limit


def parse_arguments():
    """Return the arguments, and the recipes that they choose."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", nargs="+", type=int, metavar="SEED")
    parser.add_argument("--ratings", type=Path, help="MovieLens's ratings, for the recommenders")
    parser.add_argument("--only", nargs="+", metavar="FAMILY", help="such as graph or path/long")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps the trained pairs")
    arguments = parser.parse_args()
    known = recipes(arguments.ratings)
    prefixes = tuple(arguments.only or [""])
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in known):
            parser.error(f"no family {prefix} among {', '.join(known)}")
    return arguments, {name: known[name] for name in known if name.startswith(prefixes)}


def main():
    arguments, chosen = parse_arguments()
    warnings.simplefilter("ignore", bigalign.DataWarning)  # A job that only warns is still written.
    honest = Tally("Honest jobs", HONEST_JOBS, ("refused", "harmed"), MAX_HONEST_FAILED)
    mistakes = Tally("Mistakes", MISTAKES, ("written",), MAX_MISTAKES_WRITTEN)
    began, table_of_pairs = time.perf_counter(), []
    for seed in arguments.seeds:
        for name, recipe in chosen.items():
            old, new = trained_pair(name, recipe, seed, arguments.cache)
            explained, (rows, dim) = agreement(old, new), new.vectors.shape
            table_of_pairs.append(f"| {name} | {seed} | {rows:,}×{dim} | {explained:.2f} |")
            honest.run(name, seed, old, new)
            if explained >= MIN_AGREEMENT:
                mistakes.run(name, seed, old, new)

    print("\n| Pair | Seed | Size | Agreement |\n|---|---|---|---|", *table_of_pairs, sep="\n")
    honest.print_table()
    mistakes.print_table()
    print(f"\nIn {time.perf_counter() - began:.0f} s:")
    within_limits = [honest.report_rate(), mistakes.report_rate()]
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    raise SystemExit(main())
