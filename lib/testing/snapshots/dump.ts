// The snapshot of a whole dump, so that a regression names the first layer that it shows in.
import { differingCount } from '../../analyze/diff/wording.js';
import { diffDumps } from '../../analyze/diff.js';
import { checkKeys, hasKind, TensorDumpError, unexpected } from '../../errors.js';
import { writeSafetensors } from '../../export/safetensors.js';
import { plural } from '../../format.js';
import { replayedName } from '../../names.js';
import type { Tolerance } from '../../native/comparison.js';
import type { Dump, DumpTensor, TensorFilter } from '../../read/dump.js';
import { isEvidence, withEvidenceApart } from '../../read/evidence.js';
import { FILTER_KEYS } from '../../read/filter.js';
import { openDump } from '../../read/open.js';
import { printable } from '../../text.js';
import { isRenumbered } from './renumbered.js';
import { changeLines, inMemory, isAllNaN, type SnapshotSubject } from './tensors.js';

export interface SnapshotOptions extends Tolerance {
  /** For a dump: which of its tensors the snapshot holds. */
  only?: TensorFilter;
  /** For a dump: `order` pairs the nth tensor with the nth, for names that change from run to run. */
  match?: 'name' | 'order';
}

const ONLY_NAMES =
  "Only the names differ: with { match: 'order' }, which pairs the nth tensor with the nth, it matches.";

/** What a snapshot holds. Whether a replay reproduces an output depends on the machine, so its evidence is left out. */
function* heldOf(dump: Dump, only: TensorFilter): Generator<DumpTensor> {
  for (const tensor of dump.tensors(only)) if (!isEvidence(tensor)) yield tensor;
}

/** The same, with an output that was recorded late in the place of the replay's value, as `diff` orders them. */
function inTurnOf(dump: Dump, only: TensorFilter): DumpTensor[] {
  const turns = new Map<string, DumpTensor | undefined>();
  for (const tensor of dump.tensors(only)) {
    const { stream, model, step, name } = tensor;
    const key = JSON.stringify([stream?.id, model, step, isEvidence(tensor) ? name : replayedName(name)]);
    const isLate = tensor.role === 'output' && turns.has(key) && !turns.get(key);
    if (isEvidence(tensor)) turns.set(key, turns.get(key));
    else turns.set(isLate ? key : `${turns.size}`, tensor);
  }
  return [...turns.values()].filter((tensor) => tensor !== undefined);
}

/** A snapshot with holes, or of nothing, would let a regression pass. */
function checkWhole(dump: Dump, only: TensorFilter): void {
  let count = 0;
  for (const { stored, name } of heldOf(dump, only)) {
    count++;
    if (stored) continue;
    const problem = `a snapshot needs values, and the dump has only the statistics of "${printable(name)}"`;
    throw new TensorDumpError('NOT_STORED', `${problem}. Record at level full, or select tensors with "only".`);
  }
  const { dropped, overwritten, recorded } = dump.summary();
  if (dropped + overwritten > 0) {
    const problem = `a snapshot needs the whole dump, and this one lost ${plural(dropped + overwritten, 'tensor')}`;
    throw new TensorDumpError('NOT_STORED', `${problem}. "tensordump check" says why.`);
  }
  if (count > 0) return;
  const cause = recorded > 0 ? `"only" selects none of its ${plural(recorded, 'tensor')}` : 'nothing was recorded';
  throw new TensorDumpError('NOT_FOUND', `the dump has nothing to take a snapshot of: ${cause}`);
}

function tensorAt(dump: Dump, position: number): DumpTensor {
  let seen = 0;
  for (const tensor of dump.tensors()) if (seen++ === position) return tensor;
  throw new TensorDumpError('DAMAGED', `${dump.path} changed while it was being compared`);
}

function differences(dump: Dump, snapshot: Dump, { only = {}, match, ...tolerance }: SnapshotOptions): string[] {
  const compare = (match: SnapshotOptions['match']) =>
    diffDumps(dump, snapshot, { ...only, ...tolerance, match, maxPairs: 0, snapshot: true });
  const pairing = match ?? (isRenumbered(inTurnOf(dump, only), inTurnOf(snapshot, {})) ? 'order' : 'name');
  const report = compare(pairing);
  if (report.equal) return [];
  // That the run is still going is no news inside its test.
  const [verdict, ...remarks] = report.findings
    .filter(({ topic }) => topic !== 'ending')
    .map(({ text, caveats }) => [text, ...caveats.map((caveat) => `  ${caveat}`)]);
  const first = report.firstDivergence;
  const hasOtherNames = pairing === 'name' && report.onlyInA.length > 0 && report.onlyInB.length > 0;
  if (hasOtherNames && compare('order').equal) remarks.push(['', ONLY_NAMES]);
  if (!first) return [...verdict, ...remarks.flat()];
  const [received, stored] = [tensorAt(dump, first.a.position), tensorAt(snapshot, first.b.position)].map(inMemory);
  return [...verdict, ...changeLines(received, stored, tolerance), '', differingCount(report), ...remarks.flat()];
}

function open(source: string | { path: string }): Dump {
  try {
    return openDump(typeof source === 'string' ? source : source.path);
  } catch (cause) {
    if (typeof source === 'string' || !hasKind(cause, 'NOT_FOUND')) throw cause;
    throw new TensorDumpError('NOT_FOUND', 'the collector has no dump to take a snapshot of: its level is off', {
      cause,
    });
  }
}

/** Takes a path, a dump from `openDump`, or a collector, which may still be recording. */
export function dumpSubject(source: string | Dump | { path: string }, options: SnapshotOptions): SnapshotSubject {
  const { only = {} } = options;
  if (typeof only !== 'object' || only === null)
    throw unexpected('OPTION', 'only', "a filter such as { name: 'conv*' }", only);
  checkKeys('OPTION', 'option', only, FILTER_KEYS);
  const opened = typeof source === 'object' && 'events' in source ? source : open(source);
  const dump = withEvidenceApart(opened);
  return {
    write(path) {
      checkWhole(dump, only);
      writeSafetensors(path, inTurnOf(dump, only));
    },
    differences(snapshot) {
      checkWhole(dump, only);
      return differences(dump, snapshot, options);
    },
    allNaN() {
      const names = new Set<string>();
      for (const { name, stats } of heldOf(dump, only)) if (isAllNaN(stats)) names.add(name);
      return [...names];
    },
    close: () => opened !== source && opened.close(),
  };
}
