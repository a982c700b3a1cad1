"""The rules that choose arms. `registry` lists them."""
