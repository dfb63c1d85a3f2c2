"""Five kinds of load, each a fixed amount of work, so that it can be repeated on another allocator.
The connections that a load leaves open last until the server stops."""

from support import wait_until

TABLES = 300
SORT = "SELECT id FROM sbtest1 ORDER BY c LIMIT 9000, 1"
GROUPING = "SELECT COUNT(*) FROM (SELECT c, COUNT(*) FROM sbtest1 GROUP BY c) AS grouped"


def each_runs(sessions, sql):
    """Eight at a time."""
    for first in range(0, len(sessions), 8):
        for session in sessions[first:first + 8]:
            session.send(sql)
        for session in sessions[first:first + 8]:
            session.receive()


def transactions(server):
    server.sysbench_prepare()
    server.sysbench_run(threads=32, transactions=2000)


def idle_connections(server):
    server.sysbench_prepare(tables=1)
    each_runs([server.session() for _ in range(200)], SORT)


def closed_reports(server):
    server.sysbench_prepare(tables=1)
    sessions = [server.session() for _ in range(64)]
    each_runs(sessions, "SET sort_buffer_size = 8388608, group_concat_max_len = 8000000")
    for sql in SORT, GROUPING, "SELECT GROUP_CONCAT(c, pad) INTO @all FROM sbtest1":
        each_runs(sessions, sql)
    for session in sessions:
        session.close()
    wait_until(lambda: server.sql("SHOW STATUS LIKE 'Threads_connected'")[0][1] == "1")


def many_tables(server):
    columns = ", ".join(f"c{number} VARCHAR(20)" for number in range(30))
    sessions = [server.session() for _ in range(8)]
    for number in range(TABLES):
        sessions[0].sql(f"CREATE TABLE t{number} (id INT PRIMARY KEY, {columns})")
    each_runs(sessions, ";".join(f"SELECT * FROM t{number}" for number in range(TABLES)))


def prepared_statements(server):
    """Every other connection then leaves, which leaves holes among what the rest hold."""
    server.sysbench_prepare(tables=1)
    sessions = [server.session() for _ in range(40)]
    for first in range(0, 300, 30):
        each_runs(sessions, ";".join(
            f"PREPARE s{number} FROM 'SELECT c FROM sbtest1 WHERE id = ? AND k > {number}';"
            f"SET @v{number} = REPEAT('x', {40 * number})" for number in range(first, first + 30)))
    for session in sessions[::2]:
        session.close()


LOADS = {load.__name__: load for load in (transactions, idle_connections, closed_reports,
                                          many_tables, prepared_statements)}
