"""Converting a transformers model to quantised ONNX. It runs as a subprocess, so the caller never imports torch."""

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

_MAX_RELATIVE_POSITION = 80
_MODEL_CLASSES = {
    "embed": AutoModel,
    "classify": AutoModelForSequenceClassification,
    "span": AutoModelForQuestionAnswering,
    "write": AutoModelForSeq2SeqLM,
}


class _ExportWrapper(torch.nn.Module):
    """A part of a model with plain tensor inputs. It needs no attention mask, since it reads one unpadded text."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


class _WholeModel(_ExportWrapper):
    def forward(self, input_ids: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        output = self.model(input_ids=input_ids, token_type_ids=token_type_ids)
        if "start_logits" in output:
            return torch.stack([output.start_logits, output.end_logits], 1)
        return output[0]


class _Seq2SeqEncoder(_ExportWrapper):
    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.model.get_encoder()(input_ids=input_ids)[0]


class _Seq2SeqDecoder(_ExportWrapper):
    """`written` is the decoder's ids and `read` is the encoder's output. Converted files use these input names."""

    def forward(self, written: torch.Tensor, read: torch.Tensor) -> Any:
        return self.model(encoder_outputs=(read,), decoder_input_ids=written, use_cache=False).logits[:, -1]


def _trim_relative_positions(model: Any) -> None:
    """Keep only the nearest of DeBERTa's 512 relative positions.

    Scoring all of them is a third of its work on two short questions. Nothing changes for tokens that are up to
    `_MAX_RELATIVE_POSITION` apart.
    """
    encoder = model.base_model.encoder
    middle = encoder.rel_embeddings.num_embeddings // 2
    nearest = encoder.rel_embeddings.weight[middle - _MAX_RELATIVE_POSITION : middle + _MAX_RELATIVE_POSITION]
    encoder.rel_embeddings = torch.nn.Embedding.from_pretrained(nearest.clone())
    for module in (encoder, *(layer.attention.self for layer in encoder.layer)):
        module.position_buckets = -1
        module.max_relative_positions = _MAX_RELATIVE_POSITION
        module.pos_ebd_size = _MAX_RELATIVE_POSITION


def _export_quantised(
    module: Any, example: tuple[Any, ...], dynamic_shapes: Any, file: Path, unquantised_shape: list[int] | None = None
) -> None:
    """Export a module to `file` with int8 weights. Weights of the shape `unquantised_shape` stay in float32."""
    with tempfile.TemporaryDirectory() as scratch:
        full_precision = Path(scratch, "full.onnx")
        program = torch.onnx.export(module.eval(), example, dynamic_shapes=dynamic_shapes)
        if program is None:
            raise RuntimeError("the exporter returned no program")
        program.save(full_precision)
        # Constants are folded first, because the quantiser skips a weight that still sits behind a Transpose.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        onnxruntime.InferenceSession(str(full_precision), options, ["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
        del folded.graph.value_info[:]  # The quantiser transposes weights, and would fail on their recorded shapes.
        # No int8 kernel takes weights of more than two dimensions.
        unquantised = {
            weight.name
            for weight in folded.graph.initializer
            if len(weight.dims) > 2 or weight.dims == unquantised_shape
        }
        # Seven-bit weights cannot overflow on processors without VNNI, so every processor gives the same sums.
        quantize_dynamic(
            folded,
            file,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=[node.name for node in folded.graph.node if unquantised.intersection(node.input)],
        )


def convert(source: Path, task: str, target: Path) -> None:
    """Write model.onnx, tokenizer.json and config.json to the folder `target`.

    `task` is "embed", "classify", "span" or "write". The last is for an encoder-decoder, and adds decoder.onnx.
    """
    model = _MODEL_CLASSES[task].from_pretrained(
        source, attn_implementation="eager", dtype=torch.float32, trust_remote_code=False
    )
    config = model.config
    if getattr(config, "position_buckets", 0) >= 2 * _MAX_RELATIVE_POSITION:
        _trim_relative_positions(model)
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    ids = tokenizer("A short example to trace the model with.", return_tensors="pt").input_ids
    input_axes = {1: torch.export.Dim("length", max=getattr(config, "max_position_embeddings", 4096) - 2)}
    if task == "write":
        # T5 feeds values in the thousands into the last matrix of each block, which eight bits cannot hold.
        last_matrix = [config.d_ff, config.d_model]
        _export_quantised(_Seq2SeqEncoder(model), (ids,), (input_axes,), target / "model.onnx", last_matrix)
        example = (ids[:, :3].clone(), torch.zeros(*ids.shape, config.d_model))
        axes = ({1: torch.export.Dim("written", max=256)}, input_axes)
        _export_quantised(_Seq2SeqDecoder(model), example, axes, target / "decoder.onnx", last_matrix)
    else:
        example = (ids, torch.zeros_like(ids))
        _export_quantised(_WholeModel(model), example, (input_axes, input_axes), target / "model.onnx")
    tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    config.to_json_file(target / "config.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
