"""Put our layer into a GeoPackage that may hold other layers, and may be open in another program.

It is one SQLite transaction. GDAL's own overwriting takes several, and pyogrio deletes a file that it cannot open.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from skyground.files import OutputKind, move_into_place
from skyground.scene.rows import are_our_fields

SECONDS_TO_WAIT = 5.0  # for another program to finish its transaction
CATALOGUES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")  # list each layer


def choose_layer(path: Path) -> str:
    """The file's stem, or `STEM_2` and so on where someone else's layer has that name."""
    stem = "".join(letter for letter in path.stem if letter.isprintable())
    if not stem[:1].isalnum() or stem.lower().startswith(("gpkg", "sqlite_", "rtree_")):  # reserved names
        stem = f"layer_{stem}"
    if _layers(path):
        with _connect(path) as database:
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            return next(name for name in names if _is_free_or_ours(database, name))
    return stem


def other_layers(path: Path, layer: str) -> list[str]:
    return [name for name in _layers(path) if name.lower() != layer.lower()]


def _layers(path: Path) -> list[str]:
    """None of a file that cannot be read. That is reported later, when there is a result to keep."""
    if path.suffix.lower() == ".gpkg" and path.is_file():
        with suppress(OSError), _connect(path) as database:
            return [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
    return []


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, SECONDS_TO_WAIT, isolation_level=None)) as database:
            yield database
    except sqlite3.Error as error:
        is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        cause = "another program is editing it" if is_busy else error
        raise OSError(f"{path}: cannot be updated as a GeoPackage: {cause}") from error


def _is_geopackage(path: Path) -> bool:
    with _connect(path) as database:
        try:
            return bool(_columns(database, "gpkg_contents"))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                return False
            raise


def _columns(database: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?, ?)", (table, schema))]


def _is_free_or_ours(database: sqlite3.Connection, layer: str) -> bool:
    query = "SELECT type FROM main.sqlite_master WHERE name = ? COLLATE NOCASE"
    if (found := database.execute(query, (layer,)).fetchone()) is None:
        return not database.execute("SELECT 1 FROM main.gpkg_contents WHERE identifier = ?", (layer,)).fetchone()
    if found != ("table",) or not are_our_fields(set(_columns(database, layer)) - {"fid", "geom"}):
        return False
    # A feature with no score was drawn by someone.
    return not database.execute(f"SELECT 1 FROM main.{_quoted(layer)} WHERE score IS NULL").fetchone()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _put(written: Path, path: Path) -> None:
    if not path.exists() or path.stat().st_size == 0:
        for log in (Path(f"{path}-wal"), Path(f"{path}-journal")):
            if log.exists() and log.stat().st_size:  # SQLite would play it back into the new file
                raise FileExistsError(f"{log}: belongs to an earlier {path.name}; close its program, or remove it")
        move_into_place(written, path)
        return
    with _connect(path) as database:
        database.execute("ATTACH ? AS fresh", (bytes(written),))
        database.execute("BEGIN IMMEDIATE")
        [(layer,)] = database.execute("SELECT table_name FROM fresh.gpkg_contents")
        if not _is_free_or_ours(database, layer):
            raise FileExistsError(f"{path}: now has a layer {layer!r} that is not skyground's")
        _copy_layer(database, layer)
        database.execute("COMMIT")


def _copy_layer(database: sqlite3.Connection, layer: str) -> None:
    definitions = dict(database.execute("SELECT name, sql FROM fresh.sqlite_master").fetchall())
    for table in (layer, f"rtree_{layer}_geom"):
        database.execute(f"DROP TABLE IF EXISTS main.{_quoted(table)}")
        database.execute(definitions[table])
        database.execute(f"INSERT INTO main.{_quoted(table)} SELECT * FROM fresh.{_quoted(table)}")
    for table in CATALOGUES:
        if not _columns(database, table):
            database.execute(definitions[table])
        columns = ", ".join(_columns(database, table, "fresh"))
        database.execute(f"DELETE FROM main.{table} WHERE table_name = ? COLLATE NOCASE", (layer,))
        copy = f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM fresh.{table} WHERE table_name = ?"
        database.execute(copy, (layer,))
    _copy_crs(database, layer)
    # Last, since the triggers call functions that only GIS programs define.
    for (trigger,) in database.execute(
        "SELECT sql FROM fresh.sqlite_master WHERE type = 'trigger' AND tbl_name = ?", (layer,)
    ).fetchall():
        database.execute(trigger)


def _copy_crs(database: sqlite3.Connection, layer: str) -> None:
    """Each file numbers its coordinate systems for itself, and every geometry holds that number."""
    found = database.execute(
        "SELECT * FROM fresh.gpkg_spatial_ref_sys WHERE srs_id IN (SELECT srs_id FROM fresh.gpkg_contents)"
    )
    crs = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
    if (number := _number_crs(database, crs)) == crs["srs_id"]:
        return

    def renumbered(geometry: bytes) -> bytes:
        is_little_endian = geometry[3] & 1
        return geometry[:4] + struct.pack("<i" if is_little_endian else ">i", number) + geometry[8:]

    database.create_function("renumbered", 1, renumbered)
    database.execute(f"UPDATE main.{_quoted(layer)} SET geom = renumbered(geom)")
    for table in ("gpkg_contents", "gpkg_geometry_columns"):
        database.execute(f"UPDATE main.{table} SET srs_id = ? WHERE table_name = ?", (number, layer))


def _number_crs(database: sqlite3.Connection, crs: dict[str, str | int]) -> int:
    """The system's number in the main file, to which it is added if it is new."""
    columns = _columns(database, "gpkg_spatial_ref_sys")
    values = {name: crs.get(name, {"definition_12_063": "undefined"}.get(name)) for name in columns}
    has_code, has_definition = crs["organization"] != "NONE", crs["definition"] != "undefined"
    if has_code:
        same = "upper(organization) = :organization AND organization_coordsys_id = :organization_coordsys_id"
    elif has_definition:
        same = "definition = :definition"
    elif "definition_12_063" in columns:
        same = "definition_12_063 = :definition_12_063"
    else:
        raise sqlite3.NotSupportedError("it lacks the WKT 2 extension, which this coordinate system needs")
    if known := database.execute(f"SELECT srs_id FROM main.gpkg_spatial_ref_sys WHERE {same}", values).fetchone():
        return known[0]
    taken = {number for (number,) in database.execute("SELECT srs_id FROM main.gpkg_spatial_ref_sys")}
    values["srs_id"] = number = max(*taken, 100_000) + 1 if crs["srs_id"] in taken else int(crs["srs_id"])
    marks = ", ".join("?" * len(values))
    database.execute(f"INSERT INTO main.gpkg_spatial_ref_sys VALUES ({marks})", list(values.values()))
    return number


GEOPACKAGE = OutputKind("a GeoPackage", _is_geopackage, _put)
