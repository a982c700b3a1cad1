"""The column headings that are recognised, and how headings are compared.

A known heading may settle a column's role, but an unknown one must never change an answer. So mend
a misread table with a test of its data, and not by adding a word here.
"""

import re
import unicodedata
from typing import Literal

RUN, BLOCK, ARM, VARIANCE, REWARD = "run", "block", "arm", "noise_variance", "reward"
SUBJECT = "subject"
"""The columns of our own run sheets."""

Kind = Literal[
    "names", "id", "counter", "remarks", "bookkeeping", "block", "batch", "time", "order",
    "unit", "count", "visits", "conversions", "rate", "amount", "variance",
    "standard_deviation", "sum_squares", "metric", "mean", "probability",
]  # fmt: skip

# Each is matched against a heading's words, in lower case and one space apart.
_KNOWN: dict[Kind, str] = {
    "names": "|arm|name|id|index|label|unnamed 0",
    "id": "(.* )?id",
    "counter": "run|row|obs|sample|trial|test|exp|experiment|versuch|lot|n°|(run|std) ?order"
    "|.*#|(.* )?(nr|no|number)",
    "remarks": "(remark|note|comment|description)s?",
    "bookkeeping": "center ?pt|pt ?type|pattern",  # of Minitab and JMP
    "block": r"(blocks?|blk|whole ?plots?|wp|date|datum) ?\d?",
    "batch": "(plot|batch|rep(licate)?)(s| id)?",
    "time": "date|day|week|period",
    "order": "run( ?(order|nr|no|number|#))?|order|sequence",
    "unit": "unit|(user|visitor|customer|client) ?(id)?|uid",
    "count": r"count|n|(\w+ )?(visitors|users|units|participants|exposures|trials)",
    "visits": "(page ?)?views|visits|sessions|impressions|sent",  # one unit may have a few
    "conversions": "reward|sum|conversions|clicks",
    "rate": "(.* )?rate",
    "amount": "(.* )?revenue( .*)?",
    "mean": "(.* )?(mean|average|avg)( .*)?",
    "variance": "var(iance)?",
    "standard_deviation": "sd|std|std? ?dev|standard deviation",
    "sum_squares": "sum squares",
    "metric": "metric",
    "probability": "(.* )?(probability|propensity)( .*)?",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KNOWN.items()}


def loose(text: str) -> str:
    """Normalise text for comparison, ignoring letter case, spacing and Unicode character width."""
    return " ".join(unicodedata.normalize("NFKC", without_nul(text)).casefold().split())


def without_nul(text: str) -> str:
    """Replace each NUL character, which a CSV file cannot hold, with the replacement character."""
    return text.replace("\0", "\ufffd")


def is_headed(heading: str, *kinds: Kind) -> bool:
    """Return whether a column's heading is a recognised one of any of these kinds, such as "id".

    Letter case and punctuation are ignored, so `SampleID` is read as `sample id`.
    """
    words = re.sub(r"[\s_.:-]+", " ", loose(re.sub("(?<=[a-z])(?=I[dD]$)", " ", heading))).strip()
    return any(_PATTERNS[kind].fullmatch(words) for kind in kinds)
