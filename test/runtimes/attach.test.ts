import { expect, onTestFinished, test, vi } from 'vitest';
import { attach } from '../../lib/index.js';
import { interceptor } from '../../lib/runtimes/intercept.js';
import { coded } from '../support/errors.js';
import { captured } from './captured.js';

test.each([
  ['an unknown name', ['torch', {}], /expected one of onnx, tfjs, jax, or .*received 'torch'/],
  ['an adapter with no attach', [{ name: 'x', packages: [] }, {}], /adapter: expected/],
  ['exports with no name before them, briefly', [{ ...Array(999).fill(0) }], /^adapter: expected .{9,500}…$/],
  ['a runtime that is undefined by mistake', ['tfjs', undefined], /runtime: expected the exports/],
])('attach refuses %s', (_, args, message) => {
  expect(() => attach(...args)).toThrow(
    expect.objectContaining({ code: 'ERR_TENSORDUMP_ARGUMENT', message: expect.stringMatching(message) }),
  );
});

test('an adapter is attached to a runtime once', () => {
  const [adapter, runtime] = [{ name: 'once', packages: [], attach: vi.fn() }, {}];
  attach(adapter, runtime);
  attach('once', runtime);
  expect(adapter.attach.mock.calls.map(([given]) => given)).toEqual([runtime]);
});

test('an adapter that throws is reported once, on standard error and in the dump', async () => {
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const fail = () => {
    throw new Error('bad \u001b[2J');
  };
  const { notes } = await captured(() => {
    for (const runtime of [{}, {}]) attach({ name: 'broken', packages: [], attach: fail }, runtime);
  });
  expect(notes).toEqual([expect.stringMatching(/broken adapter could not be attached.*bad/)]);
  expect(printed.mock.calls).toEqual([[expect.stringContaining('bad \\u001b[2J')]]);
});

test('a task takes its tensors as pairs, in their order, and each task has its own phase', async () => {
  const pairs = (...names) => names.map((name, i) => [name, Int8Array.of(i)]);
  const phases = ['forward', 'forward', 'backward', undefined, 'forward'];
  const { tensors, tasks } = await captured((dump) => {
    dump.beginTask('sum', { inputs: pairs('2', '1') }).end(pairs('y'));
    for (const phase of phases) dump.beginTask('add', { op: 'Add', phase }).end();
    expect(() => dump.beginTask('bad', { inputs: [...pairs('x'), null] })).toThrow(coded('ARGUMENT'));
  });
  expect(tensors.map((t) => [t.name, t.role, ...t.read()].join(' '))).toEqual(['2 input 0', '1 input 1', 'y output 0']);
  expect(tasks.slice(1).map(({ details }) => details)).toEqual(phases.map((phase) => ({ op: 'Add', phase })));
});

test.each(['before', 'after'])('a watcher that throws %s a call leaves its result and its error alone', (when) => {
  const [warn, own] = [vi.fn(), new Error('own')];
  const fault = () => {
    throw new Error('fault');
  };
  const target = {
    calls: 0,
    divide(a, b) {
      this.calls++;
      if (b === 0) throw own;
      return a / b;
    },
  };
  interceptor('tiny', { warn })(target, 'divide', when === 'before' ? fault : () => fault);
  expect(target.divide(6, 3)).toBe(2);
  expect(() => target.divide(1, 0)).toThrow(own);
  expect(target.calls).toBe(2);
  expect(warn).toHaveBeenCalledTimes(2);
});
