"""SQL that makes MySQL 9 allocate a known number of bytes in a known function. The memory is held
for as long as the session that ran the statements stays open."""

from __future__ import annotations

from typing import NamedTuple

from .session import Session


class KnownSql(NamedTuple):
    owner: str
    bytes: int
    statements: tuple[str, ...]

    def run(self, session: Session) -> None:
        for statement in self.statements:
            session.sql(statement)


KNOWN_SQL = {
    "user_variables": KnownSql("user_var_entry::mem_realloc", 20_660_000, tuple(
        "SET " + ", ".join(f"@v{first + n} = REPEAT('x', 1000)" for n in range(100))
        for first in range(0, 20_000, 100))),
    "memory_table": KnownSql("hp_get_new_block", 101_327_296, (
        "SET max_heap_table_size = 1073741824, cte_max_recursion_depth = 50000",
        "CREATE TABLE in_memory (id INT, filler VARBINARY(2000)) ENGINE = MEMORY",
        "INSERT INTO in_memory WITH RECURSIVE numbers (n) AS"
        " (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)"
        " SELECT n, 'x' FROM numbers")),
    # The server touches only about 12 MB of this one.
    "key_cache": KnownSql("init_key_cache", 67_108_272, (
        "SET GLOBAL kc.key_buffer_size = 67108864",)),
    "handlers": KnownSql("ha_innopart::open", 2_476_800, (
        "CREATE TABLE partitioned (a INT PRIMARY KEY, b INT, c INT, KEY (b), KEY (c))"
        " PARTITION BY HASH (a) PARTITIONS 256",
        *(f"HANDLER partitioned OPEN AS handler{n}" for n in range(200)))),
}
