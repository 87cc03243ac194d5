"""A user's node files once each column has its role and each row its node."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from bench.data.assemble import counted
from bench.data.dataset import Role
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers.columns import Column, Table
from bench.data.readers.node_files import NodeFiles, repeated_rows
from bench.data.readers.node_list import NodeList
from bench.data.readers.roles import FEATURE, LABEL, MASK, SPLIT, assign_roles, describe_roles
from bench.errors import BadInput


class NodeData:
    """It also gathers what `inspect` will say: `notes`, and `file_roles` for what is no table."""

    def __init__(self, nodes: NodeList, files: NodeFiles, keys: ReadKeys) -> None:
        self.nodes, self.files, self.keys = nodes, files, keys
        self.notes = [*nodes.edges.notes, *nodes.notes]
        self.file_roles = list(files.passed_over)

        columns = [column for file in files.tables for column in file.table.columns]
        ids = [file.id_column for file in files.tables if file.id_column]
        features = [*files.matrices, *(file.path for file in files.lists)]
        if files.label_arrays and keys.label is None:
            keys = keys.model_copy(update={"label": ()})
        self.roles = assign_roles(columns, ids, keys, features[0].name if features else None)

        self.places: dict[Table, np.ndarray] = {}  # the node of each row
        for file in files.tables:
            table = file.table
            if file.id_column:
                self.places[table] = nodes.places(file)
                used = self.columns(LABEL, SPLIT, MASK, FEATURE, table=table)
                table = table.without(repeated_rows(file, used), "a node that is listed already")
            else:
                self.places[table] = np.argsort(self.rows_of(file.path, len(table)))
            self.notes += table.notes

    def columns(self, *roles: str, table: Table | None = None) -> list[Column]:
        chosen = (column for column, role in self.roles.items() if role in roles)
        return [column for column in chosen if table in (None, column.table)]

    def by_node(self, table: Table, values: np.ndarray, absent: int) -> np.ndarray:
        """From a value for each of the table's rows."""
        placed = np.full((len(self.nodes), *values.shape[1:]), absent, values.dtype)
        placed[self.places[table]] = values
        return placed

    def in_node_order(self, path: Path, matrix: Any) -> Any:
        rows = self.rows_of(path, matrix.shape[0] if matrix.ndim else 0)
        if (np.diff(rows) > 0).all():
            return matrix
        return (csr_array(matrix) if issparse(matrix) else matrix)[rows]

    def rows_of(self, path: Path, count: int) -> np.ndarray:
        """Each node's row in a file without ids."""
        nodes, rows, origin = self.nodes, self.keys.rows, self.nodes.origin.name
        if count != len(nodes):
            raise BadInput(
                f"{path} has {counted(count, 'row')} and no ids, so it needs one for each of the "
                f"{counted(len(nodes), 'node')} of {origin}"
            )
        if rows is None and nodes.numbers is not None and (np.diff(nodes.numbers) < 0).any():
            by_id = f"if its row i is the node i, add {flag('rows', 'by-id')}"
            if not origin.lower().startswith("nodes."):
                as_listed = f"if it follows {origin}, add {flag('rows', 'as-listed')}"
                raise BadInput(f"{path} has no ids; {by_id}, and {as_listed}")
            self.notes.append(f"{path.name} is taken in the order of {origin}; {by_id}")
        order = f"its rows follow the order of {origin}"
        if rows == "by-id" or path == nodes.origin:
            order = f"its first row is the node {0 if rows == 'by-id' else nodes.ids[0].as_py()}"
        self.file_roles.append(Role(path.name, "no ids", order))
        return nodes.by_id(path) if rows == "by-id" else np.arange(count)

    def all_roles(self) -> list[Role]:
        roles = [*describe_roles(self.roles), *self.file_roles]
        files = list(dict.fromkeys(role.file for role in roles))
        return sorted(roles, key=lambda role: files.index(role.file))
