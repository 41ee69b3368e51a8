"""Seeded damage to files, and the property that every reader has under it."""

import json
import os
import random
import re
import struct
import sys
import warnings
from contextlib import contextmanager

import psutil

from skysift.errors import SkysiftError

ROUNDS = int(os.environ.get("SKYSIFT_FUZZ_ROUNDS", "60"))
_NUMBERS = (
    *("0", "-1", "0.5", "1e-320", "1e308", "-1e308", "1e999", "nan", "NaN", "-inf", "2147483648"),
    *("9" * 19, "9" * 400, "9" * 5000, "1,5", "1.2.3", "", "0x10", "\u0663", "\u00b2"),
)
_TEXTS = ("", " ", "\0", "\ud800", "..", "/", "x" * 5000, "a/" * 3000, "{0.x}{", "<&'\"", "\u00b2")
_VALUES = (
    *(None, True, 0, -1, 0.5, 2**31, 2**64, 10**400, 1e308, -1e308, 1e-320),
    *(float("nan"), float("inf"), [], [[]], [None], [1, 2], {}, {"a": 1}, "7", *_TEXTS),
)
_DEEP = 3000


def damage_bytes(data, rng):
    """Cut it, or overwrite, drop or repeat a stretch of it."""
    start = rng.randrange(len(data))
    end = start + rng.choice([1, 1, 2, 4, 40])
    fill = rng.choice([b"\0", b"\xff", b"\x7f", rng.randbytes(end - start)]) * (end - start)
    overwritten = data[:start] + fill[: end - start] + data[end:]
    return rng.choice(
        [*[overwritten] * 4, data[:start], data[:start] + data[end:], data[:end] + data[start:]]
    )


def damage_text(data, rng):
    """Change a number or a word, swap fields or lines, nest deeply, or save it another way."""
    parts = re.split(r"(-?\d+\.?\d*|[A-Za-z_]+)", data.decode())
    fields = range(1, len(parts), 2)
    one, other = rng.choice(fields), rng.choice(fields)
    encoding = "utf-8"
    match rng.randrange(10):
        case 0 | 1 | 2 | 3:
            numbers = [index for index in fields if parts[index][-1].isdigit()] or [one]
            parts[rng.choice(numbers)] = rng.choice(_NUMBERS)
        case 4:
            parts[one], parts[other] = parts[other], parts[one]
        case 5:
            parts[one] = rng.choice(_TEXTS)
        case 6:
            opening, closing = rng.choice([("[", "]"), ("<a>", "</a>"), ("{a=", "}")])
            parts[one] = opening * _DEEP + closing * _DEEP
        case 7:
            parts = "".join(parts).splitlines(keepends=True)
            parts.insert(rng.randrange(len(parts)), rng.choice(parts))
        case 8:
            parts[one] += "\u00e9"
            encoding = rng.choice(["utf-16", "utf-16-be", "utf-32", "cp1252", "utf-8-sig", "utf-7"])
        case _:
            return damage_bytes(data, rng)
    return "".join(parts).encode(encoding, "surrogatepass")


def damage_value(content, rng):
    """Delete, replace or copy over one value anywhere in plain data, in place."""
    slots, waiting = [], [content]
    for holder in waiting:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                waiting.append(holder[key])
    (holder, key), (source, other) = rng.choice(slots), rng.choice(slots)
    choice = rng.random()
    if choice < 0.1:
        del holder[key]
    elif choice < 0.25 and not isinstance(source[other], dict | list):
        holder[key] = source[other]
    else:
        holder[key] = rng.choice(_VALUES)
    return content


def damage_json(data, rng):
    if rng.random() < 0.25:
        return damage_text(data, rng)
    return json.dumps(damage_value([json.loads(data)], rng))[1:-1].encode()


def damage_json_lines(data, rng):
    lines = data.splitlines()
    index = rng.randrange(len(lines))
    lines[index] = damage_json(lines[index], rng)
    return b"\n".join([*lines, b""])


def damage_tensor_header(key):
    """Damage to the JSON under `key` in the header of a safetensors file."""

    def damage(data, rng):
        end = 8 + int.from_bytes(data[:8], "little")
        if rng.random() < 0.15:
            return damage_bytes(data[:end], rng) + data[end:]
        header = json.loads(data[8:end])
        notes = header["__metadata__"]
        notes[key] = damage_json(notes[key].encode(), rng).decode(errors="replace")
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + data[end:]

    return damage


@contextmanager
def memory_cap(megabytes=1000):
    """Taking more than this raises `MemoryError`. Only Linux enforces it."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def withstands(path, damage, read, *, named=None, rounds=ROUNDS):
    """`read` checks its own result, or raises one of our errors that has `named` in it."""
    read()
    sound, faults = path.read_bytes(), {}
    named = path.name if named is None else named
    with memory_cap(), warnings.catch_warnings(action="error"):
        for seed in range(rounds):
            path.write_bytes(damage(sound, random.Random(seed)))
            try:
                read()
            except SkysiftError as error:
                if str(named) not in str(error):
                    faults.setdefault(f"no name in {error!s:.60}", seed)
            except Exception as error:
                trace = error.__traceback__
                while trace.tb_next:
                    trace = trace.tb_next
                place = f"{trace.tb_frame.f_code.co_name}:{trace.tb_lineno}"
                faults.setdefault(f"{place} {error!r:.90}", seed)
    assert not faults, "\n".join(f"seed {seed}: {fault!a}" for fault, seed in faults.items())
