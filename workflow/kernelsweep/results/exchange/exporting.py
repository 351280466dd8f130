"""Write a run's sweeps for other programs, and its winners as JSON and as a C header."""

import ast
import itertools
import json
import math
import pprint
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from operator import attrgetter, itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from kernelsweep.config.settings import choose
from kernelsweep.core.columns import FORMAT_VERSION
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import digest, read_json
from kernelsweep.core.records import Config, Row, Status, Trial, plural
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.space import conditioned_on
from kernelsweep.results.analysis.correctness import is_unverified
from kernelsweep.results.analysis.results import (
    Results,
    group,
    is_outdated,
    json_object,
    measure_again,
    read_tables,
)
from kernelsweep.results.doubts import Doubts, FlagEdits
from kernelsweep.results.exchange.cache import write_cache
from kernelsweep.results.exchange.importing import PREFIX
from kernelsweep.results.exchange.recording import Recording, values_seen
from kernelsweep.results.exchange.t4 import known_correct, write_t4
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.ownership import OwnFiles
from kernelsweep.results.winners import Winner, winners_in

SWEEP_FORMATS = ("cache", "t4")
FORMATS = (*SWEEP_FORMATS, "json", "header", "triton")
WINNERS = {"json": "winners.json", "header": "winners.h"}
SWEEP = ("device", "origin", "operation", "size", "implementation")
PART_OF_A_TRIAL = {*SWEEP, *Trial.__dataclass_fields__, "order", "source", "format_version"}
MOST_FILLED = 200_000  # combinations; a larger cache holds only what was tried
MODULE = Path(__file__).with_name("triton.py.jinja")
TEMPLATE = Path(__file__).with_name("winners.h.jinja")

_LATER_KEYS = re.compile(r',\s+"(fingerprint|checked_at|fixed_dimensions)": null')  # than 0.1.0
_LIST = re.compile(r"kernelsweep_value (\w+)\[\] = \{\n(.*?)^    \{NULL", re.DOTALL | re.MULTILINE)
_VALUE = re.compile(r'\{("[^"]*"), ([^,]+), (NULL|"[^"]*")\}')
_WINNER = re.compile(
    r'\{("[^"]*"), ("[^"]*"), ("[^"]*"), ("[^"]*"),\n +([^,]+), (\w+), (\w+)\},'
    r"(?:\n +// (\w+), fingerprint \((.*)\))?(?:\n +// checked at the sizes (.*))?"
)


def export_results(
    results: Path,
    folder: Path,
    typed: list[str],
    formats: Collection[str],
    flag_edits: FlagEdits,
    kernels: Path,
) -> list[str]:
    """Returns what to tell the user. `flag_edits` flags rows whose source has changed, and
    `kernels` is the folder of the declarations."""
    if not (results / SUMMARY).exists():
        raise InputError(
            f"there are no tables in {results}/ to export; run `kernelsweep run` first"
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --to takes a folder")
    tables = Results.from_tables(read_tables(results))
    known = sorted({row["operation"] for row in tables.summary})
    chosen = {choose("operation", name, known) for name in typed} or set(known)
    summary = [row for row in tables.summary if row["operation"] in chosen]
    flag_edits(summary)
    outdated = list(filter(is_outdated, summary))
    left_out = group(outdated, *SWEEP)
    swept = [r for r in tables.trials if r["operation"] in chosen and r["order"] is not None]
    sweeps = [rows for key, rows in group(swept, *SWEEP).items() if key not in left_out]
    doubts = _doubts(results, tables, summary, flag_edits)
    current = [
        w for w in _verified_winners(summary, tables) if attrgetter(*SWEEP)(w) not in left_out
    ]
    winners = _with_conditions(_beyond(doubts, current), kernels)
    if not sweeps and not winners:
        cause = f". {measure_again(outdated)}" if outdated else ""
        raise InputError(f"the tables in {results}/ hold no sweep to export{cause}")

    written: dict[str, str] = {}  # each file, with what it holds
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for rows in sweeps if any(kind in formats for kind in SWEEP_FORMATS) else ():
            written.update(_write_sweep(scratch, _recording(rows, tables), rows[0], formats))
        for file in (WINNERS[name] for name in WINNERS if name in formats):
            earlier = _others(read_winners(folder / file), summary, tables)
            kept, stale = _split_outdated(_beyond(doubts, earlier), tables.summary, flag_edits)
            kept = _with_conditions(kept, kernels)
            outdated += stale
            order = attrgetter("device", "operation", "time_us")
            (scratch / file).write_text(winners_text(file, sorted(winners + kept, key=order)))
            remark = f", and {len(kept)} kept from an earlier export" if kept else ""
            written[file] = plural(len(winners), "winner") + remark
        if "triton" in formats:
            written.update(_write_python(scratch, winners, summary, folder))
            if not written:
                raise InputError("--format triton: no Python implementation has a verified winner")
        (own := OwnFiles(folder, recognise=_is_export)).copy_from(scratch, list(written))
    lines = [f"Wrote {folder / name}: {content}" for name, content in written.items()]
    removed = _remove_sweeps(own, filter(is_outdated, summary), formats)
    lines += [f"Removed {folder / name}: outdated" for name in removed]
    return lines + ([f"Left out as outdated. {measure_again(outdated)}"] if outdated else [])


def _doubts(results: Path, tables: Results, flagged: list[Row], flag_edits: FlagEdits) -> Doubts:
    doubts = Doubts()
    doubts.add(flagged, tables.trials)
    for operation in {row["operation"] for row in tables.summary}:
        doubts.add_stored(results, operation, flag_edits)
    return doubts


def _beyond(doubts: Doubts, winners: list[Winner]) -> list[Winner]:
    return [
        each
        for each in winners
        if each.origin != "imported"
        and not doubts.against([each.device], each.operation, each.implementation, each.config)
    ]


def _with_conditions(winners: list[Winner], kernels: Path) -> list[Winner]:
    """A lookup cannot run `where` or a plan, so it must not stray where those have a say."""

    def fixed(winner: Winner) -> list[str] | None:
        if (kernels / winner.operation / catalogue.DECLARATION).is_file():
            declared = catalogue.load(kernels / winner.operation).implementations
            if implementation := declared.get(winner.implementation):
                return conditioned_on(implementation, winner.dimensions) or None
        return winner.fixed_dimensions

    return [replace(each, fixed_dimensions=fixed(each)) for each in winners]


def _verified_winners(summary: Iterable[Row], tables: Results) -> list[Winner]:
    """Those whose outputs were compared, each with the sizes at which they were."""
    columns = "device", "operation", "implementation", "config"
    right = [row for row in tables.trials + tables.checks if _is_verified(row)]
    passed = group([row for row in right if row.get("check") in (None, "edge")], *columns)
    return [
        replace(winner, checked_at=list(dict.fromkeys(each["size"] for each in [row, *elsewhere])))
        for row in filter(_is_verified, summary)
        for elsewhere in [passed.get(itemgetter(*columns)(row), [])]
        for winner in winners_in([row])
    ]


def _is_verified(row: Row) -> bool:
    return row["status"] == Status.OK and row["origin"] != "imported" and not is_unverified(row)


def _others(earlier: list[Winner], exported: list[Row], tables: Results) -> list[Winner]:
    """The earlier winners that this export does not replace.

    Without a fingerprint nothing says which source won, so there the tables' winners take over.
    """
    place = itemgetter("device", "operation")
    replaced = set(map(place, exported))
    unknown = {(each.device, each.operation) for each in earlier if not each.fingerprint} - replaced
    newer = [row for row in tables.summary if place(row) in unknown]
    replaced.update(map(place, newer))
    kept = [each for each in earlier if (each.device, each.operation) not in replaced]
    return kept + _verified_winners(newer, tables)


def _split_outdated(
    winners: list[Winner], summary: list[Row], flag_edits: FlagEdits
) -> tuple[list[Winner], list[Row]]:
    """Those that are current, and the rows of those that are not."""
    source = itemgetter("device", "operation", "implementation", "fingerprint")
    flagged = {source(row) for row in summary if is_outdated(row)}
    rows = [asdict(each) for each in winners]
    for row in rows:
        row["flags"] = "outdated" if source(row) in flagged else ""
    flag_edits(rows)
    current = [each for each, row in zip(winners, rows, strict=True) if not is_outdated(row)]
    return current, list(filter(is_outdated, rows))


def _is_export(path: Path) -> bool:
    """Whether the content shows that an export wrote all of this file."""
    if path.stem == "winners":
        text = winners_text(path.name, read_winners(path))
        return path.read_text(errors="replace") in (text, _LATER_KEYS.sub("", text))
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        content = read_json(path)
        entries = content["cache"].values() if "cache" in content else content["results"]
        return bool(entries) and all('"kernelsweep_' in json.dumps(entry) for entry in entries)
    return False


def _write_sweep(
    folder: Path, recording: Recording, row: Row, formats: Collection[str]
) -> Iterator[tuple[str, str]]:
    trials = recording.trials
    if "cache" in formats and recording.parameters:
        name = _sweep_file(row, "cache")
        write_cache(folder / name, recording, _every_combination(recording.parameters))
        yield name, plural(len(trials), "trial")
    if "t4" in formats:
        write_t4(folder / (name := _sweep_file(row, "t4")), recording)
        unchecked = sum(trial.ok and not known_correct(trial) for trial in trials)
        doubt = f"; {unchecked} were never verified, and have correctness 0" if unchecked else ""
        yield name, plural(len(trials), "trial") + doubt


def _remove_sweeps(own: OwnFiles, outdated: Iterable[Row], formats: Collection[str]) -> list[str]:
    """Or their times would pass for those of today's source. The results still hold them."""
    kinds = [kind for kind in SWEEP_FORMATS if kind in formats]
    names = [_sweep_file(row, kind) for row in outdated for kind in kinds]
    names = [name for name in names if (own.folder / name).is_file() and own.is_ours(name)]
    for name in names:
        own.remove(name)
    return names


def _sweep_file(row: Row, kind: str) -> str:
    device = row["device"] + ("" if row["origin"] == "measured" else f"-{row['origin']}")
    names = device, row["operation"], row["implementation"], row["size"]
    return "/".join(map(_file_name, names)) + f".{kind}.json"


def _write_python(
    folder: Path, winners: list[Winner], summary: list[Row], destination: Path
) -> Iterator[tuple[str, str]]:
    """A module for each operation that has Python winners, or had some at an earlier export."""
    chosen = {key: rows[0]["autotune"] for key, rows in group(summary, *SWEEP).items()}
    shown = (
        "device",
        "implementation",
        "size",
        "dimensions",
        "fixed_dimensions",
        "config",
        "time_us",
    )
    by_operation: dict[str, list[Row]] = {
        row["operation"]: [] for row in summary if row["language"] == "python"
    }
    for each in (each for each in winners if each.language == "python"):
        autotune = json.loads(chosen[attrgetter(*SWEEP)(each)] or "[]")
        entry = {name: getattr(each, name) for name in shown} | {"autotune": autotune}
        by_operation[each.operation].append(entry)
    for operation, own in by_operation.items():
        name = re.sub(r"\W", "_", _file_name(operation)) + "_winners.py"
        if not (own or (destination / name).exists()):
            continue
        literal = pprint.pformat(own, width=100, sort_dicts=False)
        text = jinja2.Template(MODULE.read_text(), keep_trailing_newline=True).render(
            winners=literal
        )
        (folder / name).write_text(text, encoding="utf-8")
        yield name, plural(len(own), "winner")


def _file_name(name: str) -> str:
    """Names that have to change stay distinct."""
    safe = re.sub(r"^\W|[^\w.=+-]+", "_", name, flags=re.ASCII)[:100]
    return safe if safe == name and name else f"{safe}-{digest(name)[:6]}"


def _recording(rows: list[Row], tables: Results) -> Recording:
    def about_it(table: list[Row], *columns: str) -> Row:
        return next((row for row in table if all(row[c] == rows[0][c] for c in columns)), {})

    trials = [_trial(row) for row in sorted(rows, key=lambda row: row["order"])]
    seen = values_seen(trial.config for trial in trials)
    declared = json_object(
        about_it(tables.catalogue, "operation", "implementation").get("parameters")
    )
    parameters = {
        name: declared.get(name, []) + [v for v in values if v not in declared.get(name, [])]
        for name, values in seen.items()
    }
    dimensions = json_object(about_it(tables.summary, *SWEEP).get("dimensions"))
    return Recording(
        about_it(tables.environment, "device", "origin").get("name") or rows[0]["device"],
        rows[0]["operation"],
        [value for value in dimensions.values() if type(value) is int] or None,
        parameters,
        trials,
    )


def _trial(row: Row) -> Trial:
    extra = {
        column.removeprefix(PREFIX): _as_it_was(value)
        for column, value in row.items()
        if column not in PART_OF_A_TRIAL and value is not None
        if not isinstance(value, float) or math.isfinite(value)
    }
    outcome = Status(row["status"]), row["message"] or "", row["time_us"]
    return Trial(json_object(row["config"]), *outcome, error=row["error"], extra=extra)


def _as_it_was(value: Any) -> Any:
    """Lists lie in the tables as JSON text."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _every_combination(parameters: dict[str, list[Any]]) -> Iterator[Config]:
    if math.prod(map(len, parameters.values())) <= MOST_FILLED:
        for point in itertools.product(*parameters.values()):
            yield dict(zip(parameters, point, strict=True))


def read_winners(path: Path) -> list[Winner]:
    """What an export wrote to either kind of file; nothing, if it is absent or something else."""
    with suppress(OSError, ValueError, SyntaxError, KeyError, TypeError):
        if path.suffix == ".h":
            return _parse_header(path.read_text())
        return [Winner(**each) for each in read_json(path)["winners"]]
    return []


def winners_text(file: str, winners: list[Winner]) -> str:
    """As a header or as JSON, by the file's suffix."""
    if not file.endswith(".h"):
        content = {"format_version": FORMAT_VERSION, "winners": list(map(asdict, winners))}
        return json.dumps(content, indent=2) + "\n"
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(literal=c_literal, value=_value)
    return environment.from_string(TEMPLATE.read_text()).render(winners=winners)


def _parse_header(text: str) -> list[Winner]:
    lists = {
        name: {
            _text(key): float(number) if word == "NULL" else _text(word)
            for key, number, word in _VALUE.findall(body)
        }
        for name, body in _LIST.findall(text)
    }
    winners = []
    for *names, time, dimensions, config, origin, fingerprint, sizes in _WINNER.findall(text):
        device, operation, size, implementation = map(_text, names)
        place = device, origin, operation, size, implementation
        values = lists[dimensions], lists[config]
        checked_at = list(map(_text, re.findall(r'"[^"]*"', sizes))) or None
        fixed = list(lists.get(dimensions.replace("dimensions", "fixed"), ())) or None
        winner = Winner(*place, None, float(time), *values, fingerprint or None, checked_at)
        winners.append(replace(winner, fixed_dimensions=fixed))
    return winners


def _text(literal: str) -> str:
    return ast.literal_eval(f"b{literal}").decode()


def c_literal(text: str) -> str:
    """Octal escapes end after three digits, and a question mark could start a trigraph."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def _value(value: Any) -> str:
    """The number and the text of a `kernelsweep_value`."""
    if isinstance(value, int | float) and abs(value) < 1e300:
        return f"{float(value)!r}, NULL"
    return f"0, {c_literal(value if isinstance(value, str) else json.dumps(value))}"
