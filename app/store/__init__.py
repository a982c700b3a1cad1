"""Storage of sessions and studies in SQLite or PostgreSQL.

Start with `store.py`, the interface that the services use. A request that touches a session's state
becomes an `Operation`. `writer.py` queues the operations, and `transaction.py` commits many of them
at once. `state.py` and `log.py` turn a session into the rows of `tables.py`.
"""
