"""Telling a pooler in transaction mode, behind which a session's locks and prepared statements do not hold."""

from typing import Any

from sqlalchemy import Engine, func, select

_SESSION = select(func.pg_backend_pid())
_TRIES = 3  # a busy pooler may happen to hand the same session back


def shares_sessions(engine: Engine) -> bool:
    with engine.connect() as first:
        session = first.scalar(_SESSION)
        first.rollback()
        driver: Any = first.connection.driver_connection
        # The server tells a client its process id on connecting, and a pooler makes one up.
        if session == driver.info.backend_pid:
            return False
        with engine.connect() as second:
            for _ in range(_TRIES):
                # The second's transaction stays open, so the first cannot have that session back if it was taken.
                if second.scalar(_SESSION) == session or first.scalar(_SESSION) != session:
                    return True
                first.rollback()
                second.rollback()
    return False
