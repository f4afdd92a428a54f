"""Fuzz the publishers' parsers. Each mutated file must give valid observations or a `TourcastError`.

python -m benchmarks.fuzz_publishers [INPUTS FOR EACH SAMPLE] [SEED]
"""

import io
import random
import re
import sys
import traceback
import zipfile
from collections import Counter
from dataclasses import replace
from datetime import date

import polars as pl

from benchmarks import DATA
from tests import workbooks
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS, SERIES_KEY
from tourcast_dagster.registry import load_source
from tourcast_dagster.sources.trends.responses import Topic, TrendsQuery

TEXT_SAMPLES = {
    "ntto_outbound": ["us/*built.csv"],
    "emv": ["us/emv*2025-04.csv", "us/fred*"],
    "eurostat": ["macro/eurostat/estat*", "macro/eurostat/tour*", "macro/wire/eurostat_async_queued.xml"],
    "oecd": ["macro/wire/oecd*", "macro/oecd/dp_live*"],
    "imf": ["macro/wire/imf_sdmx30_[cde][ar]*", "macro/wire/imf*.xml", "macro/imf/*"],
    "trends": ["search/trends/exports/[fin]*[sdtry].csv", "search/trends/exports/en_weekly_resaved*"],
}
FUZZ_TOKENS = [
    *(b"", b" ", b"-1", b"0", b"1e999", b"nan", b"inf", b"9" * 30, b"1.234", b"1,5", b"20190", b"0219-01", b"2019-13"),
    *(b"2019-Q1", b"9999-12-31", b"null", b"[]", b"{}", b'"', b",", b"\t", b"\n", b":", b"\x00", b"\xff", b"^.*$"),
    b"*",
    *("\u0662\u0660\u0662\u0660".encode(), b"row", b"value", b"<1", b"true"),
]


def load_samples() -> list[tuple[str, File]]:
    values = [*range(1000, 1015)]
    countries = {"Japan": values, "Germany": values, "Canada": values[:-2]}
    samples = [
        ("ntto_inbound", File("in.xlsx", workbooks.build_ntto_inbound(countries, date(2016, 6, 1)))),
        ("ntto_outbound", File("out.xlsx", workbooks.build_ntto_outbound(dict.fromkeys(workbooks.REGIONS, values)))),
        ("worldbank", File(workbooks.GEM_NAMES["exchange_rate"], workbooks.build_gem_workbook(countries))),
        (
            "worldbank",
            File(
                "gem.zip",
                workbooks.build_zip_archive({workbooks.GEM_NAMES["cpi"]: workbooks.build_gem_workbook(countries)}),
            ),
        ),
    ]
    for source, patterns in TEXT_SAMPLES.items():
        for path in (path for pattern in patterns for path in sorted(DATA.glob(pattern))):
            lines = path.read_bytes().splitlines(keepends=True)
            samples.append((source, File(path.name, b"".join(lines[:4] + lines[4:][-12:]))))
    topic, day = Topic("Japan", "JP", 67, ("pizza", "bagel")), date(2023, 1, 1)
    for kind, name in ("timeline", "daily_multiline.txt"), ("related", "related_queries_pizza.txt"):
        content = (DATA / "search/trends/wire" / name).read_bytes()
        samples.append(("trends", File(name, content, TrendsQuery(kind, topic, day, day).request)))
    return samples


def mutate_file(content: bytes, rng: random.Random) -> bytes:
    # Mutating a zip file's bytes only invalidates its checksum, so usually a member is mutated instead.
    if content.startswith(b"PK") and rng.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice([name for name in parts if re.search(r"sheet\d.xml$|Strings|xlsx", name)])
        return workbooks.build_zip_archive(parts | {name: mutate_file(parts[name], rng)})
    for _ in range(rng.randint(1, 3)):
        content = _mutate_bytes(content or b" ", rng)
    return content


def _mutate_bytes(content: bytes, rng: random.Random) -> bytes:
    offset, lines = rng.randrange(len(content)), content.splitlines(keepends=True)
    tokens = re.findall(rb"(?<=>)[^<]+(?=<)" if content.startswith(b"<?xml") else rb"[\w.-]+", content) or [b" "]
    token, line = rng.choice(tokens), rng.randrange(len(lines))
    replacement = rng.choice(FUZZ_TOKENS if rng.random() < 0.7 else tokens)
    return rng.choice(
        [
            content[:offset],
            content[:offset] + rng.randbytes(1) + content[offset + 1 :],
            content[:offset] + content[offset + rng.randint(1, 60) :],
            content[:offset] + content[offset:].replace(token, replacement, 1),
            content.replace(token, replacement, 1),
            content.replace(token, replacement),
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join([*lines, lines[line]]),
            b"".join(lines[: line + 1]),
        ]
    )


def classify_outcome(name: str, file: File) -> str:
    """Return "parsed", "rejected", or a description of the unexpected exception."""
    source = load_source(name)
    try:
        rows = source.parse(file, source.options()).rows
        assert rows.schema == OBSERVATIONS
        assert not rows.select(pl.struct(*SERIES_KEY, "period").is_duplicated().any()).item()
        assert not any(rows.drop("value", "flag").null_count().row(0))
        assert rows["value"].is_finite().all()
    except TourcastError:
        return "rejected"
    except (Exception, pl.exceptions.PanicException) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        return f"FAULT {name}: {type(error).__name__} in {frame.name}, line {frame.lineno}: {str(error)[:90]!r}"
    return "parsed"


def main(count: int = 200, seed: int = 0) -> int:
    rng = random.Random(seed)
    outcomes = Counter(
        classify_outcome(name, replace(file, content=mutate_file(file.content, rng)))
        for name, file in load_samples()
        for _ in range(count)
    )
    print(f"{outcomes.total():,} inputs")
    for result, frequency in sorted(outcomes.items()):
        print(f"{frequency:7,} {result}")
    return int(any(result.startswith("FAULT") for result in outcomes))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
