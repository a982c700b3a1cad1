"""A pool that is parsed straight into a matrix means what it does as lists, and fails alike."""

import io
import json

import numpy as np
import pytest

from app.designs.submissions import Submission, parse
from app.errors import ServiceError
from app.formats.json_pool import parse_with_pool
from app.formats.json_text import parse_json
from solvers.errors import SolverError
from solvers.fields import ParsedVectors
from solvers.requests.design_spec import DesignSpec
from solvers.requests.pools import read_pool
from solvers.validation import validated

SOUND = [
    '{"arms": [[1, -0.0], [1e-3, 18446744073709551615]]}',
    '{"budget": 1e1, "arms": [[1], [2]], "targets": [[1.0]], "criterion": "c"}',
    '{"arms": {"[a]": [1, 2], "\\u00e9": [0.1, 3]}}',
]
VECTORS = [
    *("[1]", "[]", "[1, 2, 3]", "[1, [2]]", "[[1, 2], []]", "[[1], [2]]", "[1, true]", "[1, null]"),
    *('[1, "2"]', '"12"', '""', "12", '{"a": 1, "b": 2}', "null", "[1, NaN]", "[1, 1e999]"),
    *(f"[1, {10**30}]", "[1, 02]", "[1, 2,]"),
]
OTHERS = [
    *(f'{{"arms": [[1, 2], {vector}]}}' for vector in VECTORS),
    *(f'{{"arms": {{"a": [1, 2], "b": {vector}}}}}' for vector in VECTORS),
    *(f'{{"arms": {{"a": {vector}}}}}' for vector in VECTORS),
    *(f'{{"arms": {arms}}}' for arms in ("[]", "{}", "[[]]", "[1]", "3", "[[[1, 2]], [[3, 4]]]")),
    *(f'{{"arms": {{"a": [1], "{name}": [2]}}}}' for name in ("a", "", "n" * 501)),
    '{"arms": [[1]], "arms": [[2]]}',
    '{"arms": [[1]], "existing": {"0": 1, "0": 2}}',
    '{"arms": [[1], [[2]]], "model": "["}',
    '{"arms": [[1], [2]], "model": "linear"}',
    '{"arms": [[1], [2]], "factors": {"a": [1, 2]}}',
    '{"arms": [[1], [2]], "names": true}',
    '{"arms": [[1], [2]]} x',
]


def outcome(read_spec):
    try:
        spec = read_spec()
        pool = read_pool(spec)
    except (ServiceError, SolverError) as error:
        return type(error), str(error)
    return pool.vectors.tolist(), pool.names, spec.model_dump_json(exclude={"arms"})


@pytest.mark.parametrize("text", SOUND + OTHERS, ids=lambda text: text[:60])
def test_the_outcome_is_that_of_lists(text):
    body = text.encode()
    as_lists = outcome(lambda: validated(DesignSpec.model_validate, parse_json(body, "body")))
    assert outcome(lambda: parse(Submission(io.BytesIO(body), "json"), DesignSpec)) == as_lists


@pytest.mark.parametrize("text", SOUND)
def test_sound_vectors_never_become_lists(text):
    assert isinstance(parse_with_pool(text.encode(), "body")["arms"], ParsedVectors)


def test_every_digit_is_kept():
    random = np.random.default_rng(0)
    pool = random.normal(size=(500, 4)) * 10.0 ** random.integers(-300, 300, size=(500, 4))
    body = json.dumps({"arms": pool.tolist()}, indent=1).encode()
    assert np.array_equal(parse_with_pool(body, "body")["arms"].matrix, pool)
