"""The mapper of embed.yaml. Its property `model` names a model on the Hugging Face Hub, or a folder with a copy."""

import os
import tempfile
from collections.abc import Iterator
from typing import Any

import onnxruntime
import tokenizers

import kmr

Row = dict[str, Any]

# The model was trained on texts of up to this many tokens.
MAX_TOKENS = 256


def model_file(name: str) -> str:
    model = kmr.property("model", "Xenova/all-MiniLM-L6-v2")
    if os.path.isdir(model):
        return os.path.join(model, name)
    if not os.access(os.path.expanduser("~"), os.W_OK):
        # A pod's user has no home for the Hub's cache. The library reads this variable as it is imported.
        os.environ.setdefault("HF_HOME", os.path.join(tempfile.gettempdir(), "huggingface"))
    import huggingface_hub

    return str(huggingface_hub.hf_hub_download(model, name))


class Embed:
    def __init__(self) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_file(model_file("tokenizer.json"))
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()
        options = onnxruntime.SessionOptions()
        # The other cores have workers of their own.
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model_file("onnx/model.onnx"), options)

    def __call__(self, rows: list[Row]) -> Iterator[Row]:
        texts = self.tokenizer.encode_batch([row["text"] for row in rows])
        inputs = {
            "input_ids": [text.ids for text in texts],
            "attention_mask": [text.attention_mask for text in texts],
            "token_type_ids": [text.type_ids for text in texts],
        }
        (states,) = self.session.run(["last_hidden_state"], inputs)
        for row, text, tokens in zip(rows, texts, states):
            # A text's vector is the mean of its tokens' without the padding, scaled to a length of 1.
            mean = tokens[: sum(text.attention_mask)].mean(axis=0)
            yield {"id": row["id"], "embedding": mean / (mean @ mean) ** 0.5}
