from __future__ import annotations

from functools import partial
from typing import Any

from bigalign.algorithms import local_joint as neighbourhood
from bigalign.algorithms.joint import JointAligner
from bigalign.embeddings import Embeddings
from bigalign.engine.tables import View
from bigalign.errors import UsageError
from bigalign.job.job import Job, PathName
from bigalign.options import check_number
from bigalign.report.joint import joint_page
from bigalign.table import MAX_DIM


class JointEmbeddings(Embeddings):
    """The first input in the joint space. The second is on `.target`."""

    def __init__(self, first: Embeddings, target: Embeddings) -> None:
        super().__init__(first._table, first._maps, first._summary, first._reads)
        self.target = target
        self.sizes: list[int] = self._summary["sizes"]
        # For "source" and "target", a score at each of `sizes`.
        self.trustworthiness: dict[str, list[float]] = self._summary["trustworthiness"]
        self.continuity: dict[str, list[float]] = self._summary["continuity"]


def joint(
    source: Any,
    target: Any,
    output: PathName | None = None,
    *,
    target_output: PathName | None = None,
    dim: int = 50,
    mu: float = 0.8,
    around: str | None = None,
    radius: float | None = None,
    size: int | None = None,
    latent: int = 0,
    save_map: PathName | None = None,
    report: PathName | None = None,
    **options: Any,
) -> JointEmbeddings:
    """Embed both inputs in one space of `dim` dimensions, by low-rank alignment. `mu` weighs
    keeping pairs together against keeping each input's structure.

    `around` aligns only a word's neighbourhoods, of a cosine `radius` or a `size`, with `latent`
    words as further anchors. Takes the pairing, output, input and run options.
    """
    _check_usage(dim, mu, around, radius, size, latent, save_map)
    if output is not None and target_output is None:
        raise UsageError("joint moves both inputs. Pass --target-output for the second.")
    around = None if around is None else str(around)
    job = Job(
        "joint",
        options,
        dim=int(dim),
        mu=float(mu),
        around=around,
        radius=radius and float(radius),
        size=size and int(size),
        latent=int(latent),
    )
    inputs = [job.input(source, "source"), job.input(target, "target")]
    outputs = [job.output(output), job.output(target_output)]
    page = job.file(report)
    job.map_file(save_map)
    with job:
        for side, result in zip(inputs, outputs, strict=True):
            result.expect(side, whole=around is None, dim=dim, columns=None)
        aligner = JointAligner(job, inputs, dim, mu, wants_map=save_map is not None)
        lacks_map = save_map is not None and not job.maps
        if lacks_map or not all(result.is_current for result in outputs):
            tables = (
                aligner.whole() if around is None else aligner.local(around, radius, size, latent)
            )
            for table, result in zip(tables, outputs, strict=True):
                if around is not None:
                    result.vet(table)
                result.write(partial(View, table, weighted=False, columns=None))
        if page:
            page.write(joint_page([side.name for side in inputs], job.summary).encode())
    return JointEmbeddings(outputs[0].result(), outputs[1].result())


def _check_usage(
    dim: int,
    mu: float,
    around: str | None,
    radius: float | None,
    size: int | None,
    latent: int,
    save_map: object,
) -> None:
    check_number("dim", dim, int, 1, MAX_DIM)
    check_number("mu", mu, float, 0.001, 0.999)
    check_number("latent", latent, int, 0)
    if radius is not None:
        check_number("radius", radius, float, 0, 2)
    if size is not None:
        check_number("size", size, int, 2, neighbourhood.MAX_SIZE)
    if radius is not None and size is not None:
        raise UsageError("--radius and --size both bound the neighbourhood. Choose one of them.")
    if around is None and (radius is not None or size or latent):
        raise UsageError(
            "--radius, --size and --latent describe a neighbourhood. Add --around WORD."
        )
    if around is not None and save_map is not None:
        raise UsageError("A neighbourhood is solved densely, which gives no map. Drop --save-map.")
