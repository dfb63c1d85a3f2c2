"""Invented histories of a MySQL server, a point a second, in which every figure is known."""

from prof.format import wire
from prof.tally.html.invented import CHANGES, MIB, POINT, START_UNIX_MS, UNTOUCHED, Recording

SESSIONS, SESSION = 29, 30
OPEN, RUNNING, SYSTEM = 1, 2, 8
PEAK, EXIT = 4, 8
FILES = 50 * MIB
QUERY = ("mysql_execute_command", "dispatch_command", "handle_connection", "start_thread")

# The functions by which the rules know each part.
STACKS = {
    "pool": ("buf_chunk_init", "buf_pool_init", "main"),
    "log": ("log_allocate_buffer", "main"),
    "key cache": ("my_large_malloc", "init_key_cache", "main"),
    "transactions": ("trx_allocate_for_mysql", *QUERY),
    "sort": ("Filesort_buffer::allocate_block", *QUERY),
    "temporary": ("temptable::Block::Block", *QUERY),
    "prepared": ("Prepared_statement::prepare", *QUERY),
    "variables": ("user_var_entry::store", *QUERY),
    "plugin": ("plugin:map_more", "udf_handler::val_int", *QUERY),
}
MAPPED = {"pool", "key cache", "plugin"}


class History(Recording):
    """Sizes are MiB. The server starts in its first second, with 200 MiB of heap and `pool`."""

    def __init__(self, limit, pool=128):
        super().__init__("mysqld")
        self.limit, self.others = limit, 0
        self.late = 0  # of the sites' bytes, those that came after a point's counters were read
        self.keys = {part: self.site(*stack, mapped=part in MAPPED)
                     for part, stack in STACKS.items()}
        self.parts, self.sessions = {}, {}
        self.tick()
        self.hold("log", 200)
        self.hold("pool", pool, resident=10)
        self.tick()

    def hold(self, part, requested, resident=None, count=1):
        """What the server holds of a part, apart from its sessions."""
        self.parts[part] = requested, requested if resident is None else resident, count

    def session(self, number, user, part, requested, resident=None, shape="", flags=OPEN):
        self.sessions[number] = (user, part, requested,
                                 requested if resident is None else resident, shape, flags)

    def tick(self, seconds=1):
        for _ in range(seconds):
            self.time_ms += self.interval_ms
            self.history += self._moment(1)
        return self

    def mark_peak(self, time_ms):
        """The present state is that of the heap's peak, which is dated earlier."""
        now_ms, self.time_ms = self.time_ms, time_ms
        self.history += self._moment(PEAK)
        self.time_ms = now_ms

    def save(self, folder, ending=None):
        """With no `ending` the server was killed."""
        if ending == "exit":
            self.history += self._moment(EXIT)
        if ending:
            self.history.append(wire.record(wire.END))
        return self.write(folder / "mysqld.tally")

    def _sites(self):
        sums = {part: list(self.parts.get(part, (0, 0, 0))) for part in self.keys}
        for _, part, requested, resident, _, _ in self.sessions.values():
            sums[part] = [a + b for a, b in zip(sums[part], (requested, resident, 1))]
        return {self.keys[part]: (int(requested * MIB), int(resident * MIB), count)
                for part, (requested, resident, count) in sums.items()}

    def _moment(self, flags):
        sites = self._sites()
        changes, untouched, last, last_untouched = [], [], 0, 0
        for key, (requested, resident, count) in sorted(sites.items()):
            details = [count, 0, self.time_ms // 2] if requested else []
            changes += [key - last, requested, *details]
            last = key
            if requested > resident:
                untouched += [key - last_untouched, requested - resident]
                last_untouched = key
        records = [wire.record(CHANGES, *changes), wire.record(UNTOUCHED, *untouched),
                   wire.record(SESSIONS, 1, 1, 1, 0)]
        for number, (user, part, size, _, shape, state) in self.sessions.items():
            running = bool(state & RUNNING)
            records.append(wire.record(SESSION, number, user, 1, shape, state, 1, int(running), 1,
                                       1, self.keys[part], 2 + running, int(size * MIB), 1, 0, 1))
        (heap, live), (mapped, filled) = (
            [sum(site[field] for key, site in sites.items() if key % 2 == kind) for field in (0, 1)]
            for kind in (0, 1))
        live -= self.late * MIB
        own = live + filled + MIB
        return [*records, wire.record(
            POINT, self.time_ms, START_UNIX_MS + self.time_ms, flags, own + FILES, own, FILES, 0, 0,
            0, 40, self.limit * MIB, 1, own + int(self.others * MIB), heap - self.late * MIB,
            0, 0, 0, 0, 0, MIB, heap, mapped, MIB // 2, live, 0, 0, 0, 0, MIB, filled, 0, FILES)]
