# SPDX-License-Identifier: MIT
"""Writes a Recording as the perf.data that `perf record -e cs_etm//` would."""

import ctypes
import dataclasses
import itertools
import struct

from .execution import PAGE
from .features import option
from .frames import BARRIER, format_frames
from .recording import FIRST_PID, default_trace_id

MMAP, COMM, EXIT, MMAP2, AUX, ITRACE_START, HW_ID = 1, 3, 4, 10, 11, 12, 21
HEADER_ATTR, HEADER_BUILD_ID, FINISHED_ROUND, AUXTRACE_INFO, AUXTRACE = 64, 67, 68, 70, 71
HEADER_FEATURE, COMPRESSED = 80, 81
FEATURE_BUILD_ID, FEATURE_ARCH, FEATURE_AUXTRACE, FEATURE_COMPRESSED = 2, 6, 18, 27
MISC_KERNEL, MISC_USER = 1, 2
MISC_EXEC, MISC_MMAP_BUILD_ID, MISC_BUILD_ID_SIZE = 1 << 13, 1 << 14, 1 << 15
SAMPLE_IP, SAMPLE_TID, SAMPLE_TIME, SAMPLE_CPU, SAMPLE_IDENTIFIER = 1, 2, 4, 0x80, 0x10000
PMU_TYPE, TRACE_EVENT, TRACKING_EVENT, ATTR_SIZE, FILE_HEADER_SIZE = 8, 1, 2, 128, 104
NOBODY = 0xFFFFFFFF
KERNEL_NAME = "[kernel.kallsyms]"


@dataclasses.dataclass(frozen=True)
class Layout:
    metadata: int = option(1, "0 to 2. With 2, the trace IDs come in records of their own")
    per_thread: bool = option(False, "an AUX area for each thread, not for each CPU")
    piped: bool = option(False, "as perf writes to a pipe")
    zstd: bool = option(False, "compress the records")
    raw: bool = option(False, "no frames, as from a TRBE; in a snapshot too")
    barriers: bool = option(False, "before each stretch of frames")
    round: int = option(1, "how many time slices perf saves at once, one area after another")
    build_ids: str = option("header", "header, mmap or none")
    directory: str = option("", "where the files are said to be, if not where they are")


def _record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _padded(text, unit=8):
    data = text.encode(errors="surrogateescape")
    return data + bytes(unit - len(data) % unit)


class _Compressor:
    """One zstd stream that is flushed but never ended, cut into records anywhere, as perf's is."""

    class Buffer(ctypes.Structure):
        _fields_ = [("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("at", ctypes.c_size_t)]

    def __init__(self):
        self._zstd = ctypes.CDLL("libzstd.so.1")
        self._zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
        self._stream = ctypes.c_void_p(self._zstd.ZSTD_createCCtx())

    def records(self, data, piece=200):
        for start in range(0, len(data), piece):
            part, space = data[start : start + piece], ctypes.create_string_buffer(2 * piece + 100)
            source = self.Buffer(part, len(part), 0)
            target = self.Buffer(ctypes.cast(space, ctypes.c_char_p), len(space), 0)
            buffers, flush = (ctypes.byref(target), ctypes.byref(source)), 1
            if self._zstd.ZSTD_compressStream2(self._stream, *buffers, flush):
                raise RuntimeError("zstd did not flush")
            yield _record(COMPRESSED, space.raw[: target.at])


class _Writer:
    def __init__(self, recording, layout, file):
        self.recording, self.layout, self.file = recording, layout, file
        self.compressor = _Compressor() if layout.zstd else None
        self.index, self.heads, self.announced = [], {}, set()
        self.sample_type = SAMPLE_IP | SAMPLE_TID | SAMPLE_IDENTIFIER
        if not layout.per_thread:
            self.sample_type |= SAMPLE_TIME
        # A record of a trace ID names its CPU in no other way.
        if not layout.per_thread or layout.metadata == 2:
            self.sample_type |= SAMPLE_CPU

    def attributes(self):
        features = self.recording.tracers[0].features
        switches = {
            8: features.branch_broadcast,
            12: features.cycle_counts,
            14: features.context_id,
            15: features.vmid,
            28: features.timestamps,
            29: features.return_stack,
        }
        config = sum(1 << bit for bit, on in switches.items() if on)
        # sample_id_all, exclude_hv and exclude_kernel; then mmap, comm, task, mmap2 and comm_exec.
        flags = 1 << 18 | 1 << 6 | (not self.recording.kernel) << 5
        tracking = flags | 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24
        for event, kind, config, flags in (
            (TRACE_EVENT, PMU_TYPE, config, flags),
            (TRACKING_EVENT, 1, 9, tracking),
        ):
            fields = kind, ATTR_SIZE, config, 1, self.sample_type, 4, flags
            yield event, struct.pack("<IIQQQQQ", *fields).ljust(ATTR_SIZE, b"\0")

    def metadata(self):
        version, tracers = self.layout.metadata, self.recording.tracers
        words = [version, PMU_TYPE << 32 | len(tracers), 0]
        for cpu, tracer in enumerate(tracers):
            if version == 0 and tracer.features.is_ete:
                raise ValueError("metadata of version 0 cannot describe ETE")
            trace_id = default_trace_id(cpu) if version == 2 else tracer.trace_id
            values = [*tracer.features.registers(trace_id).values(), *[1] * (version == 2)]
            words += [0x5050505050505050 if tracer.features.is_ete else 0x4040404040404040, cpu]
            words += [len(values)] * (version > 0) + values
        return _record(AUXTRACE_INFO, struct.pack(f"<II{len(words)}Q", 3, 0, *words))

    def path(self, elf):
        return f"{self.layout.directory or elf.path.parent}/{elf.path.name}"

    def build_ids(self, kind):
        processes = self.recording.processes.values()
        files = {self.path(elf): (elf, MISC_USER) for run in processes for elf, _ in run.images}
        if self.recording.kernel:
            files[KERNEL_NAME] = self.recording.kernel.images[0].elf, MISC_KERNEL
        for path, (elf, misc) in files.items() if self.layout.build_ids == "header" else ():
            body = struct.pack("<i20sB3x", -1, elf.build_id, len(elf.build_id)) + _padded(path, 64)
            yield _record(kind, body + bytes(4 * (kind != 0)), misc | MISC_BUILD_ID_SIZE)

    def features(self):
        features = {FEATURE_ARCH: struct.pack("<I", 64) + _padded("aarch64", 64)}
        if self.layout.zstd:
            features[FEATURE_COMPRESSED] = struct.pack("<5I", 0, 1, 1, 2, 1 << 19)
        return features

    def sideband(self, kind, body, session, misc=0, event=TRACKING_EVENT):
        trailer = struct.pack("<II", session.pid, session.pid)
        if self.sample_type & SAMPLE_TIME:
            trailer += struct.pack("<Q", session.time)
        if self.sample_type & SAMPLE_CPU:
            trailer += struct.pack("<I4x", session.cpu)
        return _record(kind, body + trailer + struct.pack("<Q", event), misc)

    def process(self, pid, session):
        run, session = self.recording.processes[pid], session._replace(pid=pid)
        ids = struct.pack("<II", pid, pid)
        yield self.sideband(COMM, ids + _padded(run.name[:15]), session, MISC_EXEC)
        for elf, bias in run.images:
            for offset, address, size in elf.code:
                slack = address % PAGE
                length = -(-(slack + size) // PAGE) * PAGE
                body = ids + struct.pack("<QQQ", address + bias - slack, length, offset - slack)
                misc = MISC_USER
                if self.layout.build_ids == "mmap":
                    body += struct.pack("<B3x20s", len(elf.build_id), elf.build_id)
                    misc |= MISC_MMAP_BUILD_ID
                else:
                    body += struct.pack("<IIQQ", 8, 1, 1, 0)
                body += struct.pack("<II", 5, 2) + _padded(self.path(elf))
                yield self.sideband(MMAP2, body, session, misc)

    def put_from_ring(self, records):
        data = b"".join(records)
        self.file.writelines(self.compressor.records(data) if self.compressor else [data])

    def ring_of(self, session):
        return session.pid - FIRST_PID if self.layout.per_thread else session.cpu

    def announce(self, session, offset, size):
        """The kernel's records of a session."""
        ids = struct.pack("<II", session.pid, session.pid)
        yield self.sideband(ITRACE_START, ids, session, event=TRACE_EVENT)
        if self.layout.metadata == 2 and session.cpu not in self.announced:
            self.announced.add(session.cpu)
            trace_id = struct.pack("<Q", self.recording.tracers[session.cpu].trace_id)
            yield self.sideband(HW_ID, trace_id, session, event=TRACE_EVENT)
        aux = struct.pack("<QQQ", offset, size, self.layout.raw << 8)
        yield self.sideband(AUX, aux, session, event=TRACE_EVENT)

    def put_ring(self, ring, sessions):
        """The records, and then the trace of all the sessions, which perf never compresses."""
        head, data = self.heads.get(ring, 0), b""
        for session in sessions:
            self.put_from_ring(self.announce(session, head + len(data), len(session.data)))
            data += session.data
        self.heads[ring] = head + len(data)
        data += bytes(-len(data) % 8)
        owner = (session.pid, NOBODY) if self.layout.per_thread else (NOBODY, session.cpu)
        if not self.layout.piped:
            self.index.append(self.file.tell())
        body = struct.pack("<QQQIII4x", len(data), head, session.time, ring, *owner)
        self.file.writelines([_record(AUXTRACE, body), data])

    def put_round(self, sessions):
        for ring, own in itertools.groupby(sorted(sessions, key=self.ring_of), self.ring_of):
            self.put_ring(ring, own)
        self.file.write(_record(FINISHED_ROUND, b""))

    def sink(self, session):
        if self.layout.raw:
            return session.data
        frames = format_frames({self.recording.tracers[session.cpu].trace_id: session.data})
        return BARRIER * self.layout.barriers + frames

    def put_data(self, size):
        sessions = self.recording.sessions
        before = sessions[0]._replace(time=sessions[0].time - 1)
        self.file.write(self.metadata())
        if self.recording.kernel:
            _, address, length = self.recording.kernel.images[0].elf.code[0]
            body = struct.pack("<IIQQQ", NOBODY, 0, address, length, address)
            body += _padded(KERNEL_NAME + "_text")
            self.file.write(self.sideband(MMAP, body, before, MISC_KERNEL))
        for pid in self.recording.processes:
            self.put_from_ring(self.process(pid, before))
        sunk = [session._replace(data=self.sink(session)) for session in sessions]
        repeats = max(1, -(-size // sum(len(session.data) for session in sunk)))
        duration, step = self.recording.tracers[0].clock.now - before.time, self.layout.round
        for repeat in range(repeats):
            later = [session._replace(time=session.time + repeat * duration) for session in sunk]
            for first in range(0, len(later), step):
                self.put_round(later[first : first + step])
        last = sessions[-1]._replace(time=before.time + repeats * duration + 1)
        for pid in self.recording.processes:
            body = struct.pack("<IIIIQ", pid, 1, pid, 1, last.time)
            self.put_from_ring([self.sideband(EXIT, body, last._replace(pid=pid))])
        return repeats

    def write_piped(self, size):
        self.file.write(b"PERFILE2" + struct.pack("<Q", 16))
        for event, attribute in self.attributes():
            self.file.write(_record(HEADER_ATTR, attribute + struct.pack("<Q", event)))
        for feature, body in self.features().items():
            self.file.write(_record(HEADER_FEATURE, struct.pack("<Q", feature) + body))
        self.file.writelines(self.build_ids(HEADER_BUILD_ID))
        return self.put_data(size)

    def write_file(self, size):
        file, attributes = self.file, list(self.attributes())
        file.write(bytes(FILE_HEADER_SIZE))
        file.writelines(struct.pack("<Q", event) for event, _ in attributes)
        attributes_at = file.tell()
        for i, (_, attribute) in enumerate(attributes):
            file.write(attribute + struct.pack("<QQ", FILE_HEADER_SIZE + 8 * i, 8))
        data_at = file.tell()
        repeats = self.put_data(size)
        data_end = file.tell()

        features = self.features()
        entries = b"".join(struct.pack("<QQ", offset, 48) for offset in self.index)
        features[FEATURE_AUXTRACE] = struct.pack("<Q", len(self.index)) + entries
        if build_ids := b"".join(self.build_ids(0)):
            features[FEATURE_BUILD_ID] = build_ids
        at = data_end + 16 * len(features)
        for feature in sorted(features):
            file.write(struct.pack("<QQ", at, len(features[feature])))
            at += len(features[feature])
        file.writelines(features[feature] for feature in sorted(features))

        file.seek(0)
        sections = attributes_at, data_at - attributes_at, data_at, data_end - data_at, 0, 0
        file.write(b"PERFILE2" + struct.pack("<8Q", FILE_HEADER_SIZE, ATTR_SIZE + 16, *sections))
        file.write(sum(1 << feature for feature in features).to_bytes(32, "little"))
        return repeats


def write_perf_data(recording, path, layout=Layout(), size=0):
    """Repeats the run until the trace has `size` bytes, and returns how many times it is there."""
    with open(path, "wb") as file:
        writer = _Writer(recording, layout, file)
        return writer.write_piped(size) if layout.piped else writer.write_file(size)
