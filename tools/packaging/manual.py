#!/usr/bin/env python3
"""Prints weft(1): the template, with a section made from each subcommand's --help.

Usage: manual.py WEFT TEMPLATE
"""
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

OPTION = re.compile(r"(?:  (?=-)|      (?=--))(-\S+(?: -\S+)?) *(.*)")
SHARED_OPTIONS = ("-?, --help", "--usage", "-V, --version")  # the template describes them once


def ask(weft: str, *arguments: str) -> str:
    return subprocess.check_output([weft, *arguments], env={"LC_ALL": "C"}, encoding="utf-8")


def escape(text: str) -> str:
    for plain, roff in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")):
        text = text.replace(plain, roff)
    return r"\&" + text


def options(lines: list[str]) -> Iterator[str]:
    shown = True
    for line in lines:
        if option := OPTION.fullmatch(line):
            shown = option[1] not in SHARED_OPTIONS
            if shown:
                yield f".TP\n\\fB{escape(option[1])}\\fR"
            line = option[2]
        elif re.match(r" \S", line):  # the heading of a group
            yield ".PP"
        if shown and line:
            yield escape(line.strip())


def prose(lines: list[str]) -> Iterator[str]:
    yield ".PP"
    for line in lines:
        if line.startswith("Usage: ") or line.startswith("  or: "):
            yield f"\\fB{escape(line.split(':', 1)[1].strip())}\\fR\n.br"
        elif line.startswith(" "):  # an example
            yield f".br\n{escape(line)}"
        else:
            yield escape(line)


def section(weft: str, name: str) -> Iterator[str]:
    yield f".SS weft {name}"
    for paragraph in re.split(r"\n\n+", ask(weft, name, "--help").strip()):
        lines = paragraph.splitlines()
        if paragraph.startswith(" ") and any(map(OPTION.fullmatch, lines)):
            yield from options(lines)
        elif not paragraph.startswith("Mandatory or optional arguments"):
            yield from prose(lines)


def main(weft: str, template: str) -> None:
    listing = ask(weft, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    commands = "\n".join(line for name in names for line in section(weft, name))
    page = Path(template).read_text(encoding="utf-8")
    version = ask(weft, "--version").split()[1]
    print(page.replace("@VERSION@", version).replace("@COMMANDS@", commands), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
