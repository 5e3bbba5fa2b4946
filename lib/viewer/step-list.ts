// A's steps, each with its label and what its tensors come to.
import type { AllTensors } from './all-tensors.js';
import type { Outline, StepNode } from './protocol.js';
import { TensorTally } from './tally.js';

const MOST_STEPS = 500;

type TalliedStep = Pick<StepNode, 'step' | 'model' | 'rank'> & { first: number; tally: TensorTally };

export function stepList(all: AllTensors): Pick<Outline, 'steps' | 'stepCount'> {
  const steps = new Map<string, TalliedStep>();
  let current: TalliedStep | undefined;
  for (let at = 0; at < all.a.tensors.end; at++) {
    const step = all.number(at, 'steps');
    if (step < 0 || all.isBookkeeping(at)) continue;
    const { model, rank } = all.seriesOf(at);
    if (current?.step !== step || current.model !== model || current.rank !== rank) {
      const key = `${rank} ${step} ${model ?? ''}`;
      current = steps.get(key) ?? { step, model, rank, first: at, tally: new TensorTally(all, at) };
      steps.set(key, current);
    }
    current.tally.add(at);
  }
  const kept = [...steps.values()]
    .sort((x, y) => Number(y.tally.hasFault) - Number(x.tally.hasFault))
    .slice(0, MOST_STEPS)
    .sort((x, y) => x.first - y.first);
  return {
    steps: kept.map(({ first, tally, ...step }) => ({
      ...tally.summary(),
      ...step,
      label: all.get(first)?.label ?? null,
    })),
    stepCount: steps.size,
  };
}
