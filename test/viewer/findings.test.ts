import { expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { f32, recordRun } from '../support/record.js';
import { logRun, running, snapshot } from './viewing.js';

const said = ({ statements }) => statements.flatMap(({ text, caveats = [] }) => [text, ...caveats]);

/** A harmless Inf at step 0, and a weight that grows tenfold with each step until its square overflows into a NaN. */
const training = (steps: number, options = {}) =>
  recordRun((dump) => {
    for (let step = 0; step < steps; step++) {
      const w = f32(10 ** step);
      dump.beginTask('clip', { op: 'Div', inputs: { x: f32(step) } }).end({ limit: f32(1 / step) });
      const square = f32(w[0] ** 2);
      dump.beginTask('square', { op: 'Mul', inputs: { w } }).end({ square });
      dump.beginTask('loss', { op: 'Sub', inputs: { square } }).end({ loss: f32(square[0] - square[0] + step) });
      dump.nextStep();
    }
  }, options);

test.each([
  [31, {}, ['cannot tell whether it led to the NaN', 'It comes from an Inf born in square']],
  [31, { every: 10 }, ['The true origin may be earlier']],
  [9, {}, ['Magnitudes explode over the steps', 'from 1 at step 0 to 1e+16 at step 8']],
])('has every finding and caveat of check, after %i steps with %j', (steps, options, expected) => {
  const path = training(steps, options);
  const texts = said(snapshot(path).overview);
  expect(texts).toEqual(expect.arrayContaining(said({ statements: checkDump(path).findings })));
  for (const phrase of expected) expect(texts).toContainEqual(expect.stringContaining(phrase));
});

test('links exploding values to their tensors', () => {
  const exploding = snapshot(training(9)).overview.statements.find(({ text }) => text.includes('explode'));
  expect(exploding.refs).toContainEqual(expect.objectContaining({ name: 'square', step: 8 }));
});

test('leads to the task that hangs, though tasks before and after it were given the same and ended', () => {
  const run = snapshot(
    recordRun((dump) => {
      const begin = () => dump.beginTask('work', { inputs: { x: f32(1, 2) } });
      begin().end();
      begin();
      begin().end();
    }),
  );
  const [ref] = run.overview.statements[0].refs;
  expect(ref.at).toBe(1);
  expect([0, 1, 2].map((at) => run.tensor({ at }).links.task.ending)).toEqual([null, 'never ended', null]);
});

test('calls a running A that agrees so far no more than that, and a finished one that lacks tensors not equal', () => {
  const dump = running();
  dump.record('x', { data: f32(4, 3, 1.5, 5, 2, 6), shape: [2, 3] });
  const [reference, headline] = [logRun(), () => snapshot(dump.path, reference).overview.statements[0]];
  expect(headline()).toMatchObject({
    severity: 'warning',
    text: expect.stringMatching(/^No difference so far: 1 pair/),
  });
  dump.finalizeSync();
  expect(headline()).toMatchObject({ severity: 'error', text: expect.stringMatching(/^Not equal/) });
});

test.each([[['parse']], [['parse', 'lookup', 'pool']]])('shows each error, with its own inputs: %j', (names) => {
  const path = recordRun((dump) => {
    dump.beginTask('healthy', { inputs: { x: f32(1) } }).end();
    for (const name of names) dump.beginTask(name, { inputs: { x: f32(1) } }).fail(new Error(`bad ${name}`));
  });
  const failures = snapshot(path).overview.statements.filter(({ text }) => text.includes('failed'));
  expect(failures.map(({ text, refs }) => [text, refs[0].at])).toEqual(
    names.map((name, i) => [`${name} failed at step 0: bad ${name}`, i + 1]),
  );
});

test('says which of two dumps holds a NaN, and names no side for one dump', () => {
  const [a, b] = [Number.NaN, 1].map((x) => recordRun((dump) => dump.record('x', f32(x))));
  const { text } = checkDump(a).findings[0];
  expect(said(snapshot(a, b).overview)).toContain(`In A: ${text}`);
  expect(said(snapshot(a).overview)).toContain(text);
});
