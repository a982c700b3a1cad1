"""Parses `multipart/form-data` bodies, with which a request can send more than one file."""

import io
import math
import shutil
from typing import BinaryIO, cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, create_form_parser

from app.errors import InvalidRequest
from solvers.validation import first_repeat

MEDIA_TYPE = "multipart/form-data"

_MAX_PARTS = 100


def read_form(body: BinaryIO, content_type: str) -> tuple[dict[str, str], dict[str, BinaryIO]]:
    """Parse a multipart form, and return its text fields and its files, each by name."""
    parts: list[Field | File] = []
    # In memory, because a worker that is killed would leave temporary files behind.
    config = {"MAX_MEMORY_FILE_SIZE": math.inf, "MAX_FIELDS": _MAX_PARTS}
    body.seek(0)
    try:
        headers = {"Content-Type": content_type.encode()}
        parser = create_form_parser(headers, parts.append, parts.append, config)
        shutil.copyfileobj(body, parser)
        parser.finalize()
        names = [(part.field_name or b"").decode() for part in parts]
        named = list(zip(names, parts, strict=True))
        texts = {name: (p.value or b"").decode() for name, p in named if isinstance(p, Field)}
    except (FormParserError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"body: not a valid form ({str(error)[:80]}).") from None
    if repeated := first_repeat(names):
        raise InvalidRequest(f"{repeated[:80]}: it appears twice in the form.")
    files = {name: cast(io.BytesIO, p.file_object) for name, p in named if isinstance(p, File)}
    return texts, dict(files)
