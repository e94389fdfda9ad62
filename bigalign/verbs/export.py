from dataclasses import replace

from bigalign.arguments.signatures import ExportArgs
from bigalign.fitting.job_map import chosen_map, dual_of
from bigalign.geometry.affine import Solution
from bigalign.job.job import start
from bigalign.maps.exporting import as_onnx, as_safetensors
from bigalign.results.mapping import Map
from bigalign.verbs import verb


@verb(ExportArgs)
def export(args: ExportArgs) -> Map:
    """Write one side of a map as ONNX, safetensors or npz, for a service without bigalign.

    The file does to rows what `apply` does with the same options. That side is returned as a map.
    """
    with start(args, {}, files=[args.output]) as job:
        mapping, (file,) = chosen_map(job, args), job.files
        mapping = dual_of(job, mapping) if args.dual else mapping
        if args.side == "target":
            side = mapping.solution.target
            side = replace(side, matrix=side.dense_matrix(mapping.dim))
            mapping = Map.unfitted(Solution(side))
        assert file is not None
        if args.suffix == ".npz":
            file.write(mapping.to_bytes())
        else:
            serialise = as_onnx if args.suffix == ".onnx" else as_safetensors
            file.write(serialise(mapping.solution.source))
        return mapping
