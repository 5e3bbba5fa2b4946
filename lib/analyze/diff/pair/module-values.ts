// Which values of an exported graph a forward hook can have seen, by the name that it saved them under.
import { groupBy } from '../../group.js';
import { enclosing, isWithin } from '../modules.js';
import { isQuantized, isQuantizer } from '../ops.js';
import type { GraphNode, StepGraph } from './step-graph.js';
import type { Entry } from './table.js';

/** What a name in a reference stands for. The whole model is the module ''. */
export interface Hook {
  readonly module: string;
  readonly kind: 'inputs' | 'outputs';
  /** The name of the argument or of the result's field, if it has one. */
  readonly key?: string;
  /** It is of a later call of the module than the first. */
  readonly isRepeat?: boolean;
}

/** Exporting a wrapper of the hooked model, or a part of it, adds or removes so many levels at the start of each path. */
const MOST_LEVELS = 3;

/** Reads `mlp`, `attn:1`, `attn[1]`, `attn:input:mask`, `act#2` for a second call, and `input` and `output`. */
export function hookOf(name: string): Hook {
  const [path, ...parts] = name.split(/[:[#]/);
  if (path === 'input' || path === 'output')
    return { module: '', kind: `${path}s`, key: parts.findLast((part) => /^\D/.test(part)) };
  return { module: path, kind: parts.includes('input') ? 'inputs' : 'outputs', isRepeat: name.includes('#') };
}

/** A quantizer is named after the value that it reads, so the module that uses the value is that of the node after it. */
const usersOf = (entry: Entry, graph: StepGraph): GraphNode[] =>
  graph
    .readersOf(entry)
    .flatMap((node) => (isQuantizer(node.op) && node.outputs[0] ? usersOf(node.outputs[0], graph) : node));

/** A quantized value is of the module that computed it. Its quantizer may have taken over that module's last Relu. */
function moduleOfValue(entry: Entry, graph: StepGraph): string | null {
  const maker = graph.makerOf(entry);
  return maker && isQuantizer(maker.op) && maker.inputs[0]
    ? moduleOfValue(maker.inputs[0], graph)
    : (maker?.module ?? null);
}

/** The inputs and results of the quantized layers that lost their module in conversion. They may be any module's. */
export function valuesWithoutModule(graph: StepGraph): Entry[] {
  const isLost = ({ op, module }: GraphNode) => module === null && isQuantized(op) && !isQuantizer(op);
  const inputs = graph.entries.filter((entry) => usersOf(entry, graph).some(isLost));
  const results = new Set(graph.nodes.filter(isLost).flatMap(({ outputs }) => outputs));
  for (const result of results)
    for (const { module, outputs } of graph.readersOf(result))
      if (module === null) for (const output of outputs) results.add(output);
  const lacksBias = (result: Entry) =>
    graph.readersOf(result).some(({ op, inputs }) => op === 'Add' && inputs.length === 1);
  return [...inputs, ...[...results].filter((result) => !lacksBias(result))];
}

/** The values that enter and leave each module. */
export class ModuleValues {
  readonly #modules = new Map<string, Record<Hook['kind'], Set<Entry>>>();

  constructor(graph: StepGraph) {
    for (const entry of graph.entries) {
      const maker = graph.makerOf(entry);
      const own = moduleOfValue(entry, graph);
      const readers = usersOf(entry, graph);
      const isOfProgram = !entry.replayed && entry.role !== 'value' && (!maker || maker.op !== null);
      if (isOfProgram) this.#add('', maker ? 'outputs' : 'inputs', entry);
      for (const module of enclosing(own)) {
        const leaves = isOfProgram || readers.length === 0 || readers.some((it) => !isWithin(it.module, module));
        if (leaves) this.#add(module, 'outputs', entry);
      }
      for (const reader of readers)
        for (const module of enclosing(reader.module)) if (!isWithin(own, module)) this.#add(module, 'inputs', entry);
    }
  }

  /**
   * For each hook, the values that it may have seen and that `fit`. The start of a path may differ between the two
   * sides, so it is taken to differ in the way under which most hooks find a value.
   */
  candidates(hooks: readonly Hook[], fits: (hook: number, value: Entry) => boolean): Entry[][] {
    const valuesOf = (module: string, at: number) =>
      [...(this.#modules.get(module)?.[hooks[at].kind] ?? [])].filter((value) => fits(at, value));
    const byEnd = groupBy([...this.#modules.keys()].flatMap(splits), ({ end }) => end);
    const votes = hooks.flatMap(({ module }, at) =>
      splits(module).flatMap((inHook) =>
        (byEnd.get(inHook.end) ?? [])
          .filter(({ start, end }) => valuesOf(start + end, at).length > 0)
          .map(({ start }) => ({ from: inHook.start, to: start })),
      ),
    );
    const [[best] = []] = [...groupBy(votes, ({ from, to }) => `${from} ${to}`).values()].sort(
      (x, y) => y.length - x.length || x[0].from.length - y[0].from.length,
    );
    return hooks.map(({ module }, at) => {
      if (module === '') return this.#ofModel(hooks[at]).filter((value) => fits(at, value));
      return best && module.startsWith(best.from) ? valuesOf(best.to + module.slice(best.from.length), at) : [];
    });
  }

  /** An argument that was not exported must not pair with another of its size, so one with a name needs that name. */
  #ofModel({ kind, key }: Hook): Entry[] {
    const all = [...(this.#modules.get('')?.[kind] ?? [])];
    const named = all.filter(({ name }) => name === key);
    return named.length > 0 || (key !== undefined && kind === 'inputs' && all.length > 1) ? named : all;
  }

  #add(module: string, kind: Hook['kind'], entry: Entry): void {
    const values = this.#modules.get(module) ?? { inputs: new Set(), outputs: new Set() };
    this.#modules.set(module, values);
    values[kind].add(entry);
  }
}

/** The ways to cut a path in two, such as `model.` and `layers.0`. A bare number is no end, as too many match it. */
function splits(module: string): { start: string; end: string }[] {
  const starts = [
    '',
    ...enclosing(module)
      .slice(0, -1)
      .slice(0, MOST_LEVELS)
      .map((outer) => `${outer}.`),
  ];
  const all = starts.map((start) => ({ start, end: module.slice(start.length) }));
  return all.filter(({ start, end }) => end !== '' && (start === '' || !/^\d+$/.test(end)));
}
