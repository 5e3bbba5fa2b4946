// Random graphs, whose right verdict follows from how they were built.
import { expect, test } from 'vitest';
import { checkDump } from '../../../lib/index.js';
import { seeded } from '../../support/dump.js';
import { f32, recordRun } from '../../support/record.js';

/** Each value lists the nodes whose NaNs it holds. One matters if it is swallowed, or is in a value that nothing uses. */
function randomGraph(random, size) {
  const pick = (list) => list[Math.floor(random() * list.length)];
  const nodes = [{ op: 'Abs', reads: [], births: [] }];
  const mattering = new Set<number>();
  const used = new Set<number>();
  for (let at = 1; at < size; at++) {
    const unguarded = nodes.flatMap(({ births }, i) => (births.length > 0 && !used.has(i) ? i : []));
    const guards = unguarded.length > 0 && random() < 0.6;
    const op = guards
      ? 'Where'
      : pick(['Log', 'Log', 'Add', 'Add', 'Add', 'Add', 'Add', 'Add', 'IsNaN', 'Where', 'ArgMax']);
    const reads = [guards ? pick(unguarded) : at - 1 - Math.floor(random() ** 3 * at)];
    if (op === 'Add') reads.push(Math.floor(random() * at));
    const given = reads.flatMap((i) => nodes[i].births);
    if (op !== 'IsNaN') for (const i of reads) used.add(i);
    if (op === 'ArgMax') for (const birth of given) mattering.add(birth);
    nodes.push({
      op,
      reads,
      births: op === 'Log' && given.length === 0 ? [at] : op === 'Log' || op === 'Add' ? given : [],
    });
  }
  for (const [i, { births }] of nodes.entries()) if (!used.has(i)) for (const birth of births) mattering.add(birth);
  return { nodes, first: mattering.size > 0 ? Math.min(...mattering) : null };
}

/** All values with a NaN look alike, so only the edges tell them apart. */
const recorders = {
  names: (step, { op, reads }, name, y) =>
    step.beginTask(name, { op, reads: reads.map((i) => `n${i}`) }).end({ [name]: y }),
  arrays: (step, { op, reads }, name, y, made) =>
    step.beginTask(name, { op, inputs: reads.map((i, n) => [`in${n}`, made[i]]).concat([['w', f32(1)]]) }).end({ y }),
};

test.each([
  ['names', {}],
  ['arrays', {}],
  ['names', { keepLastBytes: 1_000_000 }],
])('linked by %s, with %j, the first NaN that matters is found and no other', (linking, options) => {
  const verdicts = new Set();
  for (let seed = 0; seed < (options.keepLastBytes ? 30 : 40); seed++) {
    const random = seeded(seed);
    const { nodes, first } = randomGraph(random, 14);
    const path = recordRun((dump) => {
      const padding = new Float32Array(2 ** 14);
      const made = [];
      nodes.forEach((node, at) => {
        made.push(f32(1, node.births.length > 0 ? Number.NaN : 2));
        recorders[linking](dump, node, `n${at}`, made[at], made);
        // Some graphs lie across several blocks of the index.
        for (let i = seed % 10 === 0 ? 700 : 0; i > 0 && !options.keepLastBytes; i--) dump.record('other', f32(i));
      });
      for (let i = 0; options.keepLastBytes && i < 20; i++) dump.record('padding', padding);
    }, options);
    const { nanOrigin, overwritten } = checkDump(path);
    expect(overwritten > 0).toBe('keepLastBytes' in options);
    expect([seed, nanOrigin?.kind, nanOrigin?.task?.name]).toEqual(
      first === null ? [seed, undefined, undefined] : [seed, 'born', `n${first}`],
    );
    verdicts.add(first === null);
  }
  expect(verdicts.size).toBe(2);
});
