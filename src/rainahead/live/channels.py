"""Handing one message to a webhook, a mail server, a command or Apprise. Errors never name the target."""

import ipaddress
import json
import logging
import math
import os
import re
import signal
import smtplib
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime, parsedate_to_datetime
from functools import cache
from typing import Any

from rainahead.live.config import Channel, Config, Smtp
from rainahead.live.messages import Message, as_cap

TIMEOUT_S = 20
_POLL_S = 0.1
_THREAD_NAME = "rainahead-delivery"
# These refuse the message itself, so trying on would only hold up the next one.
_REFUSALS, _TRIES_IF_REFUSED = (400, 413, 415, 422), 3
_APPRISE = """
import json, sys, apprise
given = json.load(sys.stdin)
sys.exit(0 if apprise.Apprise(given.pop("url")).notify(**given, body_format="text") else 1)
"""


class DeliveryError(Exception):
    def __init__(self, reason: str, *, most_tries: float = math.inf, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.most_tries, self.retry_after_s = most_tries, retry_after_s


class _Attempt:
    """What one try has opened. A library's timeout holds for each byte, so another thread has to end it."""

    def __init__(self) -> None:
        self._endings: list[Callable[[], None]] = []
        self._is_over = False

    def at_end(self, ending: Callable[[], None]) -> None:
        self._endings.append(ending)
        if self._is_over:
            self.end()

    def hold(self, connection: Any) -> None:
        # A copy stays valid when TLS takes the socket over.
        copy = socket.fromfd(connection.fileno(), connection.family, socket.SOCK_STREAM)

        def hang_up() -> None:
            with copy:
                copy.shutdown(socket.SHUT_RDWR)

        self.at_end(hang_up)

    def end(self) -> None:
        self._is_over = True
        while self._endings:
            with suppress(OSError, IndexError):
                self._endings.pop()()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def send(channel: Channel, message: Message, config: Config, abort: threading.Event | None = None) -> None:
    """Ends within `TIMEOUT_S` whatever the other side does, and sooner if `abort` is set."""
    deliver = {"webhook": _post, "email": _mail, "command": _command, "notify": _notify}[channel.kind]
    target, attempt = [word.get_secret_value() for word in channel.target], _Attempt()
    outcome: Future[DeliveryError | None] = Future()

    def work() -> None:
        try:
            deliver(target, message, config, attempt)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_result(_without_secrets(error))

    threading.Thread(target=work, name=_THREAD_NAME, daemon=True).start()
    deadline = time.monotonic() + TIMEOUT_S
    try:
        while not wait([outcome], _POLL_S).done:
            if abort and abort.is_set():
                raise DeliveryError("the watch ended before it answered")
            if time.monotonic() > deadline:
                raise DeliveryError(f"it took more than {TIMEOUT_S:g} s")
    finally:
        attempt.end()
    if failure := outcome.result():
        raise failure


def _without_secrets(error: Exception) -> DeliveryError:
    """The text of a library's error may hold the address, and so a key."""
    if isinstance(error, DeliveryError):
        return error
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code = max(code for code, _ in error.recipients.values())
    elif isinstance(error, smtplib.SMTPResponseException):
        code = error.smtp_code
    else:
        return DeliveryError(getattr(error, "strerror", None) or type(error).__name__)
    return DeliveryError(f"the mail server answered {code}", most_tries=1 if code >= 500 else math.inf)


@cache
def _client() -> Any:
    import httpx

    # httpx logs each address in full.
    for name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
        logging.getLogger(name).addFilter(
            lambda _: not threading.current_thread().name.startswith(_THREAD_NAME)
        )
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx.Client(timeout=TIMEOUT_S, limits=limits)


def _post(target: list[str], message: Message, config: Config, attempt: _Attempt) -> None:
    def trace(event: str, about: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            attempt.hold(about["return_value"].get_extra_info("socket"))

    # Slack shows `text`.
    body = message.model_dump() | {"text": _for_chat(f"{message.headline}\n{message.description}")}
    headers = {"Idempotency-Key": message.identifier}
    with _client().stream(
        "POST", target[0], json=body, headers=headers, extensions={"trace": trace}
    ) as reply:
        if not reply.is_success:
            raise DeliveryError(
                f"it answered {reply.status_code}",
                most_tries=_TRIES_IF_REFUSED if reply.status_code in _REFUSALS else math.inf,
                retry_after_s=_seconds_until(reply.headers.get("Retry-After", "")),
            )


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _for_chat(text: str) -> str:
    """A space of no width keeps a name like @everyone or <!channel> from calling anyone."""
    return re.sub(r"([@<])(?=\S)", "\\1\u200b", text)


def _mail(target: list[str], message: Message, config: Config, attempt: _Attempt) -> None:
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
    kind: Any = smtplib.SMTP_SSL if security == "tls" else smtplib.SMTP

    class Server(kind):
        def getreply(self) -> Any:
            attempt.hold(self.sock)  # the greeting is read before the constructor returns
            return super().getreply()

    encryption = {"context": ssl.create_default_context()} if security == "tls" else {}
    port = smtp.port or {"tls": 465, "starttls": 587, "none": 25}[security]
    server = Server(smtp.host, port, timeout=TIMEOUT_S, **encryption)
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


def _command(target: list[str], message: Message, config: Config, attempt: _Attempt) -> None:
    if status := _run(target, message.model_dump_json(), config, attempt):
        raise DeliveryError(f"it ended with status {status}")


def _notify(target: list[str], message: Message, config: Config, attempt: _Attempt) -> None:
    """Apprise gets a process of its own, which can be ended and whose log goes nowhere."""
    given = {
        "url": target,
        "title": _for_chat(message.headline),
        "body": _for_chat(message.description),
        "notify_type": "info" if message.type == "all-clear" else "warning",
    }
    if _run([sys.executable, "-P", "-c", _APPRISE], json.dumps(given), config, attempt):
        raise DeliveryError("Apprise could not send it")


def _run(words: list[str], text: str, config: Config, attempt: _Attempt) -> int:
    process = subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=config.folder,
        start_new_session=True,
    )

    def kill() -> None:
        if sys.platform == "win32":
            process.kill()
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)  # with the programs that a script has started

    attempt.at_end(kill)
    process.communicate(f"{text}\n".encode())
    return process.returncode
