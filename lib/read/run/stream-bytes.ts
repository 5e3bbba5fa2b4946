import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { lastAtMost } from '../../sorted.js';
import type { Descriptors } from '../descriptors.js';
import { type HeldBytes, readArena } from './arena.js';
import type { ByteSource } from './frames.js';
import type { StreamState } from './state.js';

export const SEGMENT_NAME = /^([0-9a-f]{16})\.segment$/;

export const indexPath = (segment: string): string => segment.replace(/\.segment$/, '.index');

/** An unbroken part of a stream: a segment, what the arena holds, or a segment that the arena continues. */
export interface Span {
  readonly start: number;
  end: number;
  /** The segment, which holds the span up to `fileEnd`. */
  readonly path?: string;
  readonly fileEnd: number;
}

/** Bytes that are in memory, in the order of their positions. */
export function heldSource(held: readonly HeldBytes[]): ByteSource {
  return {
    read(position, target) {
      const found = held[lastAtMost(held.length, (at) => held[at].start, position)];
      const part = found?.bytes.subarray(position - found.start).subarray(0, target.length) ?? [];
      target.set(part);
      return part.length;
    },
    locate: () => undefined,
  };
}

/** A stream's bytes as they were at one moment, whether in its segments or still in its arena. */
export class StreamBytes implements ByteSource {
  readonly spans: Span[] = [];
  readonly arena: HeldBytes | undefined;

  constructor(
    readonly folder: string,
    readonly state: StreamState,
    readonly descriptors: Descriptors,
  ) {
    // The arena first: by the time the segments are listed, they hold all that it had let go of.
    const arena = readArena(folder, state);
    this.arena = arena;
    const limit = arena?.start ?? (state.isLocked && state.arenaBytes > 0 ? state.head : Infinity);
    for (const name of readdirSync(folder).sort()) {
      const start = Number.parseInt(SEGMENT_NAME.exec(name)?.[1] ?? '', 16);
      if (Number.isNaN(start)) continue;
      const path = join(folder, name);
      const end = Math.min(start + (statSync(path, { throwIfNoEntry: false })?.size ?? 0), limit);
      if (end > start) this.spans.push({ start, end, path, fileEnd: end });
    }
    if (!arena?.bytes.length) return;
    const last = this.spans.at(-1);
    const end = arena.start + arena.bytes.length;
    if (last?.end === arena.start) last.end = end;
    else this.spans.push({ start: arena.start, end, fileEnd: arena.start });
  }

  #spanAt(position: number): Span | undefined {
    const span = this.spans[lastAtMost(this.spans.length, (at) => this.spans[at].start, position)];
    return span && position < span.end ? span : undefined;
  }

  read(position: number, target: Uint8Array): number {
    const span = this.#spanAt(position);
    if (!span) return 0;
    const inFile = Math.max(0, Math.min(target.length, span.fileEnd - position));
    const part = inFile === target.length ? target : target.subarray(0, inFile);
    const done = span.path && inFile > 0 ? this.descriptors.read(span.path, part, position - span.start) : 0;
    if (done < inFile || done === target.length || !this.arena || span.end === span.fileEnd) return done;
    return done + heldSource([this.arena]).read(position + done, target.subarray(done));
  }

  locate(position: number, bytes: number): { fd: number; offset: number } | undefined {
    const span = this.#spanAt(position);
    const fd = span?.path && position + bytes <= span.fileEnd ? this.descriptors.get(span.path) : undefined;
    return span && fd !== undefined ? { fd, offset: position - span.start } : undefined;
  }
}
