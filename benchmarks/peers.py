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


def gensim(source_path, target_path, output_path):
    from gensim.models import KeyedVectors
    from scipy.linalg import orthogonal_procrustes

    source, target = map(KeyedVectors.load_word2vec_format, (source_path, target_path))
    rows, partners = shared_rows(source.index_to_key, target.index_to_key)
    rotation, _ = orthogonal_procrustes(
        source.vectors[rows], target.vectors[partners], check_finite=False
    )
    source.vectors = source.vectors @ rotation
    source.save_word2vec_format(output_path)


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
    import faiss

    faiss.read_index(index_path).search(np.load(queries_path), 11)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
