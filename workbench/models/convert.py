"""Convert a transformers model to quantised ONNX. Run as a program, so that torch stays out of the caller."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import (
    AutoModel,
    AutoModelForQuestionAnswering,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

_REACH = 80
_KINDS = {
    "embed": AutoModel,
    "classify": AutoModelForSequenceClassification,
    "span": AutoModelForQuestionAnswering,
    "write": AutoModelForSeq2SeqLM,
}


class _IdsOnly(torch.nn.Module):
    """One unpadded text at a time needs no attention mask."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        output = self.model(input_ids=input_ids, token_type_ids=token_type_ids)
        return torch.stack([output.start_logits, output.end_logits], 1) if "start_logits" in output else output[0]


def _shorten_positions(model: Any) -> None:
    """DeBERTa scores every token against 512 relative positions, a third of its work on two short questions.
    Keeping the nearest ones changes nothing for tokens up to `_REACH` apart."""
    encoder = model.base_model.encoder
    middle = encoder.rel_embeddings.num_embeddings // 2
    encoder.rel_embeddings = torch.nn.Embedding.from_pretrained(
        encoder.rel_embeddings.weight[middle - _REACH : middle + _REACH].clone()
    )
    for part in (encoder, *(layer.attention.self for layer in encoder.layer)):
        part.position_buckets, part.max_relative_positions, part.pos_ebd_size = -1, _REACH, _REACH


class _Encoding(_IdsOnly):
    def forward(self, input_ids: torch.Tensor) -> Any:  # type: ignore[override]
        return self.model.get_encoder()(input_ids=input_ids)[0]


class _Decoding(_IdsOnly):
    def forward(self, written: torch.Tensor, read: torch.Tensor) -> Any:
        return self.model(encoder_outputs=(read,), decoder_input_ids=written, use_cache=False).logits[:, -1]


def _quantise(module: Any, example: tuple[Any, ...], shapes: Any, file: Path, spared: list[int] | None = None) -> None:
    """Weights of the shape `spared` stay as they are."""
    with tempfile.TemporaryDirectory() as scratch:
        full = Path(scratch, "full.onnx")
        program = torch.onnx.export(module.eval(), example, dynamic_shapes=shapes)
        if program is None:
            raise RuntimeError("the exporter returned no program")
        program.save(full)
        # Fold constants first: the quantiser passes over a weight that still sits behind a Transpose.
        folding = onnxruntime.SessionOptions()
        folding.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        folding.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        onnxruntime.InferenceSession(str(full), folding, ["CPUExecutionProvider"])
        graph = onnx.load(folding.optimized_model_filepath)
        del graph.graph.value_info[:]  # the quantiser transposes weights, then trips over their recorded shapes
        # No int8 kernel takes stacked weights.
        exact = {weight.name for weight in graph.graph.initializer if len(weight.dims) > 2 or weight.dims == spared}
        # Seven-bit weights cannot overflow on processors without VNNI, so every processor gives the same sums.
        quantize_dynamic(
            graph,
            file,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=[node.name for node in graph.graph.node if exact.intersection(node.input)],
        )


def convert(source: Path, task: str, target: Path) -> None:
    """Write model.onnx, tokenizer.json and config.json. `task` is a key of `_KINDS`; "write" adds decoder.onnx."""
    model = _KINDS[task].from_pretrained(
        source, attn_implementation="eager", dtype=torch.float32, trust_remote_code=False
    )
    if getattr(model.config, "position_buckets", 0) >= 2 * _REACH:
        _shorten_positions(model)
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    ids = tokenizer("A short example to trace the model with.", return_tensors="pt").input_ids
    length = {1: torch.export.Dim("length", max=getattr(model.config, "max_position_embeddings", 4096) - 2)}
    if task == "write":
        # T5 feeds values in the thousands into the last matrix of each block, which eight bits cannot hold.
        spared, read = [model.config.d_ff, model.config.d_model], torch.zeros(*ids.shape, model.config.d_model)
        _quantise(_Encoding(model), (ids,), (length,), target / "model.onnx", spared)
        shapes = {1: torch.export.Dim("written", max=256)}, length
        _quantise(_Decoding(model), (ids[:, :3].clone(), read), shapes, target / "decoder.onnx", spared)
    else:
        _quantise(_IdsOnly(model), (ids, ids * 0), (length, length), target / "model.onnx")
    tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    model.config.to_json_file(target / "config.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
