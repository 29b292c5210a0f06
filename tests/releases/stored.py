"""Reading a release's tables, and keeping what Slack showed, for both the recorder and the tests."""

from contextlib import contextmanager

import sqlalchemy as sa

from tests.standins.slack import Message

RENAMED = {f"slack_{subject}": f"chat_{subject}" for subject in ("threads", "inbox", "outbox", "defaults")}
"""Tables that a migration has renamed since some release, with today's names."""
MESSAGE_FIELDS = ("channel", "ts", "user", "text", "blocks", "thread_ts", "subtype", "metadata")


@contextmanager
def open_tables(world):
    """A transaction, and the tables by today's names, whichever release's they are."""
    if world.postgres:
        url = world.postgres.url().replace("postgresql:", "postgresql+psycopg:")
    else:
        url = f"sqlite:///{world.service.data / 'threadsmith.db'}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        (metadata := sa.MetaData()).reflect(connection)
        yield connection, {RENAMED.get(name, name): table for name, table in metadata.tables.items()}


def read_rows(world):
    """By table, then by primary key."""
    with open_tables(world) as (connection, tables):
        return {
            name: {
                tuple(row[column.name] for column in table.primary_key): dict(row)
                for row in connection.execute(table.select()).mappings()
            }
            for name, table in tables.items()
        }


def dump_slack(slack):
    messages = [
        {name: getattr(message, name) for name in MESSAGE_FIELDS} | {"reactions": sorted(message.reactions)}
        for history in slack.history.values()
        for message in history.values()
    ]
    return {"last_id": slack.new_id(""), "messages": messages}


def load_slack(slack, dumped):
    for fields in dumped["messages"]:
        message = Message(**fields | {"reactions": set(fields["reactions"])})
        slack.history[message.channel][message.ts] = message
        slack.revise(message)
    # Slack never gives an id twice, and the service would take the second for a repeated delivery.
    while slack.new_id("") < dumped["last_id"]:
        pass
