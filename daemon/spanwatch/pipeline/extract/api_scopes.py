"""What a call does, judged by names: a shell tool's command, an HTTP tool's route, and whether it reads or writes."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from spanwatch.pipeline.extract.values import as_text, first, word_set
from spanwatch_detectors.facts import Effect

_READ_LENGTH = 2000
_ROUTE_SEGMENTS = 5


_READS = word_set(
    "get list read search find fetch lookup look show describe view check query retrieve inspect count status head "
    "cat ls grep glob rg tail stat diff log logs verify browse download load"
)
_WRITES = word_set(
    "create update delete remove set write post put patch add send issue cancel refund close reopen assign escalate "
    "comment suspend restore rename void credit upgrade downgrade pause resume upload archive share flag edit modify "
    "insert append book reserve schedule reschedule transfer pay charge submit approve reject enable disable invite "
    "move merge push commit apply deploy save exchange return reset revoke grant publish change place mark rm mv cp "
    "mkdir touch chmod drop restart activate deactivate"
)
_SHELL_TOOLS = word_set("bash shell sh zsh terminal powershell cmd command commands cli exec console")
_HTTP_TOOLS = word_set("http https api rest request requests curl")
_METHODS = word_set("GET HEAD OPTIONS POST PUT PATCH DELETE")
_PREAMBLE = word_set("cd export set source . echo printf sleep pushd popd true for while if done fi unset # [ [[ }")
_WRAPPERS = word_set("sudo env time timeout nohup exec xargs npx bunx uvx do then else bash sh zsh { !")
_NO_SUBCOMMAND = word_set(
    "cat ls grep egrep rg find head tail sed awk rm mv cp mkdir rmdir touch chmod chown wc sort uniq cut tr tee jq "
    "which man stat diff file du df tar unzip ssh scp ping kill pkill ps python python3 node ruby perl pytest "
    "curl psql mysql sqlite3 less more tree test type"
)
# A login or password must not be taken for the subcommand, which is kept as text.
_OPTIONS_WITH_VALUE = word_set(
    "-C -c -n -R --namespace --context --profile --region -a -h -p -P -u -U --host --pass --password --token --username"
)
_FOLLOWED_BY_A_NAME = word_set("users user customers accounts repos orgs teams projects wiki people profiles channels")
_ROUTE_WORDS = word_set("me search list batch bulk export import count")
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHELL_TOKEN = re.compile(r"""&&|\|\||[;|\n()]|(?:[^\s;|()"'&]|&(?!&)|"[^"]*+"?|'[^']*+'?)++""")
_SEPARATORS = ("&&", "||", ";", "|", "\n", "(", ")")
_PROGRAM = re.compile(r"[A-Za-z][\w.+-]{0,39}")
_SUBCOMMAND = re.compile(r"[a-z][a-z_:-]{1,29}")
_FIXED_SEGMENT = re.compile(r"v\d{1,2}(?:[a-z]{1,6}\d?)?|[a-z][A-Za-z_.:-]{0,29}")
_CURL_BODY = ("-d", "--data", "--json", "-F", "--form")


@lru_cache(maxsize=8192)
def words_of(name: str) -> tuple[str, ...]:
    """The lower-case words of a name in any style, without an MCP server's prefix."""
    return tuple(word.lower() for word in _NAME_PARTS.findall(name.rpartition("__")[2]))


def effect_of(name: str) -> Effect:
    """By the first verb in a tool's name, a command or a route."""
    words = words_of(name)
    for index, word in enumerate(words):
        if word in _READS or word == "options":
            return Effect.READ
        # Many such words are nouns too, as in `refund_status`.
        if word in _WRITES:
            is_noun = index == len(words) - 2 and words[-1] in ("status", "list", "get", "view", "search", "lookup")
            is_verb = word in ("update", "set", "change", "create", "delete", "post", "put", "patch", "add")
            return Effect.READ if is_noun and not is_verb else Effect.WRITE
    return Effect.UNKNOWN


def is_shell(tool: str) -> bool:
    return not _SHELL_TOOLS.isdisjoint(words_of(tool))


def is_http(tool: str) -> bool:
    return not _HTTP_TOOLS.isdisjoint(words_of(tool))


def command_of(arguments: Any) -> tuple[str, list[str]] | None:
    """The program and subcommand of the first command that does work, and its operands."""
    line = first(arguments, "command", "cmd", "commands", "script", "0") if type(arguments) is dict else arguments
    if type(line) is list:
        line = " ".join(map(as_text, line[:100]))
    if type(line) is not str:
        return None
    words: list[str] = []
    for token in (*_SHELL_TOKEN.findall(line[:_READ_LENGTH]), ";"):
        if token not in _SEPARATORS:
            words.append(token)
        elif found := _program(words):
            return found
        else:
            words = []
    return None


def route_of(tool: str, arguments: Any) -> tuple[str, list[str]] | None:
    """The method and the path with its ids masked, and those ids."""
    fields = arguments if type(arguments) is dict else {"url": arguments}
    url = first(fields, "url", "path", "endpoint", "uri", "route")
    if type(url) is not str or "/" not in url:
        return None
    method = as_text(first(fields, "method", "http_method", "verb")).upper()
    if method not in _METHODS:
        if not is_http(tool):
            return None
        method = next((word.upper() for word in words_of(tool) if word.upper() in _METHODS), "GET")
    return _route(method, url)


def _route(method: str, url: str) -> tuple[str, list[str]]:
    path = url[:_READ_LENGTH].partition("?")[0].partition("#")[0]
    if "://" in path:
        path = path.partition("://")[2].partition("/")[2]
    kept: list[str] = []
    ids = []
    for segment in [segment for segment in path.split("/") if segment][:_ROUTE_SEGMENTS]:
        is_name = bool(kept) and kept[-1] in _FOLLOWED_BY_A_NAME and segment not in _ROUTE_WORDS
        if is_name or not _FIXED_SEGMENT.fullmatch(segment):
            ids.append(segment)
            segment = "{id}"
        kept.append(segment)
    return f"{method} /{'/'.join(kept)}", ids


def _program(words: list[str]) -> tuple[str, list[str]] | None:
    for index, word in enumerate(words):
        if word in _PREAMBLE or word[0] == "#":
            return None
        if word[0] in "\"'" and index and words[index - 1] in ("-c", "-lc"):
            return command_of(word[1:-1])
        program = word.strip("\"'").rpartition("/")[2]
        if program not in _WRAPPERS and "=" not in word and _PROGRAM.fullmatch(program):
            return _with_subcommand(program, [word.strip("\"'") for word in words[index + 1 :]], words[index + 1 :])
    return None


def _with_subcommand(program: str, operands: list[str], as_typed: list[str]) -> tuple[str, list[str]]:
    if program == "curl" and (url := next((word for word in operands if "://" in word or "$" in word[:1]), None)):
        implied = "POST" if any(word.startswith(_CURL_BODY) for word in operands) else "GET"
        method = next((word for word in (word.removeprefix("-X") for word in operands) if word in _METHODS), implied)
        route, ids = _route(method, url.partition("/")[2] if url[0] == "$" else url)
        return f"curl {route}", ids
    name = [program] if program in _NO_SUBCOMMAND else [program, *_subcommand(as_typed)]
    return " ".join(name), [word for word in operands if word[:1] != "-" and any(map(str.isdigit, word[:40]))]


def _subcommand(words: list[str]) -> list[str]:
    """The first word after the options, and the next too if it is a known verb, as in `pr merge`."""
    while len(words) > 1 and words[0].startswith("-"):
        words = words[1 + (words[0] in _OPTIONS_WITH_VALUE) :]
    if not words or not _SUBCOMMAND.fullmatch(words[0]):
        return []
    stem = words[1].partition("-")[0] if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]) else ""
    return words[:2] if stem in _READS or stem in _WRITES else words[:1]
