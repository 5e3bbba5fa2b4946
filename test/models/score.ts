import type { Mistake, Outcome, Tool } from './outcome.js';

const LEAST_FAULTS = 100;
const LEAST_RIGHT = 0.98;
const LEAST_RANKED_FIRST = 0.95;

const inGroup = (outcomes: Outcome[], group: Outcome['group']) => outcomes.filter((outcome) => outcome.group === group);
const having = (outcomes: Outcome[], ...any: Mistake[]) =>
  outcomes.filter(({ mistakes }) => mistakes.some((mistake) => any.includes(mistake))).length;
const rightNodes = (faults: Outcome[]) => faults.length - having(faults, 'wrong node', 'not noticed');

const rightOf = (outcomes: Outcome[]) =>
  `${outcomes.filter(({ mistakes }) => mistakes.length === 0).length} of ${outcomes.length}`;

/** Each measure, from the outcomes of one tool. */
function measures(outcomes: Outcome[]): Record<string, string> {
  const [faults, half] = [inGroup(outcomes, 'fault'), inGroup(outcomes, 'float16 NaN')];
  const suspects = inGroup(outcomes, 'suspect');
  const fed = inGroup(outcomes, 'other inputs');
  const alarms = (group: Outcome['group']) =>
    `${having(inGroup(outcomes, group), 'false alarm')} of ${inGroup(outcomes, group).length}`;
  const kinds = [...new Set(faults.map(({ kind }) => kind))].sort().map((kind) => {
    const some = faults.filter((fault) => fault.kind === kind);
    return [`  ${kind}`, `${rightNodes(some)} of ${some.length}`];
  });
  return {
    'false "Equal"': `${having(faults, 'false "Equal"')} of ${faults.length}`,
    'false alarms on healthy runs': alarms('healthy run'),
    'false alarms on correct twins': alarms('twins'),
    'a node blamed for quantization noise': alarms('twins apart'),
    'NaN that only float16 gives, found': `${half.length - having(half, 'not noticed')} of ${half.length}`,
    'suspects found, at the right node': `${rightNodes(suspects)} of ${suspects.length}`,
    'wrong inputs or positions, explained': `${fed.length - having(fed, 'not noticed')} of ${fed.length}`,
    'false alarms on their controls': alarms('like inputs'),
    'bad lists of nodes to keep': `${having(outcomes, 'bad advice')} of ${inGroup(outcomes, 'keep list').length}`,
    'right node': `${rightNodes(faults)} of ${faults.length}`,
    ...Object.fromEntries(kinds),
    'planted layer ranked first': rightOf(inGroup(outcomes, 'ranking')),
    '  under static quantization': rightOf(inGroup(outcomes, 'ranking').filter(({ id }) => id.startsWith('resnet'))),
    'right against hooks in PyTorch': rightOf(inGroup(outcomes, 'reference')),
  };
}

export function scoreTable(outcomes: Outcome[]): string {
  const tools: Tool[] = [...new Set(outcomes.map(({ tool }) => tool))];
  const columns = tools.map((tool) => measures(outcomes.filter((outcome) => outcome.tool === tool)));
  const line = (label: string, cells: string[]) => label.padEnd(36) + cells.map((cell) => cell.padStart(16)).join('');
  const rows = Object.keys(columns[0] ?? {}).map((label) =>
    line(
      label,
      columns.map((column) => column[label]),
    ),
  );
  return [line('', tools), ...rows].join('\n');
}

/** The targets that tensordump missed. Only a `whole` run has to reach the number of faults. */
export function missedTargets(outcomes: Outcome[], whole: boolean): string[] {
  const faults = inGroup(outcomes, 'fault');
  const ranked = inGroup(outcomes, 'ranking');
  const targets: [string, boolean][] = [
    ['at least one case', outcomes.length > 0],
    [`at least ${LEAST_FAULTS} faults that take effect`, !whole || faults.length >= LEAST_FAULTS],
    ['no false "Equal"', having(outcomes, 'false "Equal"') === 0],
    ['no false alarm', having(outcomes, 'false alarm') === 0],
    ['no program disturbed', having(outcomes, 'program disturbed') === 0],
    ['no bad list of nodes to keep', having(outcomes, 'bad advice') === 0],
    ['no fault unnoticed', having(outcomes, 'not noticed') === 0],
    ['the right node for every suspect', having(inGroup(outcomes, 'suspect'), 'wrong node') === 0],
    [`the right node for ${100 * LEAST_RIGHT} of 100`, rightNodes(faults) >= LEAST_RIGHT * faults.length],
    // One miss is allowed among the few of a usual run.
    [
      `the planted layer first for ${100 * LEAST_RANKED_FIRST} of 100`,
      having(ranked, 'wrong node') <= Math.max(1, (1 - LEAST_RANKED_FIRST) * ranked.length),
    ],
    [
      'the modules of PyTorch paired and named',
      having(inGroup(outcomes, 'reference'), 'modules not paired', 'wrong node') === 0,
    ],
  ];
  return targets.filter(([, met]) => !met).map(([target]) => target);
}
