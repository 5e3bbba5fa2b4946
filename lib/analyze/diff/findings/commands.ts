// The calls of `reduce` that take a finding of `diff` further.
import { browserProvider, firstProvider } from '../../../onnx/session-options.js';
import { isOnnxRun } from '../../../read/evidence.js';
import type { SessionIdentity } from '../../../replayed.js';
import { mayBeOptimizer, reduceCommand } from '../../reduce-command.js';
import type { Catalog, Disagreed } from '../pair/catalog.js';
import type { PairedTensor } from '../report.js';
import { SIDES } from '../sides.js';
import type { DiffFacts } from './facts.js';

function commandFor(
  { dump, replayedModels }: Catalog,
  { step, model, rank }: Pick<PairedTensor, 'step' | 'model' | 'rank'>,
  against?: string,
): string | undefined {
  if (!dump.streams.some((stream) => stream.rank === rank && stream.level !== 'stats')) return undefined;
  const isJob = dump.streams.some((stream) => stream.rank !== rank);
  return reduceCommand(dump.path, { step, of: replayedModels.size > 1 && model, rank: isJob && rank, against });
}

export function optimizerCommand(event: Disagreed, catalog: Catalog, { isSnapshot }: DiffFacts): string | undefined {
  return mayBeOptimizer(event) && !isSnapshot ? commandFor(catalog, event) : undefined;
}

function sessionOf({ dump, replayedModels }: Catalog, { model }: PairedTensor): SessionIdentity | undefined {
  if (!replayedModels.has(model)) return undefined;
  for (const event of dump.events()) {
    if (event.kind === 'begin' && isOnnxRun(event) && event.model === model) return event.details.session;
  }
  return undefined;
}

/** If the two sides ran one model on two providers. */
export function providerCommand({ report: { firstDivergence: first }, catalogs }: DiffFacts): string | undefined {
  if (!first || first.role === 'input') return undefined;
  const [a, b] = SIDES.map((side) => sessionOf(catalogs[side], first[side]));
  if (!a || !b || JSON.stringify([a.model, a.weights]) !== JSON.stringify([b.model, b.weights])) return undefined;
  const [own, other] = [a, b].map(({ runtime, options }) => firstProvider(runtime?.name, options));
  // `reduce` runs in Node, which cannot show what a browser's kernels do.
  if (own === other || [a, b].some(({ runtime, options }) => browserProvider(runtime?.name, options))) return undefined;
  return commandFor(catalogs.a, first.a, other) ?? commandFor(catalogs.b, first.b, own);
}
