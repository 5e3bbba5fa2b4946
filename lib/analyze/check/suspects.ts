// What looks wrong in a run although no value is NaN and there is no reference to compare with.
import { describeTensor } from '../describe.js';
import { type Member, whereabouts } from '../finding.js';
import type { Scanned } from './explain.js';
import type { Suspect } from './report.js';
import { callsIn } from './suspects/calls.js';
import { deadChannels } from './suspects/channels.js';
import { constantOutputs, emptyBatches } from './suspects/constant.js';
import { maskedRows } from './suspects/masks.js';
import { sameOutputs } from './suspects/same-output.js';
import { saturations } from './suspects/saturation.js';
import { type RuleResult, type SuspectRule, ValueReader } from './suspects/suspect.js';

/** Causes come before what they lead to. */
const RULES: readonly SuspectRule[] = [
  emptyBatches,
  maskedRows,
  saturations,
  constantOutputs,
  sameOutputs,
  deadChannels,
];

const MOST_LISTED = 20;

function describe({ kind, tensor, origin, what, begins }: RuleResult, members: readonly Member[]): Suspect {
  const row = describeTensor(tensor);
  return {
    kind,
    name: origin && (origin.role === 'output' ? (origin.task ?? origin.name) : origin.name),
    message: `${what}${whereabouts(row, members)}. ${begins}`,
    tensor: row,
    origin: origin && describeTensor(origin),
  };
}

/** Each kind is listed once for each operation where it begins, with its first step. */
export function findSuspects(scanned: Scanned, members: readonly Member[]): Suspect[] {
  const suspects = new Map<string, Suspect>();
  for (const ranges of scanned.scan.stepSample.ranges()) {
    const calls = ranges.flatMap((range) => callsIn(range, scanned));
    for (const found of RULES.flatMap((rule) => rule(calls, new ValueReader()))) {
      const suspect = describe(found, members);
      const key = JSON.stringify([suspect.kind, suspect.name, suspect.tensor.model]);
      if (!suspects.has(key) && suspects.size < MOST_LISTED) suspects.set(key, suspect);
    }
  }
  return [...suspects.values()];
}
