"""Approximate designs: the best weights on the arms, with a proof."""
