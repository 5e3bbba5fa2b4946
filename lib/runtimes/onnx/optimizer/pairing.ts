// Which values of an optimized graph stand for which of the written one.
import type { Graph, Node } from '../../../onnx/graph.js';
import { producersIn } from '../../../onnx/lineage.js';

export interface ValuePairs {
  /** The values that have kept their names. */
  readonly shared: ReadonlySet<string>;
  /** For a value with a new name, the written ones of which it should be one. Only the values can tell which. */
  readonly renamed: ReadonlyMap<string, readonly string[]>;
}

/** What the optimizer adds to the name of a node that it replaces, to keep the name unique. */
const UNIQUE_SUFFIX = /_token_\d+$/;
/** What it adds to the name of a node's output, to name the channel-blocked node that replaces it. */
const BLOCKED_SUFFIX = /(_bn|_mul)?_nchwc$/;
/** A node may have taken in those after it, such as a sum and an activation. */
const MOST_CANDIDATES = 6;

function readersIn({ nodes }: Graph): Map<string, Node[]> {
  const readers = new Map<string, Node[]>();
  for (const node of nodes) {
    for (const name of node.inputs) readers.get(name)?.push(node) ?? readers.set(name, [node]);
  }
  return readers;
}

/** `isOwn` holds for the names that the model's author gave. One that the runtime made up may mean two things. */
export function pairValues(written: Graph, optimized: Graph, isOwn: (name: string) => boolean): ValuePairs {
  const producers = producersIn(written);
  const nodesByName = new Map(written.nodes.map((node) => [node.name, node]));
  const canPair = (name: string) => producers.has(name) && written.type(name).tensor && isOwn(name);
  const shared = new Set<string>();
  const firstGuess = new Map<string, string>();
  for (const node of optimized.nodes) {
    const stem = node.name.replace(UNIQUE_SUFFIX, '');
    const original = nodesByName.get(node.name) ?? nodesByName.get(stem);
    node.outputs.forEach((name, index) => {
      const guess = original?.outputs[index] ?? stem.replace(BLOCKED_SUFFIX, '');
      if (canPair(name)) shared.add(name);
      else if (name && canPair(guess)) firstGuess.set(name, guess);
    });
  }

  const readers = readersIn(written);
  const taken = new Set(firstGuess.values());
  const renamed = new Map<string, string[]>();
  for (const [name, guess] of firstGuess) {
    const candidates = new Set([guess]);
    for (const candidate of candidates) {
      if (shared.has(candidate)) continue;
      for (const { outputs } of readers.get(candidate) ?? []) {
        if (candidates.size < MOST_CANDIDATES && canPair(outputs[0]) && !taken.has(outputs[0]))
          candidates.add(outputs[0]);
      }
    }
    renamed.set(name, [...candidates]);
  }
  return { shared, renamed };
}

/** The pairing that has just these pairs, by their names in the written graph. */
export function pairingOf(pairs: ReadonlyMap<string, { readonly partner: string }>): ValuePairs {
  const [shared, renamed] = [new Set<string>(), new Map<string, string[]>()];
  for (const [name, { partner }] of pairs) {
    if (partner === name) shared.add(name);
    else renamed.set(partner, [name]);
  }
  return { shared, renamed };
}
