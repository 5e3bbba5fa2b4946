// The way that an error came by: from a tensor back through the dataflow graph, always to the input with most error.

import type { DumpTensor } from '../../../read/dump.js';
import type { Dataflow, Operation } from '../../dataflow.js';
import { isNameFilter } from '../../finding.js';
import { coarsenessOf, type PairError } from '../error.js';
import { isBookkeeping, isCast, opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import type { Entry } from '../pair/table.js';

interface ComparedTensor {
  readonly tensor: DumpTensor;
  readonly entry: Entry;
  readonly error: PairError;
}

/** One tensor of the trail, with what it was made from. */
export interface TrailLink extends ComparedTensor {
  /** Null if it is a copy of an earlier tensor, or if no recorded task made it. */
  readonly operation: Operation | null;
  /** The nearest compared tensors that its values come from. */
  readonly inputs: readonly ComparedTensor[];
  /** The other operations that lie between those and it, with their outputs that were not compared. */
  readonly between: readonly { readonly tensor: DumpTensor; readonly operation: Operation }[];
  /** The inputs of the model that it comes from, and that have no partner. */
  readonly feeds: readonly DumpTensor[];
  /** Whether it depends on anything else, but for weights. */
  readonly isOpen: boolean;
  /** The `coarsenessOf` the coarsest cast between its inputs and it. */
  readonly coarseness: number;
}

const MOST_BETWEEN = 1024;
const LONGEST = 20_000;

const largerErrorOf = ({ error }: ComparedTensor): number => Math.max(error.peak, error.rms);

/** Earliest first. It is empty if an input of the tensor differs too: then the error is older than this tensor. */
export function trailTo(end: DumpTensor, catalog: Catalog): TrailLink[] {
  const trail: TrailLink[] = [];
  for (let link = linkTo(end, catalog); link && trail.length < LONGEST; ) {
    if (trail.push(link) === 1 && link.inputs.some(({ error }) => !error.agrees)) return [];
    let next: ComparedTensor | undefined;
    for (const input of link.inputs) if (largerErrorOf(input) > (next ? largerErrorOf(next) : 0)) next = input;
    link = next && linkTo(next.tensor, catalog);
  }
  return trail.reverse();
}

function comparedOf(tensor: DumpTensor, catalog: Catalog): ComparedTensor | undefined {
  const entry = catalog.entryOf(tensor);
  return entry?.error ? { tensor, entry, error: entry.error } : undefined;
}

const isFed = ({ role, task, model }: DumpTensor): boolean => role === 'input' && task === model;

/** The program never sees a replay's values, so an input that equals one of them does so by chance. */
function originOf(tensor: DumpTensor, { graph }: Catalog): ReturnType<Dataflow['originOf']> {
  const origin = graph.originOf(tensor);
  return isFed(tensor) && origin.source?.replayed ? { operation: null } : origin;
}

/** Undefined if the tensor was not compared. */
export function linkTo(end: DumpTensor, catalog: Catalog): TrailLink | undefined {
  const own = comparedOf(end, catalog);
  if (!own) return undefined;
  // Format 1 does not tell an operand that a filter left out from a weight.
  const isFiltered = catalog.gaps.some(isNameFilter);
  const inputs: ComparedTensor[] = [];
  const hidden = [end];
  const seen = new Set<number>();
  const between: TrailLink['between'][number][] = [];
  const feeds: DumpTensor[] = [];
  let [operation, isOpen, coarseness] = [null as Operation | null, false, -1];
  for (const tensor of hidden) {
    const origin = originOf(tensor, catalog);
    const operands = origin.operation?.operands.filter(({ name }) => name !== '') ?? [];
    const op = opOf(origin.operation);
    if (tensor === end) operation = origin.operation;
    else if (isCast(op) && tensor.finite) coarseness = Math.max(coarseness, coarsenessOf(tensor.dtype));
    else if (origin.operation && !isBookkeeping(tensor, op)) between.push({ tensor, operation: origin.operation });
    const isFeed = tensor !== end && isFed(tensor) && !origin.source;
    if (isFeed && tensor.size > 0) feeds.push(tensor);
    isOpen ||= !isFeed && !origin.source && operands.length === 0 && op !== 'Constant';
    // No value of its input goes into a shape.
    const isShape = op === 'Shape' && tensor !== end;
    if (isShape && comparedOf(operands[0]?.tensor ?? tensor, catalog)?.error.peak !== Infinity) continue;

    const parents = origin.source ? [origin.source] : [];
    for (const { tensor: parent, constant, missing } of operands) {
      if (parent && (!constant || comparedOf(parent, catalog))) parents.push(parent);
      else isOpen ||= !constant && (missing || isFiltered);
    }
    for (const parent of parents) {
      if (seen.has(parent.sequence) || parent.sequence >= tensor.sequence) continue;
      seen.add(parent.sequence);
      const compared = comparedOf(parent, catalog);
      if (compared) inputs.push(compared);
      else if (catalog.entryOf(parent)?.isDrawn) isOpen = true;
      else if (hidden.length < MOST_BETWEEN) hidden.push(parent);
      else isOpen = true;
    }
  }
  return { ...own, operation, inputs, between, feeds, isOpen, coarseness };
}
