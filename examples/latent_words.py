"""Figure 2 of Şahin et al.: two retrained models aligned locally, with and without latent words."""

import numpy as np
from corpus import train, wikipedia_passages
from output import figure

import bigalign

CENTRES, SEEDS, SIZE, DIM, LATENT = 20, 3, 200, 50, 400

passages = wikipedia_passages()
models = [bigalign.convert(train(passages, seed=seed, dim=200, sg=1)) for seed in (1, 2)]
centres = models[0].words[: 5 * CENTRES : 5]
runs = {
    label: [
        bigalign.joint(*models, around=word, size=SIZE, dim=DIM, latent=latent, seed=seed)
        for word in centres
        for seed in range(SEEDS if latent else 1)  # Without latent words nothing is random.
    ]
    for label, latent in (("plain", 0), (f"{LATENT} latent words", LATENT))
}
sizes = min((run.sizes for some in runs.values() for run in some), key=len)
for measure in ("trustworthiness", "continuity"):
    scores = {
        label: np.array(
            [side[: len(sizes)] for run in some for side in getattr(run, measure).values()]
        )
        for label, some in runs.items()
    }
    means, spreads = (
        {label: take(each, axis=0) for label, each in scores.items()} for take in (np.mean, np.std)
    )
    figure(measure, "neighbours", f"mean over {CENTRES} centre words", sizes, means, spreads)
    print(
        "\nStandard deviations:",
        {label: spread.round(3).tolist() for label, spread in spreads.items()},
    )
