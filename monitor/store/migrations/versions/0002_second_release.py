"""From the first release's format to the second's."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _move_the_session_salt()
    _rename_key("runs", "document", "set_print", "eval_set_hash")
    _rename_key("targets", "detector_memory", "bad_spells", "bad_periods")


def _move_the_session_salt() -> None:
    op.create_table(
        "secrets", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.LargeBinary, nullable=False)
    )
    op.execute("INSERT INTO secrets SELECT key, value FROM memo WHERE key = 'session salt'")
    op.execute("DELETE FROM memo WHERE key = 'session salt'")


def _rename_key(table: str, column: str, old: str, new: str) -> None:
    """In a column of JSON. Inside a string the quotes would be escaped, so only the key matches."""
    documents = sa.table(table, sa.column(column))
    op.execute(documents.update().values({column: sa.func.replace(documents.c[column], f'"{old}":', f'"{new}":')}))
