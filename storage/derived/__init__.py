"""What is worked out from other rows, so that lists, search and Insights needn't read every session.

Any change to a session sets its `is_stale`, and `core.search.indexer` catches up later.
Backups leave these tables out: with them empty and every session stale, all is made again.
"""
