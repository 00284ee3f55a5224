# SPDX-License-Identifier: MIT
"""One CPU's trace unit: blocks in; packets out, with the lines that a decoder should print."""

import itertools
import random

from . import packets
from .execution import Place
from .instructions import DIRECT, INDIRECT, SVC

CALL, IRQ = 0x2, 0xE
RETURN_STACK_DEPTH = 15


def start_of(block):
    return Place(block.addresses[0], block.set)


class Tracer:
    """All CPUs share `clock`. `kernel` is a handler's Execution, or None to filter it out."""

    def __init__(self, features, trace_id, clock, kernel, filters):
        self.features, self.trace_id, self.clock, self.kernel = features, trace_id, clock, kernel
        self.events, self._filters = [], filters
        self._random = random.Random(features.seed * 128 + trace_id)
        self._packets = packets.Packets()
        self._undelivered = []  # events that wait for the next P0 element
        self._returns = []
        self._depth = self._cycles = self._synced_at = 0
        self._tid = self._level = 0
        self._context = None  # what the decoder was last told
        self._on = self._synced = self._in_transaction = self._pop_uncommitted = False
        self._address_owed = self._context_owed = False
        self._may_pop = False

    def _chance(self, period):
        return period and self._random.random() * period < 1

    def _expect(self, line):
        self._undelivered.append(f"{self.trace_id:02x} {line}")

    def _expect_range(self, addresses, end, taken=True):
        self._expect(f"{addresses[0]:x} {end:x} {len(addresses)} {'NE'[taken]}")

    # Speculation

    def _deepen(self, count=1):
        self._depth = min(self._depth + count, self.features.speculation)

    def _element(self):
        """Follows each P0 element of the true path."""
        self.events += self._undelivered
        self._undelivered.clear()
        self._deepen()

    def _commit(self, count):
        if count:
            self._packets.commit(count)
        self._depth -= count
        self._pop_uncommitted &= self._depth > 0

    def _wrong_path(self, block, mispredicted):
        room = self.features.speculation - mispredicted
        count = self._random.randint(not mispredicted, min(room, 8))
        for _ in range(count):
            self._packets.atom(self._chance(2))
            self._deepen()
            if self._chance(6):
                self._packets.address(start_of(block))
        if count and self._sync_is_due() and not self.features.return_stack:
            self._sync()
            self._packets.address_with_context(start_of(block), *self._identity(), False)
        self._packets.cancel(count, mispredicted)
        self._depth -= count

    # Syncs, addresses and contexts

    def _sync_is_due(self):
        period = self.features.sync_period
        return period and len(self._packets.out) - self._synced_at >= period

    def _sync(self):
        # OpenCSD 1.3 empties the return stack at once, ahead of the uncommitted elements.
        if self._pop_uncommitted:
            self._commit(self._depth)
        self._packets.sync(self._depth, self.features.cycle_counts, self._in_transaction)
        self._synced, self._synced_at = True, len(self._packets.out)
        self._returns.clear()
        self._may_pop = False
        self._context_owed = True

    def _identity(self):
        traced = self.features.context_id, self.features.vmid
        return self._level, *(self._tid if on else None for on in traced)

    def _arrive(self, place, may_pop=True):
        """Tells the decoder whatever it lacks to go on from `place`."""
        if not self._synced or self._sync_is_due():
            self._sync()
        if not self._on:
            self._packets.put(packets.TRACE_ON)
            self._expect("ON")
            self._returns.clear()
            self._on, self._context = True, None
        context = *self._identity(), place.set == "A64"
        # After a sync, hardware may give some atoms before the address and the context.
        may_wait = not (self._address_owed or self.features.return_stack) and self._chance(2)
        if context != self._context or (self._context_owed and not may_wait):
            self._packets.address_with_context(place, *self._identity(), self._chance(4))
            level, *ids, wide = self._context = context
            ids = " ".join("-" if id is None else f"{id:x}" for id in ids)
            self._expect(f"CTX {level} NS {64 if wide else 32} {ids}")
            self._context_owed = False
        elif may_pop and self._may_pop and self._returns[-1:] == [place]:
            self._returns.pop()
            self._pop_uncommitted = True
        elif self._address_owed:
            self._packets.address(place)
        self._address_owed = self._may_pop = False

    def _leave(self, block):
        """What a block's last instruction does to the return stack, and to the next address."""
        if not block.taken:
            return
        if block.links and self.features.return_stack:
            self._returns = [*self._returns[1 - RETURN_STACK_DEPTH :], Place(block.end, block.set)]
        broadcast = self.features.branch_broadcast
        self._address_owed = block.kind == INDIRECT or (broadcast and block.kind == DIRECT)
        self._may_pop = block.kind == INDIRECT and not block.links and not broadcast

    # Time

    def _timestamp(self):
        cycles = self._cycles if self.features.cycle_counts else None
        self._packets.timestamp(self.clock.now, cycles)
        self._expect(f"TS {self.clock.now:x}")

    def _pass_time(self, instructions):
        features = self.features
        self.clock.now += instructions
        commits = self._random.randint(1, self._depth) if self._depth and self._chance(4) else 0
        if features.cycle_counts:
            self._cycles += instructions
            if self._cycles >= features.cycle_counts:
                carried = commits if features.commits_in_cycle_counts else None
                self._packets.cycle_count(self._cycles - features.cycle_counts, carried)
                self._expect(f"CC {self._cycles}")
                self._depth -= carried or 0
                commits -= carried or 0
                self._cycles = 0
        self._commit(commits)
        if self._chance(features.timestamps):
            self._timestamp()

    # P0 elements

    def _atom(self, block):
        self._arrive(start_of(block))
        speculating = self.features.speculation
        if speculating and self._chance(20):
            self._wrong_path(block, False)
        mispredicted = bool(speculating and self._chance(10))
        self._packets.atom(block.taken != mispredicted)
        self._expect_range(block.addresses, block.end, block.taken)
        self._element()
        if mispredicted:
            self._wrong_path(block, True)
        self._leave(block)
        self._pass_time(len(block.addresses))

    def _exception(self, kind, addresses, back):
        """Runs `addresses`, then takes an exception that would return to `back`."""
        at_target = not addresses and self._address_owed and not self.features.return_stack
        at_target = at_target and self._on and self._context[0] == self._level and self._chance(2)
        if not at_target:
            self._arrive(Place(addresses[0], back.set) if addresses else back)
        self._packets.exception(kind, back, at_target)
        if addresses:
            self._expect_range(addresses, back.address)
        self._expect(f"EXC {kind:x} {back.address:x}")
        self._element()
        self._address_owed, self._may_pop = True, False
        self._pass_time(len(addresses))
        if not self.kernel:
            self._on = False
            return
        self._level = 2 if self.features.vmid else 1
        for block in self.kernel.blocks:
            self._atom(block)
        if not self.features.is_ete:
            self._packets.put(packets.EXCEPTION_RETURN)
        self._level = 0

    def _interrupt(self, block):
        """Returns the rest of the block."""
        cut = self._random.randrange(len(block.addresses))
        self._exception(IRQ, block.addresses[:cut], Place(block.addresses[cut], block.set))
        return block._replace(addresses=block.addresses[cut:])

    def _q(self, blocks):
        self._arrive(start_of(blocks[0]), may_pop=False)
        first, count = blocks[0], sum(len(block.addresses) for block in blocks)
        self._packets.q(count, blocks[-1].to, self._chance(4))
        if len(blocks) == 1:
            self._expect_range(first.addresses, first.end)
        else:
            self._expect(f"NOPATH {first.addresses[0]:x} {blocks[-1].to.address:x} {count}")
        self._element()
        self._commit(self._depth)  # OpenCSD drops whatever waits behind a Q element
        self._pass_time(count)

    def _source_address(self, blocks):
        """Only the last block's branch is taken."""
        self._arrive(start_of(blocks[0]), may_pop=False)
        addresses, last = [address for block in blocks for address in block.addresses], blocks[-1]
        self._packets.address(Place(addresses[-1], last.set), packets.SOURCE)
        self._expect_range(addresses, last.end)
        self._element()
        self._leave(last)
        self._pass_time(len(addresses))

    def _transaction(self, blocks):
        """A failed one runs again, so the log is the trace without its failed transactions."""
        failed = True
        while failed:
            self._arrive(start_of(blocks[0]), may_pop=False)
            self._packets.put(packets.TRANSACTION_START)
            self._expect("TX START")
            self._element()
            self._in_transaction = True
            for block in blocks:
                self._atom(block)
            self._in_transaction, failed = False, self._chance(3)
            if failed:
                self._packets.transaction_failure()
            else:
                self._packets.put(packets.TRANSACTION_COMMIT)
            self._expect("TX FAIL" if failed else "TX COMMIT")
            self._address_owed |= failed
            self._may_pop = False

    def _overflow(self, blocks):
        self._atom(blocks[0])
        self._commit(self._depth)
        if self.features.speculation:
            self._packets.atom(True)  # never committed
        self._packets.put(packets.DISCARD if self._chance(4) else packets.OVERFLOW)
        self._end_session()

    def _end_session(self):
        self.events += [line for line in self._undelivered if line[3:6] in ("TS ", "CC ")]
        self._undelivered.clear()
        self._on = self._synced = False

    def _several(self, block, later):
        """Perhaps traces some branches in an unusual way, and returns how many."""
        features = self.features
        periods = features.q_elements, features.transactions, features.overflows
        if not (features.source_addresses or any(periods)):
            return 0
        blocks, count = [block, *itertools.islice(later, 7)], 0
        for each in blocks:
            if each.kind not in (DIRECT, INDIRECT) or not self._is_traced(each):
                break
            count += 1
        if not count:
            return 0
        if self._chance(features.source_addresses):
            count = next((i + 1 for i in range(count) if blocks[i].taken), 0)
            if count:
                self._source_address(blocks[:count])
            return count
        for period, trace in zip(periods, (self._q, self._transaction, self._overflow)):
            if self._chance(period):
                count = self._random.randint(1, count)
                trace(blocks[:count])
                return count
        return 0

    def _is_traced(self, block):
        return not self._filters or any(block.addresses[0] in each for each in self._filters)

    def _trace(self, block, later):
        """Takes from the deque `later` whatever it traces along with `block`."""
        features = self.features
        if self._chance(features.interrupts):
            block = self._interrupt(block)
        if block.kind != SVC:
            count = self._several(block, later)
            if not count:
                self._atom(block)
            for _ in range(count - 1):
                later.popleft()
        elif later and not features.system_calls:
            later[0] = later[0]._replace(addresses=block.addresses + later[0].addresses)
        else:
            self._exception(CALL, block.addresses, Place(block.end, block.set))

    def run(self, tid, blocks, limit):
        """Traces a thread from the deque `blocks`, until it ends or `limit` of them have run."""
        self._tid = tid
        remaining = max(len(blocks) - limit, 0)
        if self.features.timestamps and self._is_traced(blocks[0]):
            self._arrive(start_of(blocks[0]))
            self._timestamp()
        while len(blocks) > remaining:
            if self._is_traced(block := blocks.popleft()):
                self._trace(block, blocks)
            else:
                self._on = False
        if blocks and self._is_traced(blocks[0]):
            blocks[0] = self._interrupt(blocks[0])

    def stop(self):
        """Turns the trace unit off, and returns what it has written since it was last off."""
        self._commit(self._depth)
        self._packets.put()
        data = bytes(self._packets.out)
        self._packets.out.clear()
        self._end_session()
        return data
