"""Email, as text and HTML, over SMTP with a verified certificate."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr

import aiosmtplib
from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.channels.plain import plain_text
from monitor.channels.settings import EmailSettings
from monitor.channels.transport import DEADLINE_SECONDS, trust, unreachable
from monitor.channels.wording import word
from monitor.domain.alerts import DeliveryError, Message
from monitor.domain.digest import digest

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_HINTS = {530: "it wants a login or encryption", 534: "the login was refused", 535: "the login was refused"}
_TEMPLATES = Environment(
    loader=PackageLoader("monitor.channels"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Email:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings

    async def send(self, message: Message) -> None:
        async with self._session() as smtp:
            refused, _ = await smtp.send_message(compose(message, self._settings))
        if refused:
            raise _recipients_refused(((address, reply.code) for address, reply in refused.items()), others_got_it=True)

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
        except aiosmtplib.SMTPResponseException as error:
            hint = f": {_HINTS[error.code]}" if error.code in _HINTS else ""
            raise DeliveryError(f"{server} answered {error.code}{hint}", retryable=error.code < 500) from None
        except (OSError, UnicodeError) as error:
            raise unreachable(f"{server} (security: {security})", error) from None
        except aiosmtplib.SMTPException:
            reason = f"{server} does not offer what was asked for (security: {security}, or the login)"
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
    domain = parseaddr(settings.sender)[1].rpartition("@")[2]
    # A retry keeps its id, so a mailbox can drop the copy. The shared reference threads the mails of one incident.
    thread = f"<{digest(message.incident_id, message.is_test)[:16]}@{domain}>"
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["Subject"] = notice.subject.replace("=?", "= ?")  # or it is decoded as an encoded word, line breaks included
    mail["From"] = settings.sender
    mail["To"] = ", ".join(settings.to)
    mail["Date"] = format_datetime(message.at)
    mail["Auto-Submitted"] = "auto-generated"
    mail["Message-ID"] = f"<{digest(message.key, message.incident_id, message.at.isoformat())}@{domain}>"
    mail["References"] = thread
    mail.set_content(plain_text(notice))
    mail.add_alternative(_TEMPLATES.get_template("email.html").render(notice=notice), subtype="html")
    return mail
