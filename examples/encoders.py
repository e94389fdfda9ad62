"""Running a Hugging Face encoder over sentences."""

import torch
from transformers import AutoModel, AutoTokenizer


def encode(name, sentences):
    """For each batch: its tokens, the last layer's vectors, and which of them aren't padding."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    for start in range(0, len(sentences), 32):
        batch = tokenizer(
            sentences[start : start + 32], padding=True, truncation=True, return_tensors="pt"
        )
        with torch.inference_mode():
            states = model(**batch).last_hidden_state.numpy()
        mask = batch["attention_mask"].numpy().astype(bool)
        yield (
            tokenizer.convert_ids_to_tokens(batch["input_ids"].numpy()[mask].tolist()),
            states,
            mask,
        )
