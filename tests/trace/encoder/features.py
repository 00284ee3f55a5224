# SPDX-License-Identifier: MIT
"""What a generated trace exercises, and the registers that say so."""

import dataclasses


def option(default, text):
    return dataclasses.field(default=default, metadata={"help": text})


@dataclasses.dataclass(frozen=True)
class Features:
    """A period of N means on average once in N blocks, and 0 means never."""

    version: str = option("4.0", "4.0 to 4.6, or ete")
    sync_period: int = option(4096, "bytes between syncs, or 0 for the first alone")
    speculation: int = option(0, "the greatest depth; adds commits, cancels and mispredicts")
    return_stack: bool = option(False, "leave out the addresses of predicted returns")
    branch_broadcast: bool = option(False, "give the addresses of direct branches too")
    system_calls: bool = option(True, "trace SVC as an exception")
    interrupts: int = option(0, "the period of interrupts")
    context_id: bool = option(False, "trace the thread's ID as the context ID")
    vmid: bool = option(False, "trace the thread's ID as the VMID, as a kernel at EL2 does")
    timestamps: int = option(0, "the period of timestamps")
    cycle_counts: int = option(0, "the threshold of cycle counts")
    commits_in_cycle_counts: bool = option(False, "TRCIDR0.COMMOPT is 0")
    q_elements: int = option(0, "the period of Q elements")
    source_addresses: int = option(0, "the period of source addresses (ETE)")
    transactions: int = option(0, "the period of transactions, a third of which fail (ETE)")
    overflows: int = option(0, "the period of overflows and discards")
    seed: int = option(1, "of every choice left to chance")

    def __post_init__(self):
        if self.version not in ("ete", *(f"4.{minor}" for minor in range(7))):
            raise ValueError(f"no such version: {self.version}")
        if (self.source_addresses or self.transactions) and not self.is_ete:
            raise ValueError("source addresses and transactions need the version ete")
        if self.vmid and self.version == "4.0":
            raise ValueError("a 32-bit VMID needs the version 4.1 or later")
        if self.commits_in_cycle_counts and not (self.speculation and self.cycle_counts):
            raise ValueError("commits in cycle counts need speculation and cycle counts")

    @property
    def is_ete(self):
        return self.version == "ete"

    def registers(self, trace_id):
        switches = {
            0x0008: self.branch_broadcast,
            0x0010: self.cycle_counts,
            0x0040: self.context_id,
            0x8080: self.vmid,
            0x0800: self.timestamps,
            0x1000: self.return_stack,
            0x6000: self.q_elements,
        }
        version = 0xFF if self.is_ete else 0x40 | int(self.version[2])
        return {
            "TRCCONFIGR": 1 | sum(bits for bits, on in switches.items() if on),
            "TRCTRACEIDR": trace_id,
            "TRCIDR0": 0x0801CEA1 | (not self.commits_in_cycle_counts) << 29,
            "TRCIDR1": 0x4100F000 | version << 4,
            "TRCIDR2": 0x10000488 if self.version == "4.0" else 0x50001088,
            "TRCIDR8": self.speculation,
            "TRCAUTHSTATUS": 0xCC,
            **({"TRCDEVARCH": 0x47705A13} if self.is_ete else {}),
        }
