"""Handing one message to a webhook, a mail server or a command. Errors never name the target."""

import ipaddress
import logging
import smtplib
import ssl
import subprocess
import threading
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime
from functools import cache
from typing import Any

from rainahead.live.config import Channel, Config, Smtp
from rainahead.live.messages import Message, as_cap

TIMEOUT_S = 20
THREAD_NAME = "rainahead-delivery"
# These refuse the message itself, so trying on would only hold up the next one.
_FINAL_STATUSES = (400, 413, 415, 422)


class DeliveryError(Exception):
    def __init__(self, reason: str, *, is_final: bool = False) -> None:
        super().__init__(reason)
        self.is_final = is_final


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def send(channel: Channel, message: Message, config: Config) -> None:
    target = [word.get_secret_value() for word in channel.target]
    try:
        {"webhook": _post, "email": _mail, "command": _run}[channel.kind](target, message, config)
    except DeliveryError:
        raise
    except smtplib.SMTPResponseException as error:
        raise DeliveryError(f"the mail server answered {error.smtp_code}") from None
    except Exception as error:  # the text of a library's error may hold the address, and so a key
        raise DeliveryError(getattr(error, "strerror", None) or type(error).__name__) from None


@cache
def _client() -> Any:
    import httpx

    # httpx logs each address in full.
    for name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
        logging.getLogger(name).addFilter(
            lambda _: not threading.current_thread().name.startswith(THREAD_NAME)
        )
    return httpx.Client(timeout=TIMEOUT_S, limits=httpx.Limits(max_keepalive_connections=0))


def _post(target: list[str], message: Message, config: Config) -> None:
    # Chat services show `text`.
    body = message.model_dump() | {"text": f"{message.headline}\n{message.description}"}
    with _client().stream(
        "POST", target[0], json=body, headers={"Idempotency-Key": message.identifier}
    ) as reply:
        if not reply.is_success:
            raise DeliveryError(
                f"it answered {reply.status_code}", is_final=reply.status_code in _FINAL_STATUSES
            )


def _mail(target: list[str], message: Message, config: Config) -> None:
    smtp, mail = config.smtp, EmailMessage()
    mail["From"] = smtp.sender or (message.sender if "@" in message.sender else "rainahead@localhost")
    mail["To"], mail["Subject"] = target[0], message.headline
    mail["Date"] = format_datetime(datetime.fromisoformat(message.sent))
    mail["Message-ID"] = f"<{message.identifier}@rainahead>"
    if message.references:
        mail["References"] = " ".join(
            f"<{earlier.split(',')[1]}@rainahead>" for earlier in message.references
        )
    mail.set_content(f"{message.headline}\n\n{message.description}\n\nIdentifier: {message.identifier}\n")
    mail.add_attachment(as_cap(message), "application", "cap+xml", filename=f"{message.identifier}.xml")
    security = _security(smtp)
    if security == "tls":
        server: smtplib.SMTP = smtplib.SMTP_SSL(
            smtp.host, smtp.port or 465, timeout=TIMEOUT_S, context=ssl.create_default_context()
        )
    else:
        server = smtplib.SMTP(smtp.host, smtp.port or (25 if security == "none" else 587), timeout=TIMEOUT_S)
    with server:
        if security == "starttls":
            server.starttls(context=ssl.create_default_context())
        if smtp.user:
            server.login(
                smtp.user.get_secret_value(), smtp.password.get_secret_value() if smtp.password else ""
            )
        server.send_message(mail)


def _security(smtp: Smtp) -> str:
    return smtp.security or ("tls" if smtp.port == 465 else "none" if is_loopback(smtp.host) else "starttls")


def _run(target: list[str], message: Message, config: Config) -> None:
    done = subprocess.run(
        target,
        input=f"{message.model_dump_json()}\n".encode(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=config.folder,
        timeout=TIMEOUT_S,
        check=False,
    )
    if done.returncode:
        raise DeliveryError(f"it ended with status {done.returncode}")
