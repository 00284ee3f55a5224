# SPDX-License-Identifier: MIT
"""Which instructions are waypoints. Kept apart from the decoder, so that each checks the other.

The log says where each branch went, so no target is worked out here.
"""

PLAIN, DIRECT, INDIRECT, ISB, SVC = "plain", "direct", "indirect", "isb", "svc"

# Mask, value, kind, and whether it links. The first match counts.
A64 = [
    (0xFC000000, 0x94000000, DIRECT, True),  # BL
    (0xFC000000, 0x14000000, DIRECT, False),  # B
    (0xFF000000, 0x54000000, DIRECT, False),  # B.cond
    (0x7C000000, 0x34000000, DIRECT, False),  # CBZ, CBNZ, TBZ, TBNZ
    (0xFEFF0000, 0xD63F0000, INDIRECT, True),  # BLR
    (0xFE000000, 0xD6000000, INDIRECT, False),  # BR, RET, ERET
    (0xFFFFF0FF, 0xD50330DF, ISB, False),
    (0xFFE0001F, 0xD4000001, SVC, False),
]
A32 = [
    (0xFE000000, 0xFA000000, DIRECT, True),  # BLX label
    (0xFFFFFFF0, 0xF57FF060, ISB, False),
    (0xF0000000, 0xF0000000, PLAIN, False),
    (0x0F000000, 0x0B000000, DIRECT, True),  # BL
    (0x0F000000, 0x0A000000, DIRECT, False),  # B
    (0x0F000000, 0x0F000000, SVC, False),
    (0x0FFFFFF0, 0x012FFF30, INDIRECT, True),  # BLX
    (0x0FFFFFF0, 0x012FFF10, INDIRECT, False),  # BX
    (0x0E108000, 0x08108000, INDIRECT, False),  # LDM with PC
    (0x0E000010, 0x06000010, PLAIN, False),  # media
    (0x0C50F000, 0x0410F000, INDIRECT, False),  # LDR PC
    (0x0D800000, 0x01000000, PLAIN, False),  # comparisons, hints, MOVW
    (0x0E000090, 0x00000090, PLAIN, False),  # multiplies, other loads and stores
    (0x0C00F000, 0x0000F000, INDIRECT, False),  # arithmetic into PC
]
T32_NARROW = [
    (0xFF00, 0xDF00, SVC, False),
    (0xFF00, 0xDE00, PLAIN, False),  # UDF
    (0xF000, 0xD000, DIRECT, False),  # B.cond
    (0xF800, 0xE000, DIRECT, False),  # B
    (0xF500, 0xB100, DIRECT, False),  # CBZ, CBNZ
    (0xFF80, 0x4780, INDIRECT, True),  # BLX
    (0xFF80, 0x4700, INDIRECT, False),  # BX
    (0xFF00, 0xBD00, INDIRECT, False),  # POP with PC
    (0xFD87, 0x4487, INDIRECT, False),  # ADD PC, MOV PC
]
T32_WIDE = [
    (0xFFFFFFF0, 0xF3BF8F60, ISB, False),
    (0xF800C000, 0xF000C000, DIRECT, True),  # BL, BLX label
    (0xF800D000, 0xF0009000, DIRECT, False),  # B
    (0xFB80D000, 0xF3808000, PLAIN, False),  # hints and barriers
    (0xF800D000, 0xF0008000, DIRECT, False),  # B.cond
    (0xFFF0FFE0, 0xE8D0F000, INDIRECT, False),  # TBB, TBH
    (0xFF70F000, 0xF850F000, INDIRECT, False),  # LDR PC
    (0xFE508000, 0xE8108000, INDIRECT, False),  # LDM with PC
]


def classify(instruction_set, word):
    """Returns the size, the kind, and whether it links, given the four bytes at its address."""
    size, table = 4, A64 if instruction_set == "A64" else A32
    if instruction_set == "T32":
        if word & 0xFFFF < 0xE800:
            size, table, word = 2, T32_NARROW, word & 0xFFFF
        else:
            table, word = T32_WIDE, (word & 0xFFFF) << 16 | word >> 16
    for mask, value, kind, links in table:
        if word & mask == value:
            return size, kind, links
    return size, PLAIN, False
