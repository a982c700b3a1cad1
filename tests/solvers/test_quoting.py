"""Users' text in messages."""

import pytest

from solvers.quoting import quoted


@pytest.mark.parametrize("name", ["👩‍🍳 Baked", "10\xa0% off", "it's", "a\\b", "نمی‌دانم"])
def test_text_is_shown_as_typed(name):
    assert quoted(name) == f"'{name}'"


def test_control_characters_stay_text():
    assert quoted("a\nb\x1b[0m\u202e\ud800") == r"'a\nb\x1b[0m\u202e\ud800'"
    assert quoted(1.5) == "1.5"
