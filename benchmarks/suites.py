"""What is measured, and against which target."""

from cluster import cluster
from distant import distant, distant_workers
from many import many, many_workers
from nightly import nightly
from outliers import outliers

MILLION = 10**6
ALIGN = "bigalign align a.zarr b.zarr -o out.zarr"
TEXT_ALIGN = "bigalign align a.vec.gz b.vec.gz -o out.vec.gz"
TEXT_SCRIPT = "peers.py polars a.vec.gz b.vec.gz out.vec.gz"


def make_stores(bench):
    bench.make("a.zarr", "b.zarr", rows=2 * MILLION)


def stores(bench):
    """store to store, 2M×300, 75% of the words shared, in shuffled order"""
    make_stores(bench)
    peers = (f"peers.py {peer} a.zarr b.zarr out.zarr" for peer in ("numpy", "floor"))
    ours, numpy, floor = bench.beside_release(ALIGN, *peers)
    print(f"| speed over NumPy + SciPy in memory | {numpy.seconds / ours.seconds:.2f} | |")
    bench.target("time over the floor", ours.seconds / floor.seconds, most=1.6)
    bench.within_memory(ours)


def plain_dask(bench):
    """the same stores, beside a script on dask.array"""
    make_stores(bench)
    ours, dask = bench.compare(ALIGN, "peers.py dask a.zarr b.zarr out.zarr")
    bench.target("speed over plain dask.array", dask.seconds / ours.seconds, least=2)


def wide(bench):
    """store to store, 500k×1,536, where the products are the job"""
    bench.make("wide-a.zarr", "wide-b.zarr", rows=MILLION // 2, dims=(1536, 1536))
    ours, floor = bench.compare(
        "bigalign align wide-a.zarr wide-b.zarr -o out.zarr",
        "peers.py floor wide-a.zarr wide-b.zarr out.zarr",
    )
    bench.target("time over its products and I/O", ours.seconds / floor.seconds, most=1.25)
    bench.within_memory(ours)


def text(bench):
    """the README's job: two downloads of 1M×300 in, and one .vec.gz out"""
    bench.make("a.vec.gz", "b.vec.gz", rows=MILLION)
    ours, peer = bench.compare(TEXT_ALIGN, TEXT_SCRIPT)
    bench.target("speed over the polars script", peer.seconds / ours.seconds, least=3.5)
    bench.within_memory(ours)
    print(f"| the floor | {bench.value('peers.py text_floor a.vec.gz'):.1f} s | |")


def dictionary(bench):
    """the same job, fitted on a dictionary of 5,000 pairs"""
    bench.make("a.vec.gz", "b.vec.gz", rows=MILLION)
    bench.make("pairs.txt", rows=MILLION, kind="dictionary")
    ours, peer = bench.compare(f"{TEXT_ALIGN} --dictionary pairs.txt", f"{TEXT_SCRIPT} pairs.txt")
    bench.target("speed over the polars script", peer.seconds / ours.seconds, least=4)
    bench.within_memory(ours)


def formats(bench):
    """each format written and read, 1M×300"""
    bench.make("m.zarr", "n.zarr", rows=MILLION)
    bench.make("model.bin", rows=MILLION, kind="fasttext")
    costs = [bench.measure("bigalign convert model.bin -o out.zarr")]
    for suffix in (
        "vec",
        "vec.gz",
        "vec.zst",
        "bin",
        "parquet",
        "parts/",
        "npy",
        "safetensors",
        "csv",
        "tsv",
    ):
        costs.append(bench.measure(f"bigalign convert m.zarr -o out.{suffix}", keep=True))
        bench.rename("out", "converted")
        costs.append(bench.measure(f"bigalign convert converted.{suffix} -o out.zarr"))
        bench.remove("converted*")
    bench.within_memory(*costs)


def ensembles(bench):
    """average and update beside align, 2M×300; pooling 5M instances of 100k words"""
    make_stores(bench)
    bench.make("new.zarr", rows=2 * MILLION, kind="update")
    align, average, update = bench.compare(
        ALIGN,
        "bigalign average a.zarr b.zarr -o out.zarr",
        "bigalign update a.zarr new.zarr -o out.zarr --existing keep",
    )
    bench.target("average over align", average.seconds / align.seconds, most=2)
    bench.target("update over align", update.seconds / align.seconds, most=1 / 3)
    bench.make("instances.zarr", rows=5 * MILLION, kind="instances")
    pool = bench.measure("bigalign pool instances.zarr -o out.zarr")
    bench.remove("instances.zarr")
    bench.within_memory(average, update, pool)


def search(bench):
    """the ten nearest to each of 1,000 words, in 2M×300"""
    make_stores(bench)
    bench.once("peers.py prepare_faiss a.zarr a.faiss queries.txt queries.npy")
    ours, faiss = bench.beside_release(
        "bigalign neighbors a.zarr --words queries.txt -o out.tsv",
        "peers.py faiss a.faiss queries.npy",
    )
    bench.remove("a.faiss")
    bench.target("time over faiss's flat index", ours.seconds / faiss.seconds, most=1)
    line = "bigalign neighbors a.zarr --words queries.txt -o out.tsv -k"
    bench.within_memory(ours, *bench.compare(f"{line} 100", f"{line} 1000"))


def look_ups(bench):
    """e[word] on 2M×300, beside what it could not do without"""
    make_stores(bench)
    ratios = (bench.value(f"look_ups.py {step} a.zarr") for step in ("first", "later", "many"))
    bench.target("the first word, over a scan of the vocabulary", next(ratios), most=2)
    bench.target("a later word, over reading its chunk", next(ratios), most=1)
    bench.target("10,000 words, over a pass", next(ratios), most=1)


def joint(bench):
    """low-rank alignment of two 2M×300 stores, beside the dense form on a few thousand words"""
    make_stores(bench)
    align, ours = bench.compare(
        ALIGN, "bigalign joint a.zarr b.zarr -o out.zarr --target-output out2.zarr"
    )
    for words in (2000, 4000):
        bench.measure(f"peers.py dense_lra a.zarr b.zarr {words}")
    bench.target("joint over align", ours.seconds / align.seconds, most=4)
    bench.within_memory(ours)


def scale(bench):
    """ten times the words: 100M×16 beside 10M×16"""
    for millions in (10, 100):
        bench.make(f"{millions}a.zarr", f"{millions}b.zarr", rows=millions * MILLION, dims=(16, 16))
    costs = bench.compare(*(f"bigalign align {m}a.zarr {m}b.zarr -o out.zarr" for m in (10, 100)))
    bench.target("100M over 10M", costs[1].seconds / costs[0].seconds, most=11)
    bench.within_memory(*costs)


def limits(bench):
    """thousands of dimensions, other budgets, and start-up"""
    bench.make("wide.zarr", "narrow.zarr", rows=200_000, dims=(3072, 1536))
    bench.within_memory(bench.measure("bigalign align wide.zarr narrow.zarr -o out.zarr"))

    make_stores(bench)
    small, usual, large = bench.compare(f"{ALIGN} --memory 500MB", ALIGN, f"{ALIGN} --memory 4GB")
    bench.within_memory(small, megabytes=500)
    bench.within_memory(usual)
    bench.within_memory(large, megabytes=4000)
    # Runs of one command differ by about a tenth.
    bench.target("1GB's time over 500MB's", usual.seconds / small.seconds, most=1.1)
    bench.target("4GB's time over 1GB's", large.seconds / usual.seconds, most=1.1)
    bench.target("--help, seconds", bench.measure("bigalign --help").seconds, most=0.3)
    bench.target("info, seconds", bench.measure("bigalign info a.zarr").seconds, most=1.5)


_SUITES = (text, dictionary, stores, plain_dask, wide, scale, limits, formats, outliers, ensembles)
_MORE_SUITES = (search, look_ups, joint, nightly, many, many_workers, cluster)
SUITES = {suite.__name__: suite for suite in (*_SUITES, *_MORE_SUITES, distant, distant_workers)}
