"""Draw the README's two pictures into docs/images: readme_pictures.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bigalign

ROOT = Path(__file__).parents[1]
DATA = ROOT / "examples/data"
UNSEEN = ["perro", "caballo", "rey", "madre", "agua", "vino", "puente", "invierno"]
BLUE, ORANGE, GREY = "#cfe2f3", "#fde3c3", "#f3f3f3"

plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "bigalign", "font.size": 10}
plt.rcParams["font.sans-serif"] = ["DejaVu Sans"]  # The SVG repeats this list for every label.


def data_path():
    figure = plt.figure(figsize=(9, 3.3))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 90), ylim=(0, 33))
    axes.axis("off")

    def box(x, y, width, height, colour):
        corner = (x - width / 2, y - height / 2)
        axes.add_patch(plt.Rectangle(corner, width, height, facecolor=colour, edgecolor="#777"))

    def text(x, y, words, **style):
        axes.text(x, y, words, **{"ha": "center", "va": "center"} | style)

    def step(x, y, name, detail, colour=BLUE):
        box(x, y, 14, 8, colour)
        text(x, y + 2.2, name, weight="bold", size=9.5)
        text(x, y - 1.2, detail, size=9)

    def store(x, y, name):
        for chunk in range(4):
            box(x, y + 1.2 * chunk - 1.8, 7, 1.2, GREY)
        text(x, y + 3.7, name)

    def arrow(start, end):
        axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "#333"})

    box(46.5, 23.5, 69, 17, "white")
    text(13, 30.3, "Workers: a few chunks at a time", ha="left", style="italic")
    box(46.5, 6, 69, 10, "white")
    text(13, 9.3, "Client", ha="left", style="italic")
    store(5, 26.5, "Source")
    store(5, 18, "Target")
    store(86, 21, "Output")
    step(20.5, 21, "1. Join", "match the words\nof the two stores")
    step(37.5, 21, "2. Gather", "bring paired\nrows together")
    step(54.5, 21, "3. Reduce", "sum the pairs'\nproducts")
    step(63.5, 6, "4. Solve", "find the map\nfrom the sums", ORANGE)
    step(72.5, 21, "5. Map and write", "map every\nsource chunk")
    arrow((8.5, 26.5), (13.5, 22))
    arrow((8.5, 18), (13.5, 20))
    arrow((27.5, 21), (30.5, 21))
    arrow((44.5, 21), (47.5, 21))
    arrow((59, 17), (59, 10))
    text(58, 13, "only d×d sums", ha="right")
    arrow((68, 10), (68, 17))
    text(69, 13, "the map", ha="left")
    axes.plot([8.5, 72.5], [28, 28], color="#333", linewidth=1)
    arrow((72.5, 28.25), (72.5, 25))
    text(72.5, 29.3, "source chunks again", ha="right", size=9)
    arrow((79.5, 21), (82.5, 21))
    return figure


def unit_rows(embeddings, words):
    known = list(embeddings.words)
    rows = embeddings.to_numpy()[[known.index(word) for word in words]]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def before_and_after():
    pairs = dict(line.split() for line in (DATA / "es-en.txt").read_text("utf-8").splitlines())
    translations = [pairs[word] for word in UNSEEN]
    fitted = [(es, en) for es, en in pairs.items() if en not in translations]
    spanish, english = (bigalign.open(DATA / f"{name}.vec.gz") for name in ("es", "en"))
    aligned = bigalign.align(spanish, english, dictionary=fitted)
    print(aligned.map)

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    figure.suptitle(f"Cosine similarity of words that are not among the {len(fitted)} fitted pairs")
    titles = {"Before": spanish, "After bigalign.align": aligned}
    for axes, (title, source) in zip(panels, titles.items(), strict=True):
        cosines = unit_rows(source, UNSEEN) @ unit_rows(english, translations).T
        axes.pcolormesh(translations, UNSEEN, cosines, cmap="Blues", vmin=0, vmax=0.9)
        for (row, column), cosine in np.ndenumerate(cosines):
            colour = "white" if cosine > 0.55 else "black"
            axes.text(column, row, f"{cosine:z.2f}", ha="center", va="center", size=8, c=colour)
        axes.set_title(title, weight="bold")
        axes.tick_params(length=0, labelsize=9)
        axes.invert_yaxis()
    return figure


for name, draw in {"data-path": data_path, "before-and-after": before_and_after}.items():
    draw().savefig(ROOT / f"docs/images/{name}.svg", facecolor="white", metadata={"Date": None})
