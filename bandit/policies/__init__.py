"""Bandit policies: the rules that choose which arm to serve. `registry` lists them."""
