"""Exact designs, which give each arm or setting a whole number of runs.

`exchange` searches a pool of arms, `region_search` a region of factors, and `list_search` a list in
blocks. They share the compiled tabu search that `tabu` runs. `classical` builds textbook designs,
and `proof` proves a design optimal by branch and bound.
"""
