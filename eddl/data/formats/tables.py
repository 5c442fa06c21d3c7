"""Tell the formats of tables apart, and read those that are one library call."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd

from eddl.data.files import damaged, encoding_of, head, lines, open_text, zip_members
from eddl.data.formats import records, toolkits
from eddl.data.settings import DataSettings
from eddl.data.source import TRAINING, Purpose, Source, require_unpackable, require_within
from eddl.data.table.blocks import Table, frame_table
from eddl.data.table.cells import is_numeric
from eddl.data.table.collector import read_entries
from eddl.data.table.columns import LABEL_NAMES
from eddl.data.table.delimited import delimited_table
from eddl.data.table.header import Words
from eddl.errors import BadInput, listed, require, require_extra

_SPLIT = re.compile(r"(?i)(?<![a-z])(train(ing)?|test(ing)?)(set)?(?![a-z])")


def read_text(path: Path, settings: DataSettings, purpose: Purpose = TRAINING) -> Source:
    """Any of the formats that are text."""
    return read_entries(_text_table(path, settings, purpose), settings, purpose)


def table_in(path: Path, settings: DataSettings, purpose: Purpose) -> Table:
    if "xl/workbook.xml" in zip_members(path):
        return _workbook_table(path, settings, purpose)
    is_parquet = head(path, 4) == b"PAR1"
    return _parquet_table(path, purpose) if is_parquet else _text_table(path, settings, purpose)


def _text_table(path: Path, settings: DataSettings, purpose: Purpose) -> Table:
    encoding = settings.encoding or encoding_of(path)
    text = partial(lines, path, encoding)
    start = list(islice(text(), 100))
    if records.is_json(start):
        table = records.json_table(text, path, settings.label, purpose)
    elif toolkits.is_arff(text()):
        table = toolkits.arff_table(text, path)
    elif toolkits.is_libsvm(start):
        table = toolkits.libsvm_table(text, path)
    else:
        table = delimited_table(
            text, partial(open_text, path, encoding), path, _words(settings, purpose)
        )
    if not (settings.encoding or encoding.lower().startswith(("utf", "ascii"))):
        table.notes.append(
            f"The file is not UTF-8, so it was read as {encoding}. data.encoding sets another."
        )
    return table


def _words(settings: DataSettings, purpose: Purpose) -> Words:
    like = purpose.like
    values = [*like.classes, *(value for _, value in like.origins if value)] if like else []
    names = {*like.columns, like.label} if like else set()
    return Words({*LABEL_NAMES, (settings.label or "").casefold()}, {*values} - names)


def _parquet_table(path: Path, purpose: Purpose) -> Table:
    require_extra("pyarrow", "tables", "Reading Parquet")
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(path)
        require_within(
            file.metadata.num_rows * file.metadata.num_columns, purpose.most_cells, "cells", path
        )
        frame = file.read().to_pandas()
        return frame_table(
            frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True), path
        )
    except (ArrowException, OSError, ValueError, KeyError) as error:
        raise damaged(path, str(error).partition("\n")[0]) from error


def _workbook_table(path: Path, settings: DataSettings, purpose: Purpose) -> Table:
    """Its largest sheet, by the rules for CSV."""
    require_extra("openpyxl", "tables", "Reading a workbook")
    with zipfile.ZipFile(path) as archive:
        require_unpackable(sum(member.file_size for member in archive.infolist()), path)
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, engine="openpyxl", na_filter=False
        )
    except Exception as error:  # openpyxl has no error of its own for every flaw
        raise damaged(path, str(error)) from error
    name = max(sheets, key=lambda name: sheets[name].size)
    text = partial(io.StringIO, sheets[name].to_csv(header=False, index=False))
    table = delimited_table(text, text, path, _words(settings, purpose))
    if len(sheets) > 1:
        table.notes.append(f"Only the largest of its sheets is read: '{name}'.")
    return table


def table_of_classes(
    files: list[Path], folder: Path, settings: DataSettings, purpose: Purpose
) -> Table:
    """Tables with the same columns and no label, each of which is named after its class."""
    remedy = "Name one file, with any test file in data.test_path, or join them in a data.loader."
    try:
        tables = [table_in(file, settings, purpose) for file in files]
    except BadInput as error:
        raise BadInput(
            f"{folder} does not hold a table for each class. {remedy} {error}"
        ) from error
    names = tables[0].names
    classes = [file.name.removesuffix(".gz").rsplit(".", 1)[0] for file in files]
    require(
        all(each.names == names and each.label is None for each in tables)
        and LABEL_NAMES.isdisjoint(map(str.casefold, names))
        and not any(_SPLIT.search(name) for name in classes),
        f"{folder} holds {listed(classes)}, which are not a table for each class. {remedy}",
    )

    tables[0].notes.append(f"The classes are the names of the files: {listed(classes)}.")
    last = tables[0].cells(len(names) - 1)
    if 0 < len({*last}) <= len(last) / 2 and not all(map(is_numeric, last)):
        tables[0].warnings.append(
            f"The files' names were taken for the classes, but '{names[-1]}' could be the label. "
            "If it is, join the files into one."
        )

    def blocks(spelled: Collection[int]) -> Iterator[pd.DataFrame]:
        for table, name in zip(tables, classes, strict=True):
            for block in table.blocks([column for column in spelled if column < len(names)]):
                yield pd.concat([block, pd.Series(name, block.index, object, len(names))], axis=1)

    return replace(
        tables[0],
        path=folder,
        names=[*names, "label"],
        blocks=blocks,
        label=len(names),
        open_cell=None,
        most_rows=0,
    )
