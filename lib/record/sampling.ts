import { type StepList, stepRanges } from './option-types.js';

interface Sampling {
  steps?: StepList;
  every?: number;
}

/** A test for the steps that are recorded. */
export function stepSampler({ steps = '0-', every = 1 }: Sampling): (step: number) => boolean {
  const ranges = stepRanges(steps);
  return (step) => step % every === 0 && ranges.some(([first, last]) => first <= step && step <= last);
}

/** Infinity if no step is recorded. */
export function firstSampledStep({ steps = '0-', every = 1 }: Sampling): number {
  return stepRanges(steps).reduce((earliest, [first, last]) => {
    const step = Math.ceil(first / every) * every;
    return step <= last ? Math.min(earliest, step) : earliest;
  }, Infinity);
}

/** Says which settings leave steps out. */
export function describeSampling({ steps, every }: Sampling): string {
  const settings = [steps !== undefined && `steps ${steps}`, every !== undefined && `every ${every}`];
  return `steps were filtered by ${settings.filter(Boolean).join(' and ')}`;
}
