"""Email, as text and HTML, over SMTP with a verified certificate."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from functools import cache
from typing import TYPE_CHECKING

import aiosmtplib

from monitor.channels.plain import plain_text
from monitor.channels.settings import EmailSettings
from monitor.channels.transport import DEADLINE_SECONDS, trust, unreachable
from monitor.channels.wording import word
from monitor.domain.alerts import DeliveryError, Message
from monitor.domain.digest import digest
from monitor.identity.signing import MAIL, Identity, IdentityError

if TYPE_CHECKING:
    from jinja2 import Template

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_HINTS = {530: "it wants a login or encryption"}
_PASSWORD_ADVICE = "the login was refused. Microsoft 365 and Gmail may take no password; set alerts.email.identity"
_MAILBOX_ADVICE = "the login was refused. Check that the identity may send as `username`, and that SMTP is on for it"


@cache
def template(name: str) -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import, and most commands send no mail

    loader = PackageLoader("monitor.channels")
    layout = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return layout.get_template(name)


class Email:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._identity = settings.identity and Identity(settings.identity, MAIL, settings.username)

    async def send(self, message: Message) -> None:
        if refusal := await self.send_to_some(compose(message, self._settings)):
            raise refusal

    async def send_to_some(self, mail: EmailMessage) -> DeliveryError | None:
        """Raises DeliveryError if nobody got it, and gives one if not everybody did."""
        async with self._session() as smtp:
            refused, _ = await smtp.send_message(mail)
        codes = [(address, reply.code) for address, reply in refused.items()]
        return _recipients_refused(codes, others_got_it=True) if codes else None

    async def probe(self) -> None:
        """Connect, encrypt and log in, and send nothing."""
        async with self._session() as smtp:
            await smtp.noop()

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiosmtplib.SMTP]:
        """A server's own words may echo the login, so errors give only its code."""
        settings = self._settings
        security = settings.security or ("tls" if settings.port == _PORTS["tls"] else "starttls")
        port = settings.port or _PORTS[security]
        server = f"The mail server {settings.host}:{port}"
        smtp = aiosmtplib.SMTP(
            hostname=settings.host,
            port=port,
            username=settings.username,
            password=settings.password.get_secret_value() if settings.password else None,
            oauth_token_generator=self._identity.token if self._identity else None,
            use_tls=security == "tls",
            start_tls=security == "starttls",
            tls_context=trust(settings.ca_file),
        )
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                await smtp.connect()
                yield smtp
            with suppress(aiosmtplib.SMTPException, OSError):  # the mail is taken; a retry would only repeat it
                await smtp.quit(timeout=2)
        except aiosmtplib.SMTPRecipientsRefused as error:
            raise _recipients_refused((each.recipient, each.code) for each in error.recipients) from None
        except IdentityError as error:
            raise DeliveryError(f"{error}: check alerts.email.identity", retryable=error.retryable) from None
        except aiosmtplib.SMTPResponseException as error:
            hint = f": {_HINTS[error.code]}" if error.code in _HINTS else ""
            if isinstance(error, aiosmtplib.SMTPAuthenticationError) and error.code >= 500:
                hint = f": {_MAILBOX_ADVICE if self._identity else _PASSWORD_ADVICE}"
            raise DeliveryError(f"{server} answered {error.code}{hint}", retryable=error.code < 500) from None
        except (OSError, UnicodeError) as error:
            raise unreachable(f"{server} (security: {security})", error) from None
        except aiosmtplib.SMTPException as error:
            reason = f"{server} does not offer what was asked for (security: {security}, or the login)"
            if "STARTTLS extension" in error.message:
                reason = f"{server} does not offer STARTTLS. If it is a relay that you trust, set `security: none`"
            raise DeliveryError(reason, retryable=False) from None
        finally:
            smtp.close()


def _recipients_refused(codes: Iterable[tuple[str, int]], *, others_got_it: bool = False) -> DeliveryError:
    refused = dict(codes)
    listed = ", ".join(f"{address} ({code})" for address, code in refused.items())
    reason = f"The mail server refused {listed}" + ("; the other recipients got the message" if others_got_it else "")
    return DeliveryError(reason, retryable=min(refused.values()) < 500)


def compose(message: Message, settings: EmailSettings) -> EmailMessage:
    notice = word(message)
    key = digest(message.key, message.incident_id, message.at.isoformat())
    mail = addressed(settings, notice.subject, message.at, key)
    # The shared reference threads the mails of one incident.
    mail["References"] = _message_id(settings, digest(message.incident_id, message.is_test)[:16])
    mail.set_content(plain_text(notice))
    mail.add_alternative(template("email.html").render(notice=notice), subtype="html")
    return mail


def addressed(settings: EmailSettings, subject: str, at: datetime, key: str) -> EmailMessage:
    """A retry keeps its `key`, and so its id, so that a mailbox can drop the copy."""
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["Subject"] = subject.replace("=?", "= ?")  # or it is decoded as an encoded word, line breaks included
    mail["From"] = settings.sender
    mail["To"] = ", ".join(settings.to)
    mail["Date"] = format_datetime(at)
    mail["Auto-Submitted"] = "auto-generated"
    mail["Message-ID"] = _message_id(settings, key)
    return mail


def _message_id(settings: EmailSettings, key: str) -> str:
    return f"<{key}@{parseaddr(settings.sender)[1].rpartition('@')[2]}>"
