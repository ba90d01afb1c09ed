"""One `claude -p` call that has no tools, hooks, memory or attachments, and leaves no transcript."""

import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from memsync import programs
from memsync.claude.settings import settings_in_force
from memsync.notes.secrets import blank_secrets

TIMEOUT_SECONDS = 300
# Providers come and go, so every switch counts but those known to choose something else.
_BILLED = re.compile(
    r"CLAUDE_CODE_USE_(?!POWERSHELL_TOOL|NATIVE_FILE_SEARCH|COWORK_PLUGINS|CCR_V2)\w+|ANTHROPIC_(?:AUTH_TOKEN|API_KEY)"
)
_LOGIN = re.compile(r"CLAUDE_CONFIG_DIR|CLAUDE_CODE_OAUTH_TOKEN|ANTHROPIC_\w+")
_OFF = ("", "0", "false", "no", "off", "none")
_ISOLATION = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands")
# Without the first, `@path` in a prompt sends that file. Without the second, a refusal is retried for three minutes.
_ENVIRONMENT = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_MAX_RETRIES": "2"}
_LOGGED_OUT = re.compile(r"(?i)not logged in|/login|invalid api key|failed to authenticate")
_AGAIN = "The next `memsync garden` tries again."
_SHOWN = 200

# "setup": no call can work until the person acts. "outage": the service is busy or out of reach.
# "budget": the call cost more than it was allowed. "request": what was sent may be the cause.
Blame = Literal["setup", "outage", "budget", "request"]


class Failure(NamedTuple):
    """Why a call gave no answer."""

    blame: Blame
    cause: str
    remedy: str = _AGAIN


class Reply(NamedTuple):
    """The object that the model gave, or why there is none. A call that fails can still cost."""

    answer: dict[str, Any] | Failure
    cost_usd: float = 0.0


class Question(NamedTuple):
    """`role` is an argument, and on Windows those pass through cmd.exe: keep it to one line of plain words."""

    role: str
    prompt: str
    schema: Mapping[str, object]
    model: str
    budget_usd: float


def without_login(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment without what chooses an account or a provider, so that a config directory's own counts."""
    return {name: value for name, value in environ.items() if not (_BILLED.fullmatch(name) or _LOGIN.fullmatch(name))}


def billed_credentials(environ: Mapping[str, str], claude_dir: str) -> list[str]:
    """The names of the settings that make Claude Code pay by use instead of through a subscription."""
    path = os.path.join(claude_dir, "settings.json")
    settings = settings_in_force(path)
    configured = settings.get("env", {})
    names = [
        f"{name} in {path}" if name in configured else name
        for name, value in sorted({**environ, **configured}.items())
        if _BILLED.fullmatch(name) and str(value).lower() not in _OFF
    ]
    return [*names, f"apiKeyHelper in {path}"] if settings.get("apiKeyHelper") else names


def ask(question: Question, environ: Mapping[str, str], directory: str) -> Reply:
    """Run the `claude` on an environment's PATH, in a directory."""
    program = programs.find_program("claude", environ)
    if program is None:
        remedy = "Install Claude Code, or put its folder on the PATH, then run `memsync garden`."
        return Reply(Failure("setup", "there is no `claude` on the PATH", remedy))
    command = [program, "-p", *_ISOLATION, "--no-session-persistence", "--model", question.model]
    command += ["--system-prompt", question.role, "--output-format", "json"]
    command += ["--json-schema", json.dumps(question.schema, separators=(",", ":"))]
    command += ["--max-budget-usd", f"{question.budget_usd:.6f}".rstrip("0").rstrip(".")]
    # With CLAUDECODE set, some releases refuse to start inside another conversation's shell.
    environment = {name: value for name, value in environ.items() if name != "CLAUDECODE"} | _ENVIRONMENT
    prompt = question.prompt.encode(errors="replace")
    answer = programs.run(command, environment, prompt, TIMEOUT_SECONDS, cwd=directory)
    if answer.code == programs.TIMED_OUT:
        return Reply(Failure("request", f"the model gave no answer in {TIMEOUT_SECONDS} s"))
    # Also from `env` or a shell, when a wrapper's program, such as `node`, is not on the PATH.
    if answer.code in (programs.NOT_STARTED, programs.NOT_FOUND) and _result_in(answer.output) is None:
        remedy = "Check that `claude --version` works, then run `memsync garden`."
        return Reply(Failure("setup", f"{program} cannot be started ({_shown(answer.errors)})", remedy))
    return read_reply(answer.output, answer.errors.encode())


def _shown(message: str) -> str:
    return " ".join(blank_secrets(message).split())[:_SHOWN].rstrip(".") or "it gave no reason"


def read_reply(stdout: bytes, stderr: bytes) -> Reply:
    """What a finished call printed. Neither its exit code nor its `subtype` tells success from failure."""
    result = _result_in(stdout)
    if result is None:
        return Reply(_failure({}, (stderr or stdout).decode(errors="replace")))
    cost = result.get("total_cost_usd")
    cost = float(cost) if isinstance(cost, int | float) and 0 < cost < math.inf else 0.0
    if result.get("is_error"):
        return Reply(_failure(result, str(result.get("result") or result.get("errors") or "")), cost)
    answer = result.get("structured_output")
    return Reply(answer if isinstance(answer, dict) else Failure("request", "the model answered in prose"), cost)


def _result_in(stdout: bytes) -> dict[str, Any] | None:
    # A wrapper script may print something first. With `verbose` set, the result is the last of a list.
    for text in (stdout, stdout.strip().rpartition(b"\n")[2]):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            result = value[-1] if isinstance(value, list) and value else value
            return result if isinstance(result, dict) else None
    return None


def _failure(result: dict[str, Any], message: str) -> Failure:
    status, subtype = result.get("api_error_status"), result.get("subtype")
    said = _shown(message)
    if status == 401 or (not status and _LOGGED_OUT.search(message)):
        remedy = "Start `claude` and log in with /login, or correct its API key. Then run `memsync garden`."
        return Failure("setup", f"Claude Code is not logged in ({said})", remedy)
    if "unknown option" in message and not result:
        return Failure("setup", f"this Claude Code is too old ({said})", "Run `claude update`, then `memsync garden`.")
    if status == 404:
        remedy = "Correct `garden_model` in config.toml, then run `memsync garden`."
        return Failure("setup", f"the model was not found ({said})", remedy)
    if status == 402 or "credit balance" in message.lower():
        return Failure("setup", f"the account cannot pay ({said})", "Add credit, then run `memsync garden`.")
    if subtype == "error_max_budget_usd":
        remedy = f"{_AGAIN} If this keeps happening, raise `garden_budget_usd` in config.toml."
        return Failure("budget", "the call cost more than was left of this run's budget", remedy)
    outage = status in (403, 429, 502, 503, 529) or (subtype == "success" and not status)
    return Failure("outage" if outage else "request", f"the call failed ({said})")
