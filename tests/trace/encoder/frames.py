# SPDX-License-Identifier: MIT
"""The CoreSight formatter: several trace IDs in frames of 16 bytes."""

import random

FRAME_SYNC = b"\xff\xff\xff\x7f"
BARRIER = FRAME_SYNC * 4  # what Linux writes where a sink has lost trace


def interleave(streams, seed):
    """Yields (ID, byte) from `streams`, a dictionary by ID, in bursts."""
    chance, positions = random.Random(seed), dict.fromkeys(streams, 0)
    while positions:
        trace_id = chance.choice(list(positions))
        start = positions[trace_id]
        positions[trace_id] += chance.choice((1, 2, 3, 8, 40, 200))
        for byte in streams[trace_id][start : positions[trace_id]]:
            yield trace_id, byte
        if positions[trace_id] >= len(streams[trace_id]):
            del positions[trace_id]


def format_frames(streams, seed=1, sync_period=0):
    """The last frame is padded under ID 0. A TPIU puts a sync before every `sync_period` frames."""
    items = list(interleave(streams, seed))
    count, out, at, current, frames = len(items), bytearray(), 0, None, 0
    items += [(0, 0)] * 16
    while at < count:
        if sync_period and frames % sync_period == 0:
            out += FRAME_SYNC
        frame, flags = bytearray(16), 0
        for pair in range(8):
            (trace_id, byte), (next_id, next_byte) = items[at : at + 2]
            if trace_id != current:
                frame[2 * pair : 2 * pair + 2] = trace_id << 1 | 1, byte
                current = trace_id
                at += pair < 7
            elif next_id != current and pair < 7:
                # An ID cannot stand in an odd byte, so it comes early and is marked as delayed.
                frame[2 * pair : 2 * pair + 2] = next_id << 1 | 1, byte
                flags |= 1 << pair
                current = next_id
                at += 1
            else:
                frame[2 * pair : 2 * pair + 2] = byte & 0xFE, next_byte
                flags |= (byte & 1) << pair
                at += 1 + (pair < 7)
        frame[15] = flags
        out += frame
        frames += 1
    return bytes(out)
