"""How well `track` finds planted changes, beside a score in NumPy: eras.py FOLDER [FOLDER ...]

Each folder has the series `planted`, `shuffled-a` and `shuffled-b`, as word2vec files with their
counts, and planted.json, with each planted word's era and the candidates to rank.
"""

import json
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.stats import mannwhitneyu

import bigalign

TOP = 40


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def by_numpy(files, candidates):
    """Unit and centred rows, each era rotated onto the last, and the plain contrast of a split."""
    eras = []
    for embeddings in map(bigalign.open, files):
        rows = unit(embeddings.to_numpy().astype(float))
        eras.append(dict(zip(embeddings.words, unit(rows - rows.mean(axis=0)), strict=True)))
    moved = []
    for era in eras:
        shared = [word for word in era if word in eras[-1]]
        sides = (np.array([side[word] for word in shared]) for side in (era, eras[-1]))
        moved.append(np.array([era[w] for w in candidates]) @ orthogonal_procrustes(*sides)[0])
    cosines = {(a, b): (moved[a] * moved[b]).sum(1) for a, b in combinations(range(len(eras)), 2)}
    contrasts = []
    for split in range(1, len(eras)):
        same, across = (
            np.mean([c for (a, b), c in cosines.items() if (a < split <= b) == is_across], axis=0)
            for is_across in (False, True)
        )
        contrasts.append(same - across - np.median(same - across))
    return np.max(contrasts, axis=0), [files[n + 1].stem for n in np.argmax(contrasts, axis=0)]


def judged(scores, dates, candidates, planted):
    is_planted = np.isin(candidates, list(planted))
    wins = mannwhitneyu(scores[is_planted], scores[~is_planted]).statistic
    dated = sum(planted.get(word) == date for word, date in zip(candidates, dates, strict=True))
    top = is_planted[np.argsort(-scores)[:TOP]].sum()
    return f"{wins / is_planted.sum() / (~is_planted).sum():.3f} | {top} | {dated}"


def files_of(folder):
    return sorted(folder.glob("*.bin"))


def counted(folder):
    return [f"{file}#counts={file.with_suffix('.counts')}" for file in files_of(folder)]


def main(folder):
    planted, candidates = json.loads((folder / "planted.json").read_text()).values()
    files, control = files_of(folder / "planted"), counted(folder / "shuffled-b")
    print(
        f"| {folder.name} | NumPy | {judged(*by_numpy(files, candidates), candidates, planted)} |"
    )
    for name, inputs in ("with counts", counted(folder / "planted")), ("without", files):
        table = bigalign.track(inputs, control=control).to_pandas().set_index("word")
        ours = table.loc[candidates]
        found = judged(ours.score.to_numpy(), ours.changed_in, candidates, planted)
        of_all = table.index[:TOP].isin(planted).sum()
        flagged = (table.q[list(planted)] < 0.05).sum()
        print(f"| | `track`, {name} | {found} | {of_all} | {flagged} |")
    null = bigalign.track(counted(folder / "shuffled-a"), control=control)
    print(f"| | Nothing changed | {null.significant} of {null.words:,} words have q < 0.05 |")


if __name__ == "__main__":
    print(f"| | | AUC | In the top {TOP} | Dated rightly | In the top of all words | q < 0.05 |")
    for argument in sys.argv[1:]:
        main(Path(argument))
