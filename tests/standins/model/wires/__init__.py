"""A module for each protocol.

Each has `PATH`, `STREAM_ERROR`, `key(headers)`, `error_body(error)`, `parse(body)`, and
`events(answer, body, serial)`, which returns a reply's content and, apart from it, the events that end it.
"""
