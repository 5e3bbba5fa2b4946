// For each kind of finding: its symptom, and where the search for it starts.
import type { Reducible } from '../../analyze/check/reducible.js';
import { programName } from '../../names.js';
import { graphsIn } from '../../onnx/lineage.js';
import { kernelMessage } from '../../onnx/messages.js';
import type { Outcome } from '../child.js';
import { storedValue } from '../recorded-step.js';
import { cutOut } from './cut.js';
import { firstRuns, NodeSearch } from './search.js';
import {
  type Case,
  isNonFinite,
  NON_FINITE,
  type NonFiniteKind,
  NotShown,
  providerOf,
  randomOutputs,
  type Setup,
  type Symptom,
} from './symptom.js';
import type { NodeRun, StepTrace } from './trace.js';
import type { Trials } from './trials.js';

const WAIT_LONGER = 'Try a longer --timeout';

interface Context {
  readonly trace: StepTrace;
  readonly trials: Trials;
  /** That of the recorded session. */
  readonly setup: Setup;
}

/** The runs of the node in which the NaN or the Inf was born, or of those that read the weight that holds it. */
function* runsWith(kind: NonFiniteKind, { node, value = '' }: Reducible, { trace }: Context): Generator<NodeRun> {
  const readers = graphsIn(trace.graph).flatMap((graph) =>
    graph.weight(value) ? graph.nodes.filter(({ inputs }) => inputs.includes(value)) : [],
  );
  for (const name of node === undefined ? readers.map((reader) => reader.name) : [node]) {
    for (const run of trace.runsOf(name)) {
      const outputs = node === undefined ? run.node.outputs : [programName(value)];
      if (outputs.map(run.tensor).some((tensor) => tensor && NON_FINITE[kind].isIn(tensor.stats))) yield run;
    }
  }
}

/** Only the node that `check` blames is tried. A search might meet a NaN that a guard discards, or a mask's Inf. */
async function ofNonFinite(kind: NonFiniteKind, finding: Reducible, context: Context): Promise<Case | undefined> {
  const symptom: Symptom = { kind, setup: context.setup };
  const [run] = runsWith(kind, finding, context);
  const cut = run && cutOut([run.node], run, 'fixed');
  if (!cut) return undefined;
  // With recorded outputs to expect, the script's own run is the only one that is needed.
  const recorded = cut.outputs.flatMap((name) => run.tensor(name) ?? []);
  if (recorded.length < cut.outputs.length) return context.trials.test(cut, symptom);
  return { cut, symptom, expected: new Map(recorded.map((tensor, i) => [cut.outputs[i], storedValue(tensor)])) };
}

/** Around the node that the dump names, and failing that in the whole model. */
async function searched(
  symptom: Symptom,
  runs: Iterable<NodeRun>,
  { trace, trials }: Context,
  others?: readonly string[],
): Promise<Case | undefined> {
  const shapes = symptom.kind === 'difference' ? (['fixed', 'open'] as const) : (['open', 'fixed'] as const);
  const search = new NodeSearch({ trace, shapes, test: (cut) => trials.test(cut, symptom) });
  for (const run of runs) {
    const least = await search.around(run, others);
    if (least) return least;
  }
  return search.within(trace.main);
}

function symptomOf(outcome: Exclude<Outcome<unknown>, { kind: 'done' }>, setup: Setup): Symptom {
  return outcome.kind === 'error'
    ? { kind: 'error', message: kernelMessage(outcome.message), setup }
    : { ...outcome, setup };
}

/** `ending` is how the replay ended, which tells a crash from a hang. */
export async function findCase(
  finding: Reducible,
  ending: Outcome<unknown> | undefined,
  context: Context,
): Promise<Case | undefined> {
  const { trace, setup } = context;
  const { kind, node = '', others } = finding;
  if (isNonFinite(kind)) return ofNonFinite(kind, finding, context);
  if (kind === 'optimizer') {
    const reference = { ...setup, options: { ...setup.options, graphOptimizationLevel: 'disabled' } };
    return searched({ kind: 'difference', setup, reference }, firstRuns(trace.runsOf(node)), context, others);
  }
  const outcome = kind === 'error' ? ({ kind, message: finding.error ?? '' } as const) : ending;
  if (!outcome || outcome.kind === 'done') throw new NotShown('the step came to its end when it was run again');
  const symptom = symptomOf(outcome, setup);
  const [run] = trace.runsOf(node, 'last');
  if (symptom.kind !== 'hang') return searched(symptom, run ? [run] : [], context);
  if (!run) throw new NotShown(`each node ends in time by itself, so the model may only be slow. ${WAIT_LONGER}`);
  // Each trial would cost a whole timeout, so the script's own run is the only one.
  const cut = cutOut([run.node], run, 'open');
  return cut && { cut, symptom };
}

/** The CPU's values are the expected ones, or else the recorded provider's. One that fails alone is a finding too. */
export async function findProviderCase(other: Setup, context: Context): Promise<Case | undefined> {
  const { trace, trials } = context;
  const [reference, setup] = providerOf(other) === 'cpu' ? [other, context.setup] : [context.setup, other];
  const whole = cutOut(trace.graph.nodes, trace.main, 'open');
  if (!whole) throw new NotShown('the model has no output that can be compared');
  const run = trials.prepare(whole);
  const [own, expected] = [await run(setup), await run(reference)];
  const [outcome, failing] = own.kind === 'done' ? [expected, reference] : [own, setup];
  if (own.kind !== 'done' && expected.kind !== 'done')
    throw new NotShown(
      'the model does not come to its end on either provider. Leave out --against to cut it down to that',
    );
  if (outcome.kind === 'hang')
    throw new NotShown(`the model does not end within ${outcome.afterMs / 1000} s on one provider. ${WAIT_LONGER}`);
  if (outcome.kind !== 'done') return searched(symptomOf(outcome, failing), [], context);
  const least = await searched({ kind: 'difference', setup, reference }, [], context);
  if (least) return least;
  const [drawn] = randomOutputs(whole);
  if (drawn)
    throw new NotShown(`${drawn} follows from random numbers, so it cannot be compared. No other output differs`);
  throw new NotShown("the two providers agree on the model's outputs at this step, within the tolerance");
}
