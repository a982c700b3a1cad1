"""Time designs on 20,000 real sentence embeddings.

uv run --with onnxruntime,huggingface-hub --with 'tokenizers<1' python -m benchmarks.embeddings

The sentences come from the docstrings of NumPy, SciPy and scikit-learn. The embedding model is
downloaded from Hugging Face.
"""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer

from benchmarks.wide_pools import show_passes, timed
from solvers.numerics.arrays import Floats
from solvers.problem import DesignProblem
from solvers.solve import solve_design

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX
SENTENCES = 20_000


def sentences() -> list[str]:
    found: dict[str, None] = {}
    for library in ("numpy", "scipy", "sklearn"):
        for file in sorted(Path(find_spec(library).origin).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found |= dict.fromkeys(re.findall(r"[A-Z][a-z]+(?: [\w,'`-]+){5,25}\.", text))
    return list(found)[:SENTENCES]


def embed(texts: list[str]) -> Floats:
    """Embed each text as the mean of its tokens, scaled to length 1, as the model's card says."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    means = []
    for text in texts:
        encoded = tokenizer.encode(text)
        ids = np.array([encoded.ids[: sum(encoded.attention_mask)]], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        means.append(session.run(None, inputs)[0][0].mean(axis=0))
    vectors = np.array(means)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(float)


if __name__ == "__main__":
    arms = embed(sentences())
    with threadpool_limits(1):
        show_passes(f"{len(arms):,} sentences × {arms.shape[1]}", arms, "DAI", "none")
        problem = DesignProblem(arms, budget=500, rounding="exact", max_pulls=1)
        result, taken = timed(lambda: solve_design(problem))
        print(f"500 of them: {taken:.1f} s, efficiency ≥ {result.allocation.efficiency:.3f}")
