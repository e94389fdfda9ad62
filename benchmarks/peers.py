"""The same jobs as a careful user would script them without bigalign: peers.py PEER PATH..."""

import sys
import warnings

import numpy as np


def shared_rows(source_words, target_words):
    row_of = {word: row for row, word in enumerate(target_words)}
    pairs = [(row, row_of[word]) for row, word in enumerate(source_words) if word in row_of]
    return np.array(pairs).T


def new_store(path, source):
    """With the source's chunks and no compression, as bigalign writes it."""
    import zarr

    output = zarr.open_group(path, mode="w")
    for name in ("vectors", "word"):
        like = source[name]
        output.create_array(
            name,
            shape=like.shape,
            chunks=like.chunks,
            dtype=like.metadata.dtype,
            compressors=like.compressors,
        )
    return output


def open_stores(*paths):
    import zarr

    return [zarr.open_group(path, mode="r") for path in paths]


def numpy(source_path, target_path, output_path):
    from scipy.linalg import orthogonal_procrustes

    source, target = open_stores(source_path, target_path)
    words, b, a = source["word"][:], source["vectors"][:], target["vectors"][:]
    rows, partners = shared_rows(words.tolist(), target["word"][:].tolist())
    rotation, _ = orthogonal_procrustes(b[rows], a[partners], check_finite=False)
    output = new_store(output_path, source)
    output["vectors"][:], output["word"][:] = b @ rotation, words


def dask(source_path, target_path, output_path):
    import dask.array as da
    from threadpoolctl import threadpool_limits

    source, target = open_stores(source_path, target_path)
    words, b, a = (
        source["word"][:],
        da.from_zarr(source["vectors"]),
        da.from_zarr(target["vectors"]),
    )
    rows, partners = shared_rows(words.tolist(), target["word"][:].tolist())
    output = new_store(output_path, source)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        u, _, vt = np.linalg.svd((b[rows].T @ a[partners]).compute())
        da.store(b.map_blocks(np.matmul, u @ vt, dtype=b.dtype), output["vectors"], lock=False)
    output["word"][:] = words


def floor(source_path, target_path, output_path):
    """No alignment: only the reads, products and writes that any would need, on raw chunks, on
    all cores, with no join, gather or checksum."""
    import json
    import os
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path

    from threadpoolctl import threadpool_limits

    rows, dim = json.loads(Path(source_path, "vectors/zarr.json").read_text())["shape"]
    chunks = os.listdir(f"{source_path}/vectors/c")

    def read(store, chunk):
        return np.fromfile(f"{store}/vectors/c/{chunk}/0", np.float32)[:-1].reshape(-1, dim)

    os.mkdir(output_path)
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        cross = sum(pool.map(lambda c: read(source_path, c).T @ read(target_path, c), chunks))
        u, _, vt = np.linalg.svd(cross / rows)
        rotation = u @ vt
        list(
            pool.map(
                lambda c: (read(source_path, c) @ rotation).tofile(f"{output_path}/{c}"), chunks
            )
        )


def polars(source_path, target_path, output_path, dictionary_path=None):
    """The quickest script that we know: isal for gzip, and polars for the numbers."""
    import polars as pl
    from isal import igzip, igzip_threaded
    from scipy.linalg import orthogonal_procrustes

    def load(path):
        with igzip.open(path) as stream:
            _, dim = map(int, stream.readline().split())
            types = {"word": pl.String, **{f"d{n}": pl.Float32 for n in range(dim)}}
            form = {"has_header": False, "separator": " ", "quote_char": None, "schema": types}
            table = pl.read_csv(stream.read(), **form)
        return table["word"], table[:, 1:].to_numpy(order="c")

    (words, source), (target_words, target) = load(source_path), load(target_path)
    if dictionary_path:
        with open(dictionary_path) as file:
            listed = zip(*map(str.split, file), strict=True)
        sides = zip(listed, (words, target_words), strict=True)
        rows, partners = (shared_rows(some, every.to_list())[1] for some, every in sides)
    else:
        rows, partners = shared_rows(words.to_list(), target_words.to_list())
    rotation, _ = orthogonal_procrustes(source[rows], target[partners], check_finite=False)
    with igzip_threaded.open(output_path, "wb", compresslevel=1, threads=2) as output:
        output.write(b"%d %d\n" % source.shape)
        for block in (slice(n, n + 50_000) for n in range(0, len(source), 50_000)):
            table = pl.DataFrame(source[block] @ rotation).insert_column(0, words[block])
            table.write_csv(output, include_header=False, separator=" ", quote_style="never")


def text_floor(source_path):
    """Prints the seconds that two such files in and one out would take, if each step ran at its
    best rate on a block in the cache, on every core, with nothing between the steps."""
    import os
    import timeit

    from isal import igzip
    from threadpoolctl import threadpool_limits

    from bigalign.files.compression import by_name
    from bigalign.kernels.parsing import parse_lines
    from bigalign.kernels.printing import print_lines

    with igzip.open(source_path) as stream:
        rows, dim = map(int, stream.readline().split())
        text = np.frombuffer(b"".join(stream.readline() for _ in range(1000)), np.uint8)
    ends, packed = np.flatnonzero(text == ord("\n")), igzip.compress(text, 3)
    starts, block = np.append(0, ends[:-1] + 1), np.empty((len(ends), dim), np.float32)
    parse_lines(text, starts, ends, block)
    rotation = np.linalg.qr(block[:dim])[0]
    row = text[:0], np.zeros(len(block) + 1, np.int32), block @ rotation, ord(" "), 0
    printed, deflate = print_lines(*row), by_name(".gz")[1].compress_numbers
    steps = (
        (2, lambda: igzip.decompress(packed)),
        (2, lambda: parse_lines(text, starts, ends, block)),
        (2, lambda: block @ rotation),
        (1, lambda: print_lines(*row)),
        (1, lambda: deflate(printed)),
    )
    with threadpool_limits(1):
        seconds = sum(
            times * min(timeit.repeat(step, number=1, repeat=50)) for times, step in steps
        )
    print(seconds * rows / len(block) / os.cpu_count())


def dense_lra(source_path, target_path, count, mu=0.8, dim=50):
    """Only the eigenproblem's size decides its time, so rows pair by position."""
    from scipy.linalg import block_diag, eigh

    identity, blocks = np.eye(int(count)), []
    for store in open_stores(source_path, target_path):
        u, singular, _ = np.linalg.svd(
            store["vectors"][: int(count)].astype(float), full_matrices=False
        )
        residual = identity - (u * np.maximum(1 - singular**-2, 0)) @ u.T
        blocks.append(residual.T @ residual)
    laplacian = np.block([[identity, -identity], [-identity, identity]])
    eigh((1 - mu) * block_diag(*blocks) + 2 * mu * laplacian, subset_by_index=(1, dim))


def load_faiss():
    """Its own OpenBLAS is old, and falls back to SSE on a processor that it doesn't know."""
    import os

    from threadpoolctl import threadpool_info

    for library in threadpool_info():
        if library["internal_api"] == "openblas":  # NumPy's.
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]
    import faiss

    return faiss


def prepare_faiss(store_path, index_path, words_path, queries_path):
    """Untimed: faiss gets its vectors normalised, in its own format, and its queries as rows."""
    import faiss

    (store,) = open_stores(store_path)
    vectors = store["vectors"][:]
    faiss.normalize_L2(vectors)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    faiss.write_index(index, index_path)
    rows = np.random.default_rng(0).choice(len(vectors), 1000, replace=False)
    np.savetxt(words_path, store["word"][:][rows].tolist(), fmt="%s")
    np.save(queries_path, vectors[rows])


def faiss(index_path, queries_path):
    load_faiss().read_index(index_path).search(np.load(queries_path), 11)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
